"""Boxes from a COCO JSON file."""

import copy
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.annotations.values import Boxes, Pair, check_upright, name_key, nearest
from quantlens.data.labels import class_key
from quantlens.recipe.kinds import shown


class CocoFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._images: dict[str, list[tuple[tuple[str, ...], tuple[str, Pair]]]] = defaultdict(list)
        self._boxes: dict[str, list[tuple[int, list[float], bool]]] = defaultdict(list)
        try:
            self._index(json.loads(path.read_bytes()))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            cause = f"the key {error} is missing" if isinstance(error, KeyError) else error
            raise InputError(
                f"Cannot read {path} as COCO labels: {cause}. It must be JSON with the lists "
                "'images', 'annotations' and 'categories'."
            ) from error

    def for_classes(self, names: Sequence[str], count: int | None) -> "CocoFile":
        """Names decide. If only some are the model's, the ids serve where those bear them out."""
        places = {class_key(name): at for at, name in enumerate(names)}
        keys = {id: class_key(self._categories[id]) for id in sorted(self._used)}
        by_name = {id: places[key] for id, key in keys.items() if key in places}
        numbered = copy.copy(self)
        numbered._classes = _by_id(self._categories, self._used, count) | by_name
        unknown = [shown(self._categories[id]) for id in keys if id not in by_name]
        if unknown and numbered._classes != _by_id(self._categories, self._used, count):
            raise InputError(
                f"The model has no class named {text.listing(unknown, 'or')}, as {self._path} has. "
                "List its classes in data.class_names, in its order and as that file names them."
            )
        return numbered

    def class_names(self) -> dict[int, str]:
        return {at: self._categories[id] for id, at in self._classes.items()}

    def file_for(self, image: Path) -> Path:
        self._entry(image)
        return self._path

    def label_for(self, image: Path, size: Pair | None = None) -> Boxes:
        id, stated = self._entry(image)
        check_upright(image, size, self._path, stated)
        rows = self._boxes.get(id, [])
        boxes = np.array([box for _, box, _ in rows], np.float64).reshape(-1, 4)
        corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]) / np.tile(stated, 2)
        classes = np.array([self._classes[category] for category, _, _ in rows], np.int64)
        return Boxes(classes, corners, np.array([is_crowd for _, _, is_crowd in rows], bool))

    def _entry(self, image: Path) -> tuple[str, Pair]:
        if not (found := self._images.get(name_key(image.stem))):
            raise InputError(f"{image} has no label: {self._path} lists no image of that name.")
        return nearest(image, found, self._path)

    def _index(self, content: Any) -> None:
        for image in content["images"]:
            name = PureWindowsPath(image["file_name"])  # It takes both kinds of slash.
            size = float(image["width"]), float(image["height"])
            if not all(side > 0 for side in size):
                raise ValueError(f"the image {image['file_name']!r} has no size")
            self._images[name_key(name.stem)].append((name.parent.parts, (str(image["id"]), size)))
        categories = {int(each["id"]): str(each.get("name", "")) for each in content["categories"]}
        used = {int(each["category_id"]) for each in content["annotations"]}
        if unknown := sorted(used - categories.keys()):
            raise ValueError(f"'categories' lacks the id {text.listing(map(str, unknown))}")
        self._categories, self._used = categories, used
        self._classes = _by_id(categories, used, None)
        for each in content["annotations"]:
            box = np.array(each["bbox"], np.float64).ravel().tolist()
            if len(box) != 4 or not np.isfinite(box).all() or min(box[2:]) < 0:
                raise ValueError(f"{each['bbox']} is not a box's left, top, width and height")
            row = int(each["category_id"]), box, bool(int(each.get("iscrowd") or 0))
            self._boxes[str(each["image_id"])].append(row)
        if self._boxes and self._boxes.keys().isdisjoint(
            str(each["id"]) for each in content["images"]
        ):
            raise ValueError("no annotation has the id of any of its images")


def _by_id(categories: Mapping[int, str], used: set[int], count: int | None) -> dict[int, int]:
    """The class for each category's id, in a model that has this many."""
    ids = sorted(categories)
    if count == len(ids) - 1 and ids[0] not in used:  # Some tools put a parent category first.
        ids = ids[1:]
    # A model that keeps the gaps in the ids has 90 or 91 classes for COCO's 80.
    if count and ids and count != len(ids) and count - ids[-1] in (0, 1):
        return {id: id - 1 if count == ids[-1] else id for id in ids}
    return {id: at for at, id in enumerate(ids)}
