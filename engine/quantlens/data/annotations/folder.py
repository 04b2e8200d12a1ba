"""A folder with a label file for each image: YOLO text, or a PNG mask."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.annotations.values import IGNORED, Boxes, Pair, check_upright, name_key, nearest
from quantlens.graph import Array

_NOT_LABELS = ("classes.txt", "labels.txt", "readme.txt", "license.txt")
_MOST_OVERHANG = 0.5  # Tools let a box hang over the edge. Beyond this, the numbers are pixels.
_COCO_IDS = np.setdiff1d(np.arange(1, 91), [12, 26, 29, 30, 45, 66, 68, 69, 71, 83])


class LabelFolder:
    """Only the names are listed at first. A file is read when its label is asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers: Array | None = None  # The model's class for each of ours, if they differ.
        paths = [
            path
            for path in sorted(folder.rglob("*"))
            if not path.name.startswith(".") and path.name.lower() not in _NOT_LABELS
        ]
        texts = [path for path in paths if path.suffix.lower() == ".txt"]
        pictures = [path for path in paths if path.suffix.lower() == ".png"]
        if not texts and not pictures:
            raise InputError(f"{folder} has no YOLO text files (.txt) and no masks (.png).")
        # Text files may lie among their PNG images, and a stray note among masks.
        stems = {path.stem for path in pictures}
        is_yolo = len(texts) >= len(pictures) or any(path.stem in stems for path in texts)
        self._ending = ".txt" if is_yolo else ".png"
        self._files: dict[str, list[tuple[tuple[str, ...], Path]]] = defaultdict(list)
        for path in texts if is_yolo else pictures:
            self._files[name_key(path.stem)].append((path.parent.relative_to(folder).parts, path))

    def for_classes(self, names: Sequence[str], count: int | None) -> "LabelFolder":
        """YOLO's tools number COCO's 80 classes in a row, but some models keep its ids' gaps."""
        if count not in (90, 91) or self._ending != ".txt":
            return self
        paths = (path for found in self._files.values() for _, path in found)
        if any(read_yolo(path).classes.max(initial=0) >= len(_COCO_IDS) for path in paths):
            return self
        renumbered = copy(self)
        renumbered._numbers = _COCO_IDS - 1 if count == 90 else _COCO_IDS
        return renumbered

    def class_names(self) -> dict[int, str]:
        """From the classes.txt that labelling tools leave. They are only shown."""
        with suppress(OSError, UnicodeError):
            lines = (self._folder / "classes.txt").read_text(encoding="utf-8-sig").splitlines()
            numbers = range(len(lines)) if self._numbers is None else self._numbers.tolist()
            return dict(zip(numbers, map(str.strip, lines), strict=False))
        return {}

    def label_for(self, image: Path, size: Pair | None = None) -> Boxes | Array:
        path = self.file_for(image)
        if self._ending == ".txt":
            boxes = read_yolo(path)
            if self._numbers is None:
                return boxes
            return replace(boxes, classes=self._numbers[boxes.classes])
        mask = read_mask(path)
        check_upright(image, size, path, (mask.shape[1], mask.shape[0]))
        return mask

    def file_for(self, image: Path) -> Path:
        found = self._files.get(name_key(image.stem)) or self._files.get(name_key(image.name))
        if not found:
            empty = " An image with no objects has an empty file." if self._ending == ".txt" else ""
            raise InputError(
                f"{image} has no label: {self._folder / (image.stem + self._ending)} is missing."
                + empty
            )
        path = nearest(image, found, self._folder)
        if self._ending == ".png" and path.resolve() == image.resolve():
            raise InputError(f"{path} is the image itself. Give the folder of its masks.")
        return path


def read_yolo(path: Path) -> Boxes:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
        raise InputError(f"Cannot read the labels in {path}: {cause}.") from error
    rows = []
    for number, line in enumerate(lines, 1):
        if fields := line.partition("#")[0].split():
            try:
                rows.append(_yolo_row(fields))
            except ValueError as error:
                raise InputError(
                    f"Line {number} of {path} is no YOLO label: {error}. A line holds a class "
                    "number, then the centre, width and height as shares of the image."
                ) from error
    table = np.array(rows, np.float64).reshape(-1, 5)
    return Boxes(table[:, 0].astype(np.int64), table[:, 1:], np.zeros(len(table), bool))


def _yolo_row(fields: list[str]) -> list[float]:
    """The class and the corners."""
    label, *values = map(_number, fields)
    if label < 0 or not label.is_integer():
        raise ValueError(f"its class is {fields[0]}")
    is_outline = len(values) >= 6 and len(values) % 2 == 0
    if len(values) < 4:
        raise ValueError(f"it has {len(fields)} of the 5 numbers")
    used = values if is_outline else values[:4]  # A confidence or keypoints may follow a box.
    if outside := [each for each in used if not -_MOST_OVERHANG <= each <= 1 + _MOST_OVERHANG]:
        raise ValueError(f"{outside[0]:g} is not between 0 and 1")
    if is_outline:
        return [label, min(used[::2]), min(used[1::2]), max(used[::2]), max(used[1::2])]
    x, y, width, height = used
    if min(width, height) < 0:
        raise ValueError("its size is negative")
    return [label, x - width / 2, y - height / 2, x + width / 2, y + height / 2]


def _number(field: str) -> float:
    try:
        if math.isfinite(value := float(field)):
            return value
    except ValueError:
        pass
    raise ValueError(f"{field[:40]!r} is not a number")


def read_mask(path: Path) -> Array:
    """A class for each pixel. A palette's indices are the classes, whatever their colours."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
            pixels = np.array(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or no PNG"
        raise InputError(f"Cannot read the mask {path}: {cause}.") from error
    if pixels.ndim == 3:
        colours = pixels[..., : 3 if pixels.shape[2] > 2 else 1]
        if (colours != colours[..., :1]).any():
            raise InputError(
                f"The mask {path} is in colour, which does not say the classes' numbers. "
                "Save it with a palette, or in grey with the class as each pixel's value."
            )
        pixels = colours[..., 0]
    # A mask in black and white marks a foreground, and not pixels to ignore.
    is_black_and_white = image.mode != "P" and np.isin(pixels, (0, IGNORED, 65535)).all()
    if image.mode == "1" or is_black_and_white:
        return (pixels > 0).astype(np.uint8)
    return pixels
