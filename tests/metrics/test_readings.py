"""What the agreement and the score of each task but detection mean."""

import numpy as np
import pytest
from task_models import FC, IMAGE, MODELS, Model, class_logits, noisy

from quantlens._util.errors import InputError
from quantlens.graph.builder import Builder
from quantlens.metrics.tasks import Evidence, choose_task


def agreement(task, pairs):
    return task.agreement([task.compare(*pair) for pair in pairs]).value


def at_decibels(model, decibels):
    samples = [model.sample(seed) for seed in range(20)]
    pairs = [
        (each, noisy(each, 10 ** (-decibels / 20), 100 + at)) for at, each in enumerate(samples)
    ]
    return agreement(model.chosen(), pairs)


def test_regression_is_95_at_25_decibels():
    model = Model("", lambda random: [random.normal(size=(1, 50))], FC, (1, 20))
    values = [at_decibels(model, decibels) for decibels in (40, 25, 18, 11, 0)]
    assert values == sorted(values, reverse=True)
    assert 94.5 < values[1] < 96.5
    assert values[3] < 50


def test_an_offset_does_not_hide_a_regression_that_lost_its_signal():
    model = Model("", lambda random: [random.normal(300, 10, size=(1, 1))], FC, (1, 20))
    pairs = [(model.sample(seed), [np.float32([[300]])]) for seed in range(30)]
    assert agreement(model.chosen(), pairs) < 50


def test_small_columns_that_were_joined_to_large_ones_count():
    b = Builder()
    x = b.input((1, 16))
    joined = b.add(
        "CONCATENATION", [b.add("MUL", [x], (1, 4)), b.add("LOGISTIC", [x], (1, 2))], (1, 6)
    )
    task = choose_task("auto", Evidence(b.graph(joined), 0))
    reference = np.float32([[100, 300, 500, 640, 0.9, 0.4]])
    assert agreement(task, [([reference], [reference * np.float32([1, 1, 1, 1, 0, 0])])]) == 0


def test_top_1_with_indices_or_one_hot_labels():
    task, rows = MODELS["softmax"].chosen(), np.eye(10, dtype="float32")[:, None]
    cases = (1, 1, 1), (2, 3, np.eye(10)[2]), (4, 4, 5), (6, 6, np.array([6]))
    records = [task.compare([rows[a]], [rows[b]], label) for a, b, label in cases]
    assert task.score(records) == ("top-1", 75, 50)
    assert task.agreement(records)[:3] == (75, pytest.approx(25), 0)
    assert task.score([task.compare([rows[0]], [rows[0]])]) is None


def test_a_sure_sample_still_adds_to_the_loss():
    task, sure = MODELS["logits"].chosen(), 60 * np.eye(20, dtype="float32")[:1]
    assert task.loss([sure], [sure * 0.9]) > 1e-4


def test_a_wake_word_that_never_fires_proves_nothing():
    task, quiet, loud = MODELS["wake word"].chosen(), [np.float32([[0.01]])], [np.float32([[0.9]])]
    assert agreement(task, [(quiet, quiet)]) is None
    assert agreement(task, [(quiet, quiet)] * 50 + [(loud, quiet)]) == 0


@pytest.mark.parametrize(
    ("name", "shape"), [("classification", (1, 9)), ("segmentation", (1, 32, 32, 9))]
)
def test_arg_max_is_smoothed_before_it(name, shape):
    b = Builder()
    scores = b.add("CONV_2D", [b.input(IMAGE)], shape)
    top = b.add("ARG_MAX", [scores, b.indices(len(shape) - 1)], shape[:-1], dtype="int64")
    task = choose_task("auto", Evidence(b.graph(top), 0))
    assert (task.name, task.is_differentiable, task.smooth_tensors) == (name, False, (scores,))
    ones = np.ones(shape[:-1], int)
    assert [agreement(task, [([ones], [each])]) for each in (ones, 2 * ones)] == [100, 0]
    assert task.seed([np.zeros(shape)], np.random.default_rng(0))[0].shape == shape


def test_masks_agree_by_their_foreground_and_score_by_mean_iou():
    task = MODELS["class logits"].chosen()
    wanted, got = np.zeros((2, 32, 32), int)
    wanted[:8], got[:4] = 3, 3
    label = np.kron(wanted, np.ones((3, 2), int))
    label[48:] = 255
    records = [task.compare(*([np.eye(12)[each][None]] for each in (wanted, got)), label)]
    assert task.agreement(records).value == 50
    assert task.score(records) == ("mean IoU", 100, pytest.approx(100 * (1 / 2 + 2 / 3) / 2))
    outputs = [class_logits(np.random.default_rng(0), 12)]
    with pytest.raises(InputError, match="has the class 40"):
        task.compare(outputs, outputs, np.full((4, 4), 40))


def test_landmarks_are_read_in_shares_and_an_absent_subject_proves_nothing():
    task, (points, presence) = MODELS["face mesh"].chosen(), MODELS["face mesh"].sample(0)
    (read,) = task.read([points, presence])
    np.testing.assert_allclose(read.positions, points.reshape(-1, 3)[:, :2] / 128)
    assert agreement(task, [([points, -presence], [points, -presence])]) is None
    assert agreement(task, [([points, presence], [points, -presence])]) == 0
    moved = [agreement(task, [([points, presence], [points + by, presence])]) for by in (0.4, 3)]
    assert moved[0] > 95
    assert moved[1] < 30


@pytest.mark.parametrize(("name", "width"), [("hand", 3), ("body", 5), ("points in shares", 2)])
def test_the_numbers_of_each_point_are_told_apart(name, width):
    task, outputs = MODELS[name].chosen(), MODELS[name].sample(0)
    assert len(task.read(outputs)[0].positions) * width == outputs[task.positions[0]].size


def test_the_points_of_every_output_count():
    task, (eye, iris) = MODELS["eye and iris"].chosen(), MODELS["eye and iris"].sample(0)
    assert agreement(task, [([eye, iris], [eye, iris + 9])]) == pytest.approx(7100 / 76, abs=0.1)


def test_a_heat_map_is_read_at_its_peak():
    maps = np.zeros((1, 17, 32, 32), "float32")
    maps[:, :, 8, 23:25] = 0.8
    (points,) = MODELS["heat maps"].chosen().read([maps])
    np.testing.assert_allclose(points.positions, [[24 / 32, 8.5 / 32]] * 17, atol=1e-6)


def test_an_embedding_keeps_its_direction_and_not_its_length():
    model = MODELS["face vector"]
    assert agreement(model.chosen(), [(model.sample(0), [2 * model.sample(0)[0]])]) == 100
    assert at_decibels(model, 20) > 95 > at_decibels(model, 14)


def test_a_picture_is_95_at_23_decibels_of_its_contrast():
    assert at_decibels(MODELS["depth"], 24) > 95 > at_decibels(MODELS["depth"], 22)
