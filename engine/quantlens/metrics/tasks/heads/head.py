"""A detector's outputs as one row for each anchor, and the boxes that are read from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.heads.coding import Coding
from quantlens.metrics.tasks.heads.matching import suppress
from quantlens.metrics.tasks.scores import sigmoid

Tensors = Sequence[Array] | Mapping[int, Array]

MOST_CANDIDATES = 300


class Columns(NamedTuple):
    """Some columns of an output that is read as a row for each anchor."""

    position: int
    width: int
    start: int
    stop: int
    channels_first: bool = False

    def between(self, start: int, stop: int) -> "Columns":
        return self._replace(start=start, stop=stop)

    def of(self, outputs: Tensors, batch: int) -> Array:
        values = outputs[self.position]
        if self.channels_first:
            values = np.moveaxis(values, 1, -1)
        rows = values.reshape(batch, values.size // (batch * self.width), self.width)
        return rows[..., self.start : self.stop]

    def add_to(self, target: Array, rows: Array) -> None:
        """The reverse of `of`, into an array of the output's shape."""
        whole = np.zeros((*rows.shape[:2], self.width), np.float32)
        whole[..., self.start : self.stop] = rows
        view = np.moveaxis(target, 1, -1) if self.channels_first else target
        view += whole.reshape(view.shape)


# One quantity, with its columns in each of the outputs that the strides are spread over.
Field = tuple[Columns, ...]


class Detections(NamedTuple):
    """What is found in one image, best first."""

    classes: Array
    scores: Array
    corners: Array | None  # Left, top, right and bottom in shares of the input, if decodable.
    anchors: Array
    regressions: Array

    def above(self, least: float) -> "Detections":
        return self.only(self.scores >= least)

    def only(self, kept: Array | list[int]) -> "Detections":
        corners = None if self.corners is None else self.corners[kept]
        rest = self.anchors[kept], self.regressions[kept]
        return Detections(self.classes[kept], self.scores[kept], corners, *rest)


@dataclass(frozen=True, eq=False)
class Head:
    boxes: Field
    scores: Field = ()  # A column for each class. With only an objectness there is one class.
    objectness: Field = ()
    background: Field = ()  # The logit that those of the classes compete with.
    extras: tuple[Field, ...] = ()  # Such as keypoints, or the coefficients of masks.
    are_logits: bool = False
    coding: Coding | None = None
    # A head that has done its own suppression lists a class for each box, and maybe their number.
    classes: Field = ()
    count: int | None = None

    @property
    def positions(self) -> set[int]:
        fields = self.boxes, self.scores, self.objectness, self.classes, *self.extras
        counts = () if self.count is None else (self.count,)
        return {*(columns.position for field in fields for columns in field), *counts}

    def gather(self, field: Field, outputs: Tensors) -> Array:
        """As batch × anchors × columns."""
        first = outputs[self.boxes[0].position]
        parts = [columns.of(outputs, len(first) if first.ndim > 2 else 1) for columns in field]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def scatter(self, field: Field, rows: Array, targets: Mapping[int, Array]) -> None:
        """Add what `gather` gave to arrays of the outputs' shapes."""
        start = 0
        for columns in field:
            target = targets[columns.position]
            stop = start + target.size // (len(rows) * columns.width)
            columns.add_to(target, rows[:, start:stop])
            start = stop

    def class_scores(self, outputs: Tensors) -> Array:
        scores = self.gather(self.scores, outputs)
        return scores - self.gather(self.background, outputs) if self.background else scores

    def probability(self, values: Array) -> Array:
        return sigmoid(values) if self.are_logits else values

    def confidence(self, outputs: Tensors) -> Array:
        """The probability of each anchor's best class, as batch × anchors."""
        factors = [self.class_scores(outputs).max(-1)] if self.scores else []
        if self.objectness:
            factors.append(self.gather(self.objectness, outputs)[..., 0])
        return np.asarray(np.prod([self.probability(each) for each in factors], axis=0))

    def detect(self, outputs: Tensors, least: float, most_overlap: float) -> list[Detections]:
        """For each image. Boxes that cannot be decoded cannot be suppressed either."""
        regressions = self.gather(self.boxes, outputs)
        scores = self.class_scores(outputs) if self.scores else None
        images = []
        for image, confidence in enumerate(self.confidence(outputs)):
            anchors = np.flatnonzero(confidence >= least)
            if self.count is not None:  # The rows beyond the count hold anything.
                anchors = anchors[anchors < np.ravel(outputs[self.count])[image]]
            anchors = anchors[np.argsort(-confidence[anchors], kind="stable")[:MOST_CANDIDATES]]
            if self.classes:
                classes = self.gather(self.classes, outputs)[image, anchors, 0].round()
            else:
                classes = anchors * 0 if scores is None else scores[image, anchors].argmax(-1)
            values, corners = np.nan_to_num(regressions[image, anchors]), None
            if self.coding and self.coding.fits(len(confidence)):
                corners = self.coding.decode(values, anchors)
            found = Detections(classes.astype(int), confidence[anchors], corners, anchors, values)
            if corners is not None and not self.classes and len(anchors) > 1:
                found = found.only(suppress(corners, found.classes, most_overlap))
            images.append(found)
        return images
