"""A detector's smooth reading: its probabilities, and its boxes where it is confident."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from quantlens.graph import Array
from quantlens.metrics.tasks.base import difference, gaussian
from quantlens.metrics.tasks.heads.head import MOST_CANDIDATES, Field, Head, Tensors

# A side that moves by this share of its box costs as much AP as an error of 1 in a probability.
_SIDE_SHARE = 0.25
# The same for a regression that cannot be decoded, and for an extra, in their spreads.
_REGRESSION_SPREADS, _EXTRA_SPREADS = 0.5, 1.0
_FAINT = 0.05  # A smaller probability is far from any threshold.
_NUDGE = 1e-3


@dataclass(frozen=True)
class SmoothHead:
    head: Head
    spread: float = 1.0  # The standard deviation of the confident regressions.
    extra_spreads: Sequence[float] = ()
    mass: float = 1.0  # The sum of an image's squared confidences.

    @classmethod
    def measured(cls, head: Head, examples: Sequence[Tensors]) -> "SmoothHead":
        if not examples:
            return cls(head, extra_spreads=[1.0] * len(head.extras))
        confidences = [np.nan_to_num(head.confidence(each)) for each in examples]
        weights = np.concatenate([each.ravel() for each in confidences]) ** 2 + 1e-12

        def spread(field: Field) -> float:
            parts = [head.gather(field, each) for each in examples]
            rows = np.nan_to_num(
                np.concatenate([each.reshape(-1, each.shape[-1]) for each in parts])
            )
            if not rows.size:
                return 1.0
            deviations = rows - np.average(rows, axis=0, weights=weights)
            return math.sqrt(np.average(deviations**2, axis=0, weights=weights).mean()) or 1.0

        mass = max(float(weights.sum()) / sum(map(len, confidences)), 1.0)
        return cls(head, spread(head.boxes), [spread(field) for field in head.extras], mass)

    def difference(self, reference: Tensors, candidate: Tensors) -> list[Array]:
        return [
            weights * difference(self._reading(field, reference), self._reading(field, candidate))
            for field, weights in self._parts(reference)
        ]

    def gradient(self, reference: Tensors, random: np.random.Generator) -> dict[int, Array]:
        head, parts = self.head, self._parts(reference)
        positions = {columns.position for field, _ in parts for columns in field}
        seeds = {at: np.zeros(reference[at].shape, np.float32) for at in positions}
        for field, weights in parts:
            reading = self._reading(field, reference)
            rows = weights * gaussian(random, reading)
            if head.are_logits and field in (head.scores, head.objectness):
                rows *= reading * (1 - reading)
            head.scatter(field, rows, seeds)
            if field == head.scores and head.background:
                head.scatter(head.background, -rows.sum(-1, keepdims=True), seeds)
        return seeds

    def _reading(self, field: Field, outputs: Tensors) -> Array:
        head = self.head
        if field == head.scores:
            return head.probability(head.class_scores(outputs))
        values = head.gather(field, outputs)
        return head.probability(values) if field == head.objectness else values

    def _parts(self, reference: Tensors) -> list[tuple[Field, Array]]:
        """Each field with its weights, which come from the reference and are held constant."""
        head = self.head
        confidence = head.confidence(reference)[..., None]
        parts = [(head.boxes, confidence * self._box_weights(reference, confidence[..., 0]))]
        for field, spread in zip(head.extras, self.extra_spreads, strict=True):
            columns = field[0].stop - field[0].start
            parts.append((field, confidence / (_EXTRA_SPREADS * spread * math.sqrt(columns))))
        one = np.ones_like(confidence)
        objectness = self._reading(head.objectness, reference) if head.objectness else one
        classes = self._reading(head.scores, reference) if head.scores else one
        if head.objectness:
            weights = classes.max(-1, keepdims=True) * self._nearness(objectness)
            parts.append((head.objectness, weights))
        if head.scores:
            parts.append((head.scores, objectness * self._nearness(classes)))
        norm = math.sqrt(self.mass * len(confidence))
        return [(field, weights / norm) for field, weights in parts]

    def _nearness(self, probabilities: Array) -> Array | float:
        """Faint probabilities are so many that their rounding would outweigh all that is found.

        Logits need no such weight, since the sigmoid is flat there.
        """
        if self.head.are_logits:
            return 1.0
        return np.asarray(np.sqrt(np.clip(probabilities / _FAINT, _FAINT**2, 1)))

    def _box_weights(self, reference: Tensors, confidence: Array) -> Array:
        """How far a unit of each regression moves its box's sides, against the box's size."""
        coding, values = self.head.coding, self.head.gather(self.head.boxes, reference)
        if coding is None or not coding.fits(values.shape[1]):
            return np.full(1, 1 / (_REGRESSION_SPREADS * self.spread), np.float32)
        weights = np.zeros(values.shape, np.float32)
        for image, rows in enumerate(values):
            anchors = np.argsort(-confidence[image])[:MOST_CANDIDATES]
            anchors = anchors[confidence[image, anchors] > _FAINT / 10]
            chosen = rows[anchors].astype(np.float64)
            corners = coding.decode(chosen, anchors)
            sizes = np.tile(np.maximum(corners[:, 2:] - corners[:, :2], 0.02), 2)
            for column, nudge in enumerate(_NUDGE * np.eye(rows.shape[1])):
                moves = (coding.decode(chosen + nudge, anchors) - corners) / sizes
                weights[image, anchors, column] = np.linalg.norm(moves, axis=-1) / _NUDGE
        return np.nan_to_num(weights) / _SIDE_SHARE
