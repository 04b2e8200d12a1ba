"""Reading boxes and masks, and placing them in a model's input."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from quantlens._util.errors import InputError
from quantlens.data import bind, load_data
from quantlens.data.annotations import Boxes, placed_mask, read_annotations
from quantlens.graph.model import Attachment
from quantlens.recipe import Settings
from support.models import Net
from support.samples import bound, described, metadata, model

PHOTO = Path("photos/a.jpg")


@pytest.mark.parametrize(
    "content",
    [
        "3 0.5 0.5 0.2 0.4",
        "\ufeff\r\n3.0\t.5  5e-1 0.2 0.4 \r\n\r\n",
        "3 0.5 0.5 0.2 0.4 0.93\n",
        "3 0.4 0.3 0.6 0.3 0.5 0.7\n",
    ],
)
def test_yolo_text(tmp_path, content):
    (tmp_path / "A.TXT").write_text(content, encoding="utf-8", newline="")
    (tmp_path / "classes.txt").write_text("cat\n")
    boxes = read_annotations(tmp_path).label_for(PHOTO)
    assert boxes.classes.tolist() == [3]
    np.testing.assert_allclose(boxes.corners, [[0.4, 0.3, 0.6, 0.7]])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cat 0.5 0.5 0.2 0.4", "'cat' is not a number"),
        ("0 0,5 0,5 0,2 0,4", "'0,5' is not a number"),
        ("0 320 240 50 60", "320 is not between 0 and 1"),
        ("0 0.5 0.5 0.2", "4 of the 5 numbers"),
        ("0.5 0.5 0.2 0.4 1", "its class is 0.5"),
        ("0 nan 0.5 0.2 0.4", "'nan' is not a number"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.txt").write_text(f"\n{line}")
    with pytest.raises(InputError, match=rf"Line 2 of .*a\.txt.*{cause}"):
        read_annotations(tmp_path).label_for(PHOTO)


def test_an_empty_file_has_no_boxes_and_a_missing_one_is_named(tmp_path):
    (tmp_path / "a.txt").touch()
    labels = read_annotations(tmp_path)
    assert len(labels.label_for(PHOTO)) == 0
    with pytest.raises(InputError, match=r"b\.txt is missing"):
        labels.label_for(Path("b.jpg"))


def test_labels_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for label, split in enumerate(["train", "val"]):
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.txt").write_text(f"{label} 0.5 0.5 1 1")
    labels = read_annotations(tmp_path)
    assert labels.label_for(Path("images/val/a.jpg")).classes.tolist() == [1]
    with pytest.raises(InputError, match="2 labels named like"):
        labels.label_for(PHOTO)


def test_masks(tmp_path):
    classes = np.uint8([[0, 7], [255, 2]])
    palette = Image.fromarray(classes)
    palette.putpalette(np.random.default_rng(0).bytes(768))
    palette.save(tmp_path / "palette.png")
    palette.convert("RGB").save(tmp_path / "colour.png")
    Image.fromarray(classes).convert("RGBA").save(tmp_path / "grey.png")
    Image.fromarray(np.uint8([[0, 255]])).save(tmp_path / "binary.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "grey.png").read_bytes()[:30])
    labels = read_annotations(tmp_path)
    for name in ("palette.jpg", "grey.jpg"):
        np.testing.assert_array_equal(labels.label_for(Path(name)), classes)
    assert labels.label_for(Path("binary.jpg")).tolist() == [[0, 1]]
    for name in ("colour", "cut"):
        with pytest.raises(InputError, match=rf"{name}\.png"):
            labels.label_for(Path(f"{name}.jpg"))


def coco(tmp_path, **changes):
    content = {
        "images": [{"id": 9, "file_name": "val\\a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 5, "name": "dog"}, {"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": 9, "category_id": 5, "bbox": [20, 10, 100, 50]},
            {"image_id": 9, "category_id": 1, "bbox": [0, 0, 200, 100], "iscrowd": 1},
        ],
    }
    (tmp_path / "boxes.json").write_text(json.dumps(content | changes), encoding="utf-8-sig")
    return tmp_path / "boxes.json"


@pytest.mark.parametrize(
    ("known", "classes"),
    [
        (((), None), [1, 0]),
        (((), 5), [4, 0]),
        (((), 6), [5, 1]),
        ((["cat", "hound"], 2), [1, 0]),
        ((["Dog", "bird", "cat"], 3), [0, 2]),
    ],
)
def test_coco(tmp_path, known, classes):
    boxes = read_annotations(coco(tmp_path)).for_classes(*known).label_for(PHOTO)
    assert (boxes.classes.tolist(), boxes.is_crowd.tolist()) == (classes, [False, True])
    np.testing.assert_allclose(boxes.corners[0], [0.1, 0.1, 0.6, 0.6])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"images": [{"id": 9}]}, "'file_name' is missing"),
        ({"images": [], "annotations": []}, "lists no image"),
        ({"annotations": [{"image_id": 8, "category_id": 1, "bbox": [0, 0, 1, 1]}]}, "id of any"),
        ({"categories": []}, "lacks the id 1 and 5"),
        ({"annotations": [{"image_id": 9, "category_id": 1, "bbox": [1]}]}, "not a box"),
    ],
)
def test_a_wrong_coco_file_is_named(tmp_path, changes, cause):
    with pytest.raises(InputError, match=rf"boxes\.json.*{cause}"):
        read_annotations(coco(tmp_path, **changes)).label_for(PHOTO)


def test_names_that_contradict_the_ids_must_all_be_the_model_s(tmp_path):
    with pytest.raises(InputError, match=r"no class named 'dog', as .*boxes\.json"):
        read_annotations(coco(tmp_path)).for_classes(["hound", "cat"], 2)


def test_coco_is_numbered_by_the_model_s_label_file(tmp_path):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg")
    net = Net()
    graph = described(metadata(), net.graph(net.conv(net.input((1, 8, 8, 3), "x"), 4)))
    names = Attachment("labels.txt", b"dog\n???\ncat\n", (2020, 1, 1, 0, 0, 0))
    data = load_data(tmp_path, coco(tmp_path))
    (sample,) = bind(data, replace(graph, attachments=(names,)), Settings())
    assert sample.annotation.classes.tolist() == [0, 2] and tmp_path / "boxes.json" in data.files


def test_boxes_and_masks_are_placed_alike():
    corners = np.array([[0.25, 0, 0.5, 0.5], [0, 0, 0.2, 1], [0.7, 0, 1, 1]])
    boxes = Boxes(np.arange(3), corners, np.zeros(3, bool))
    scale, offset = (2, 0.5), (-0.5, 0.25)  # Cropped across, and padded above and below.
    placed = boxes.placed(scale, offset)
    assert (placed.classes.tolist(), placed.is_crowd.tolist()) == ([0, 2], [False, True])
    np.testing.assert_allclose(placed.corners[0], [0, 0.25, 0.5, 0.5])
    mask = placed_mask(np.uint8([[0, 1, 0, 0], [0, 0, 0, 0]]), scale, offset, (4, 2))
    assert mask.tolist() == [[255, 255], [1, 0], [0, 0], [255, 255]]


def labelled(folder, kind, count=1, is_turned=False):
    """Photos of 80 × 40 with a white box, in images/, and their labels beside it."""
    mask = np.zeros((40, 80), np.uint8)
    mask[10:20, 30:50] = 1
    photo, exif = Image.fromarray(mask * 255), Image.Exif()
    if is_turned:
        photo, exif[0x0112] = photo.transpose(Image.Transpose.ROTATE_90), 6
    (folder / "images").mkdir(), (folder / "labels").mkdir()
    for at in range(count):
        photo.save(folder / f"images/{at}.png", exif=exif)
        if kind == "mask":
            Image.fromarray(mask).save(folder / f"labels/{at}.png")
        else:
            (folder / f"labels/{at}.txt").write_text(f"{at} 0.5 0.375 0.25 0.25")
    return load_data(folder, folder / "labels")


@pytest.mark.parametrize("kind", ["boxes", "mask"])
@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"data_resize": "crop"},
        {"data_resize": "pad"},
        {"data_resize": "pad", "data_pad_position": "top_left", "data_pad_value": 114},
    ],
)
def test_a_label_lies_where_its_object_is_in_the_input(tmp_path, kind, is_turned, settings):
    data = labelled(tmp_path, kind, is_turned=is_turned)
    (sample,) = bind(data, model(x=(1, 80, 40, 1)), Settings().changed(settings))
    pixels = sample.inputs[0][0, ..., 0]
    assert data.files == (sample.file, *(tmp_path / "labels").iterdir())
    if kind == "mask":
        np.testing.assert_array_equal(sample.annotation == 1, pixels > 127)
        assert (pixels[sample.annotation == 255] == settings.get("data_pad_value", 0)).all()
    else:
        rows, columns = np.nonzero(pixels > 127)
        wanted = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(sample.annotation.corners[0] * [40, 80, 40, 80], wanted)


def test_images_that_fill_up_a_batch_have_no_boxes(tmp_path):
    samples = bind(labelled(tmp_path, "boxes", 3), model(x=(2, 8, 8, 1)), Settings())
    classes = [[each.classes.item() for each in one.annotation.by_image()] for one in samples]
    assert classes == [[0, 1], [2]]


def test_masks_that_fill_up_a_batch_are_ignored(tmp_path):
    last = bind(labelled(tmp_path, "mask", 3), model(x=(2, 8, 8, 1)), Settings())[1]
    assert [np.unique(each).tolist() for each in last.annotation] == [[0, 1], [255]]


def test_masks_beside_the_images_are_no_samples_and_no_class(tmp_path):
    labelled(tmp_path, "mask")
    (sample,) = bound(tmp_path, model(x=(1, 8, 8, 1)))
    assert sample.labels is None and sample.file.parent.name == "images"
    (tmp_path / "labels").rename(tmp_path / "truth")
    assert len(load_data(tmp_path, tmp_path / "truth").files) == 2


def test_labels_that_do_not_suit_the_data_are_refused(tmp_path):
    data = labelled(tmp_path, "mask", 2, is_turned=True)
    Image.new("L", (40, 80)).save(tmp_path / "labels/0.png")
    with pytest.raises(InputError, match=r"0\.png labels .* 40 wide and 80 high.*EXIF"):
        bind(data, model(x=(1, 8, 8, 1)), Settings())
    (tmp_path / "labels/1.png").unlink()
    with pytest.raises(InputError, match=r"1\.png is missing"):
        load_data(tmp_path, tmp_path / "labels")
    with pytest.raises(InputError, match="no folder of images"):
        load_data({"x": np.zeros((2, 3))}, tmp_path / "labels")


@pytest.mark.parametrize(
    ("count", "written", "read"),
    [(80, 79, 79), (90, 11, 12), (90, 79, 89), (91, 79, 90), (90, 85, 85)],
)
def test_yolo_numbers_get_the_gaps_that_a_coco_model_keeps(tmp_path, count, written, read):
    (tmp_path / f"{PHOTO.stem}.txt").write_text(f"{written} 0.5 0.5 0.2 0.2")
    boxes = read_annotations(tmp_path).for_classes([], count).label_for(PHOTO)
    assert boxes.classes.tolist() == [read]
