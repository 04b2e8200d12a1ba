"""Reading the boxes of each kind of head, and scoring them."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from task_models import DECODABLE, IMAGE, MODELS, UNDECODABLE, Scene, blaze, noisy

from quantlens._util.errors import InputError
from quantlens.data.annotations import Boxes
from quantlens.graph import ComputedConstant
from quantlens.graph.builder import Builder
from quantlens.metrics.tasks import Evidence, TaskOptions, choose_task
from quantlens.metrics.tasks.heads.matching import average_precision, match


def scene_of(name, seed):
    return Scene(np.random.default_rng(seed), *(DECODABLE | UNDECODABLE)[name][1:3])


def assert_finds(found, scene):
    order = np.argsort(found.corners[:, 0])
    np.testing.assert_allclose(found.corners[order], scene.corners, atol=0.01)
    assert found.classes[order].tolist() == scene.classes.tolist()


@pytest.mark.parametrize("name", DECODABLE)
def test_the_boxes_are_those_of_the_scene(name):
    task, scene, outputs = MODELS[name].chosen(), scene_of(name, 20), MODELS[name].sample(20)
    assert_finds(*task.read(outputs), scene)
    label = Boxes(scene.classes, scene.corners, np.zeros(2, bool))
    score = task.score([task.compare(outputs, outputs, label)])
    assert score.name == "AP"
    assert score.reference == score.other > 89


@pytest.mark.parametrize("name", UNDECODABLE)
def test_anchors_are_compared_where_boxes_cannot_be_decoded(name):
    task, outputs = MODELS[name].chosen(), MODELS[name].sample(20)
    (found,) = task.read(outputs)
    assert found.corners is None
    assert set(found.classes) == set(scene_of(name, 20).classes)
    assert "cannot be decoded" in task.why
    values = [
        task.agreement([task.compare(outputs, noisy(outputs, level))]).value
        for level in (0.001, 0.2, 1)
    ]
    assert 100 == values[0] > values[1] > values[2]


def test_an_unusual_grid_is_found_from_the_graph():
    layout = ((16, 5), (64, 3))
    b = Builder()
    x = b.input(IMAGE)

    def listed(width):
        maps = [b.add("CONV_2D", [x], (1, 128 // s, 128 // s, n * width)) for s, n in layout]
        rows = [b.add("RESHAPE", [id], (1, b.tensors[id].size // width, width)) for id in maps]
        return b.add("CONCATENATION", rows, (1, 332, width))

    scene = Scene(np.random.default_rng(3), layout, 1)
    outputs = blaze(scene)
    graph = b.graph(listed(18), listed(1))
    task = choose_task("auto", Evidence(graph, 0, [([np.zeros(IMAGE)], outputs)]))
    assert_finds(*task.read(outputs), scene)


def test_strides_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match="make 320 anchors, but the model has 336"):
        choose_task("auto", MODELS["yolox"].evidence(options=TaskOptions(strides=(8, 16))))


def test_empty_samples_are_counted_and_their_false_boxes_still_cost():
    task, full = MODELS["palm"].chosen(), MODELS["palm"].sample(20)
    empty, eager = [full[0], full[1] - 20], [full[0], full[1] + 2]
    assert task.agreement([task.compare(empty, eager)])[:3] == (None, 0, 1)
    agreement = task.agreement([task.compare(full, full), task.compare(empty, eager)])
    assert agreement.value == pytest.approx(50)
    np.testing.assert_array_equal(agreement.by_sample, [100, np.nan])


def test_what_is_found_in_a_crowd_is_neither_right_nor_wrong():
    task, scene, outputs = (
        MODELS["yolox"].chosen(),
        scene_of("yolox", 20),
        MODELS["yolox"].sample(20),
    )
    best = int(task.read(outputs)[0].corners[0, 0] > 0.4)

    def score(kept, is_crowd):
        label = Boxes(scene.classes[kept], scene.corners[kept], np.array(is_crowd))
        return task.score([task.compare(outputs, outputs, label)]).reference

    assert score([1 - best], [False]) == pytest.approx(50)
    assert score([1 - best, best], [False, True]) == pytest.approx(100)


def test_scores_that_all_sink_are_lost_though_their_order_stays():
    task, (boxes, scores) = MODELS["palm"].chosen(), MODELS["palm"].sample(20)
    sunk = [boxes, np.minimum(scores, -1.5 + scores / 100)]
    assert task.agreement([task.compare([boxes, scores], sunk)]).value == 0


def test_average_precision_by_hand():
    # A hit, a duplicate of it, and a box that passes the five lowest of the ten thresholds.
    fits = np.array([[1.0, 0], [0.99, 0], [0, 0.72]])
    matches = match(np.array([0.9, 0.8, 0.7]), fits)
    assert average_precision([matches]) == pytest.approx((1 + 0.5 * 2 / 3) / 2)


def test_post_process_is_read_in_any_order_and_smoothed_before_it():
    b = Builder()
    x = b.input(IMAGE)
    boxes, scores = b.add("CONV_2D", [x], (1, 50, 4)), b.add("LOGISTIC", [x], (1, 50, 4))
    results = [b.tensor(()) for _ in range(4)]
    options = np.frombuffer(flexbuffers.Dumps({"num_classes": 3}), np.uint8)
    b.operator(
        "CUSTOM",
        [boxes, scores, b.constant(np.ones((50, 4)))],
        results,
        custom_name="TFLite_Detection_PostProcess",
        custom_options=ComputedConstant.holding(options),
    )
    task = choose_task("auto", Evidence(b.graph(*(results[at] for at in (2, 0, 3, 1))), 0))
    corners = [[[0.1, 0.2, 0.5, 0.6], [0, 0, 1, 1]]]
    (found,) = task.read([np.float32(each) for each in ([[0.9, 0.9]], corners, [1], [[2, 0]])])
    assert (found.classes.tolist(), task.class_count) == ([2], 3)
    np.testing.assert_allclose(found.corners, [[0.2, 0.1, 0.6, 0.5]])
    assert (task.is_differentiable, task.smooth_tensors) == (False, (boxes, scores))
    before = [np.ones((1, 50, 4), "float32"), np.full((1, 50, 4), 0.5, "float32")]
    _, by_score = task.seed(before, np.random.default_rng(0))
    assert by_score[..., 1:].all()
    assert not by_score[..., 0].any()


def test_a_free_input_size_falls_back_to_the_anchors():
    task, (rows,) = MODELS["yolox"].chosen(), MODELS["yolox"].sample(20)
    smaller = [rows[:, :200]]
    assert task.agreement([task.compare(smaller, smaller)]).value == 100
    assert task.seed(smaller, np.random.default_rng(0))[0].shape == smaller[0].shape
