"""Boxes and masks, and how they follow an image that is cropped or letterboxed."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.image_layout import Placement
from quantlens.graph import Array

T = TypeVar("T")
Pair = tuple[float, float]  # Across, then down.

IGNORED = 255  # In a mask, a pixel that counts for no class.
_LEAST_VISIBLE = 0.25


@dataclass(frozen=True, eq=False)
class Boxes:
    classes: Array
    corners: Array  # Rows of left, top, right and bottom, in shares of the image.
    is_crowd: Array  # Such a box need not be found, and what is found inside it is not wrong.
    counts: tuple[int, ...] = ()  # In a batch, how many of them each image has.

    def __len__(self) -> int:
        return len(self.classes)

    def by_image(self) -> list["Boxes"]:
        """Those of each image of a batch, without the images that only fill it up."""
        ends = np.cumsum(self.counts[:-1], dtype=int)
        parts = (np.split(each, ends) for each in (self.classes, self.corners, self.is_crowd))
        return list(map(Boxes, *parts))

    def placed(self, scale: Pair, offset: Pair) -> "Boxes":
        """The boxes in an input where a share `s` of the image lies at `s * scale + offset`.

        A box that is cropped away is dropped, and one that is mostly so becomes a crowd.
        """
        moved = self.corners * np.tile(scale, 2) + np.tile(offset, 2)
        corners = np.clip(moved, 0, 1)
        whole, visible = ((each[:, 2:] - each[:, :2]).prod(-1) for each in (moved, corners))
        is_crowd = self.is_crowd | (visible < _LEAST_VISIBLE * whole)
        kept = visible > 0
        return Boxes(self.classes[kept], corners[kept], is_crowd[kept])


class Annotations(Protocol):
    """Its methods raise `InputError` for an image that has no sound label."""

    def class_names(self) -> dict[int, str]:
        """Those that the labels give, by the model's numbers."""

    def file_for(self, image: Path) -> Path:
        """The file that holds the image's label. It reads nothing."""

    def label_for(self, image: Path, size: Pair | None = None) -> Boxes | Array:
        """The boxes or the mask of the image, which has this size once it is upright."""

    def for_classes(self, names: Sequence[str], count: int | None) -> "Annotations":
        """These labels, numbered as a model with these classes numbers them."""


def sample_annotation(
    annotations: Annotations, images: Sequence[Path], places: Sequence[Placement], padding: int
) -> Boxes | Array:
    """The labels of a sample's images, of which the last `padding` count for nothing."""
    boxes, masks = [], []
    for image, (image_size, size, scale, offset) in zip(
        images[: len(images) - padding], places, strict=False
    ):
        if isinstance(label := annotations.label_for(image, image_size), Boxes):
            boxes.append(label.placed(scale, offset))
        else:
            masks.append(placed_mask(label, scale, offset, size[::-1]))
    if len(images) == 1:
        return boxes[0] if boxes else masks[0]
    if masks:
        return np.stack(masks + [np.full_like(masks[0], IGNORED)] * padding)
    return Boxes(
        np.concatenate([each.classes for each in boxes]),
        np.concatenate([each.corners for each in boxes]),
        np.concatenate([each.is_crowd for each in boxes]),
        tuple(map(len, boxes)),
    )


def check_upright(image: Path, size: Pair | None, source: Path, label_size: Pair) -> None:
    """A label may have another size than its image, but it may not lie on its side."""
    if size and size[0] != size[1] and label_size == size[::-1]:
        raise InputError(
            f"{source} labels {image} as {size[1]:g} wide and {size[0]:g} high, but turned upright "
            "by its EXIF tag it is the other way round. Label the upright image, or remove the tag."
        )


def placed_mask(
    mask: Array, scale: Pair = (1, 1), offset: Pair = (0, 0), size: Sequence[int] | None = None
) -> Array:
    """The mask as `Boxes.placed` moves it, at this height and width. Padding is `IGNORED`."""
    height, width = size or mask.shape

    def sources(count: int, axis: int, length: int) -> Array:
        shares = ((np.arange(count) + 0.5) / count - offset[axis]) / scale[axis]
        return np.asarray(np.floor(shares * length), np.int64)

    rows, columns = sources(height, 1, mask.shape[0]), sources(width, 0, mask.shape[1])
    placed = mask.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
    placed[(rows < 0) | (rows >= mask.shape[0])] = IGNORED
    placed[:, (columns < 0) | (columns >= mask.shape[1])] = IGNORED
    return placed


def name_key(name: str) -> str:
    """One spelling for the names that file systems take as the same."""
    return unicodedata.normalize("NFC", name).casefold()


def nearest(image: Path, found: Sequence[tuple[Sequence[str], T]], source: Path) -> T:
    """Of the labels with the image's name, each with its folders, the one in like folders."""

    def likeness(folders: Sequence[str]) -> int:
        return len(set(map(name_key, folders)) & set(map(name_key, image.parent.parts)))

    best = max(likeness(folders) for folders, _ in found)
    labels = [label for folders, label in found if likeness(folders) == best]
    if len(labels) > 1:
        raise InputError(
            f"{source} has {len(labels)} labels named like {image}. Give each image its own name, "
            "or keep the labels in folders named like those of the images."
        )
    return labels[0]
