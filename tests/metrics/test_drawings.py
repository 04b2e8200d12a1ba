"""What each task draws of a sample, and the gallery that ranks the samples."""

import numpy as np
import pytest
from PIL import Image
from task_models import MODELS, SIDE, Scene, noisy

from quantlens._util.progress import Progress
from quantlens.data.annotations import Boxes
from quantlens.metrics.drawing import Given, Mark, Picture
from quantlens.metrics.drawing.given import OtherSample
from quantlens.recipe import Recipe
from quantlens.workspace import Workspace
from support import litert
from support.models import Net, classifier

PHOTO = Picture(np.full((SIDE, SIDE, 3), 100, np.uint8))


def marks(panel):
    parts = ("boxes", "dots", "bars")
    return [each.mark for part in parts for each in getattr(panel, part, ())]


def gallery_of(model, data, **settings):
    workspace, recipe = (
        Workspace(model, data),
        Recipe().with_settings({"effort": "fast"} | settings),
    )
    snapshot = workspace.snapshot(recipe)
    return workspace.evaluate(snapshot, recipe.settings, Progress(), with_gallery=True).gallery


@pytest.mark.parametrize("name", MODELS)
def test_every_task_tells_the_same_outputs_from_ruined_ones(name):
    model, given = MODELS[name], Given(PHOTO)
    task, outputs = model.chosen(), model.sample(0)
    same = task.draw(outputs, outputs, given)
    assert Mark.DIFFERS not in marks(same.reference) + marks(same.candidate)
    ruined = [1 - each for each in noisy(outputs, 5, seed=1)]
    assert task.draw(outputs, ruined, given).summary != same.summary


def test_boxes_lie_on_the_objects_and_a_lost_one_is_marked():
    model, scene = MODELS["final list"], Scene(np.random.default_rng(0))
    (rows,) = model.sample(0)
    fewer = rows.copy()
    fewer[0, 1, 4] = 0
    truth = Boxes(np.array([0]), np.array([[0.1, 0.2, 0.3, 0.4]]), np.array([False]))
    names = {int(scene.classes[0]): "cat"}
    drawing = model.chosen().draw([rows], [fewer], Given(PHOTO, truth, names))
    lost, kept = drawing.reference.boxes
    assert np.allclose([kept[:4], lost[:4]], scene.corners, atol=1e-5)
    assert (kept.caption, kept.mark, lost.mark) == ("cat 90%", Mark.SAME, Mark.DIFFERS)
    assert list(drawing.candidate.boxes) == [kept]
    assert drawing.others["True labels"].boxes[0][:4] == (0.1, 0.2, 0.3, 0.4)
    assert drawing.summary == "The quantized model finds 1 of the float model's 2 boxes."


def test_a_box_that_is_found_twice_is_invented_once():
    model = MODELS["final list"]
    (rows,) = model.sample(0)
    twice = rows.copy()
    twice[0, 2] = rows[0, 1]
    drawing = model.chosen().draw([rows], [twice], Given(PHOTO))
    assert marks(drawing.candidate).count(Mark.DIFFERS) == 1 and "adds 1 " in drawing.summary


def test_masks_tint_the_photo_and_the_difference_is_where_they_differ():
    wanted, got = np.zeros((2, 1, 64, 64, 1), np.float32)
    wanted[:, :32], got[:, :16] = 1, 1
    drawing = MODELS["mask"].chosen().draw([wanted], [got], Given(PHOTO))
    tinted = {
        title: np.flatnonzero(np.ptp(panel.pixels[:, 0], axis=-1))[[0, -1]].tolist()
        for title, panel in drawing.panels.items()
    }
    assert tinted == {"Float": [0, 63], "Quantized": [0, 31], "Difference": [32, 63]}
    assert "25.0%" in drawing.summary and drawing.legend[0].meaning == "foreground"


def test_only_the_point_that_moved_is_marked():
    model = MODELS["points in shares"]
    (points,) = model.sample(0)
    moved = points.copy()
    moved[0, 6] += 0.1
    dots = model.chosen().draw([points], [moved], Given(PHOTO)).candidate.dots
    assert [at for at, dot in enumerate(dots) if dot.mark is Mark.DIFFERS] == [3]
    assert dots[3][:2] == pytest.approx(moved[0, 6:8])


def test_a_long_signal_keeps_the_peak_of_its_error():
    wanted = np.sin(np.arange(16_000, dtype=np.float32) / 50)[None]
    got = wanted.copy()
    got[0, 4001] += 0.5
    difference = (
        MODELS["spectral mask"].chosen().draw([wanted], [got], Given()).others["Difference"]
    )
    (curve,) = difference.curves
    assert difference.high == pytest.approx(0.5) and len(curve.heights) < 1000
    assert curve.heights.argmax() / len(curve.heights) == pytest.approx(0.25, abs=0.01)


def test_an_embedding_shows_its_nearest_samples_under_each_model():
    axes = np.eye(100, dtype=np.float32)[:, None]
    others = [OtherSample(f"axis {at}", [axes[at]], [axes[at]]) for at in range(10)]
    given = Given(other_samples=lambda: others)
    drawing = MODELS["unit vector"].chosen().draw([axes[7]], [axes[7] + 2 * axes[9]], given)
    assert drawing.reference.bars[0][::2] == ("axis 7", "1.000")
    assert drawing.candidate.bars[0] == ("axis 9", pytest.approx(0.894, 1e-3), "0.894", "differs")


def test_the_gallery_ranks_the_worst_first_and_draws_what_the_source_gives(tmp_path):
    model, data = classifier(tmp_path / "m.tflite")
    names = ["ant", "bee", "cat", "dog"]
    gallery = gallery_of(model, data, weight_bits=4, hold_out=0, data_class_names=names)
    keys = [(each.agreement, -gallery.noise[each.position]) for each in gallery.ranking]
    assert keys == sorted(keys) and len(set(keys)) == 32
    (scores,) = litert.run(model, data)
    for each in gallery.ranking[:3]:
        best, own = gallery.drawing(each.position).reference.bars[0], scores[each.position].ravel()
        assert (best.name, best.share) == (names[own.argmax()], pytest.approx(own.max()))


def test_a_photo_is_shown_in_its_own_colours_and_a_batch_by_its_worst_image(tmp_path):
    net = Net()
    model = net.save(tmp_path / "m.tflite", net.times(net.input((2, 16, 16, 3), "image"), 2.0))
    (tmp_path / "photos").mkdir()
    pixels = np.zeros((16, 16, 3), np.uint8)
    pixels[:8] = 255, 128, 0
    Image.fromarray(pixels).save(tmp_path / "photos" / "a.png")
    Image.fromarray(pixels // 64).save(tmp_path / "photos" / "b.png")  # It is all but rounded away.
    settings = {"data.channel_order": "bgr", "data.mean": [0, 1, 2], "data.std": [50, 60, 70]}
    drawing = gallery_of(model, tmp_path / "photos", task="image", **settings).drawing(0)
    assert drawing.summary.startswith("Image 2 of the batch.")
    assert drawing.others["Input"].pixels[0, 0].tolist() == [255, 170, 0]


def test_class_folders_name_the_classes(tmp_path):
    net = Net()
    model = net.save(tmp_path / "m.tflite", net.softmax(net.times(net.input((1, 2), "x"), 9.0)))
    for name, values in ("cat", [1, 0]), ("dog", [0, 1]):
        (tmp_path / "set" / name).mkdir(parents=True)
        for at in range(6):
            np.save(tmp_path / "set" / name / f"{at}.npy", np.float32(values))
    summary = gallery_of(model, tmp_path / "set").drawing(11).summary
    assert summary == "Both models say dog. The true label is dog."
