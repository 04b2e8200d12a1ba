"""Segmentation: a class for each pixel."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.annotations import IGNORED, Boxes, placed_mask
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.masks import draw_masks
from quantlens.metrics.tasks.base import Label, Outputs, Task, Unreadable, gaussian
from quantlens.metrics.tasks.evidence import Evidence, ImageShape, Output
from quantlens.metrics.tasks.scores import Scores

_LEAST_FOREGROUND = 0.05  # The share of pixels that the smooth reading assumes, at least.


class Segmentation(Task):
    name = "segmentation"
    score_name = "mean IoU"
    measure = "overlap of the masks"

    def __init__(self, evidence: Evidence) -> None:
        maps = [each for each in evidence.outputs if len(each.shape) in (3, 4)]
        if not maps:
            raise Unreadable("no output has a height and a width")
        output = max(
            maps, key=lambda each: (evidence.as_map(each.shape) is not None, *each.shape[1:3])
        )
        super().__init__(evidence, [output])
        layout = evidence.as_map(output.shape)
        self._axis = 1 if layout and layout.channels_first else -1
        self._is_index = not output.is_real
        self._threshold = evidence.options.threshold or 0.5
        channels = output.shape[self._axis] if len(output.shape) == 4 else 1
        self._smooth: int | None = None
        self._smooth_axis = self._axis
        if output.is_real:
            self._smooth, self._scores = output.position, Scores.of(output, channels, self._axis)
            self.class_count = max(channels, 2)
        else:
            self._smooth_before_index(evidence, output)
        self.class_names = output.class_names
        pixels = [self._masks({output.position: each}).ravel() for each in output.examples]
        classes = np.concatenate([np.zeros(1, int), *pixels])
        self._background = _background(classes) if self.class_count != 2 else 0
        self._foreground = max(float(np.mean(classes != self._background)), _LEAST_FOREGROUND)
        self.clue = _clue(evidence, output, layout) if layout else None
        rule = "its top class"
        if output.is_real and channels == 1:
            rule = f"foreground above a probability of {self._threshold:g}"
        self.reading = (
            f"Each pixel of {output.describe()} is read as {rule}, and the masks are compared "
            f"wherever either is not class {self._background}, the background."
        )

    def read(self, outputs: Outputs) -> list[Array]:
        """Masks of height × width, with a class for each pixel."""
        return list(self._masks(outputs))

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        truth = None
        if isinstance(given.label, np.ndarray) and given.label.squeeze().ndim == 2:
            truth = given.label.squeeze().astype(np.int64)
        if self.class_count == 2:
            truth = None if truth is None else np.where(truth == IGNORED, truth, truth > 0)
            given = given.as_two_classes("background", "foreground")
        wanted, got = self._masks(reference)[0], self._masks(candidate)[0]
        return draw_masks(wanted, got, truth, self._background, given)

    def tally(self, reference: Outputs, candidate: Outputs) -> tuple[int, int, int]:
        wanted, got = self._masks(reference), self._masks(candidate)
        found = wanted != self._background
        either = found | (got != self._background)
        return int((found & (wanted == got)).sum()), int(either.sum()), int(found.sum())

    def tally_label(self, outputs: Outputs, label: Label) -> dict[int, tuple[int, int]] | None:
        """The intersection and the union of each class that occurs."""
        if isinstance(label, Boxes) or np.ndim(label) < 2:
            return None
        masks, truth = self._masks(outputs), np.asarray(label)
        if truth.ndim > 2 and truth.shape[-1] == 1:
            truth = truth[..., 0]
        truth = truth.reshape(-1, *truth.shape[-2:]).astype(np.int64)
        if len(truth) != len(masks):
            return None
        truth = np.stack([placed_mask(each, size=masks.shape[1:]) for each in truth])
        known = (truth != IGNORED) & (truth >= 0)
        truth, got = truth[known], masks[known]
        if self.class_count == 2:  # Such a model tells things from background, whatever they are.
            truth = np.minimum(truth, 1)
        elif self.class_count and truth.max(initial=0) >= self.class_count:
            raise InputError(
                f"A mask has the class {truth.max()}, but the model's classes are 0 to "
                f"{self.class_count - 1}. Number the masks as the model does, with {IGNORED} "
                "for pixels to ignore."
            )
        count = int(max(truth.max(initial=0), got.max(initial=0))) + 1
        shared = np.bincount(got[got == truth], minlength=count)
        union = np.bincount(got, minlength=count) + np.bincount(truth, minlength=count) - shared
        return {int(at): (int(shared[at]), int(union[at])) for at in np.flatnonzero(union)}

    def pool_labels(self, tallies: Sequence[dict[int, tuple[int, int]]]) -> float | None:
        sums: dict[int, Array] = {}
        for tally in tallies:
            for at, counts in tally.items():
                sums[at] = sums.get(at, np.zeros(2)) + counts
        return float(np.mean([shared / union for shared, union in sums.values()])) if sums else None

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        if self._smooth is None:
            return []
        wanted = _classes_last(reference[self._smooth], self._smooth_axis)
        got = _classes_last(candidate[self._smooth], self._smooth_axis)
        return [self._weight(wanted) * self._scores.difference(wanted, got)]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        if self._smooth is None:
            return {}
        wanted = _classes_last(reference[self._smooth], self._smooth_axis)
        gradient = self._weight(wanted) * self._scores.gradient(wanted, gaussian(random, wanted))
        return {self._smooth: np.moveaxis(gradient, -1, self._smooth_axis)}

    def _smooth_before_index(self, evidence: Evidence, output: Output) -> None:
        if not output.source or output.kind != "ARG_MAX":
            self.smooth_before()
            return
        scored, axis = (evidence.graph.tensors[str(id)] for id in output.source.inputs)
        source = evidence.source(scored.id)
        self._smooth = 0
        self._smooth_axis = int(axis.values().ravel()[0]) if axis.has_values else -1
        self._scores = Scores(not source or source.kind != "SOFTMAX", are_exclusive=True)
        self.class_count = scored.shape[self._smooth_axis] if scored.shape else None
        self.smooth_before(scored.id)

    def _weight(self, scores: Array) -> float:
        return 1 / math.sqrt(self._foreground * math.prod(scores.shape[:-1]))

    def _masks(self, outputs: Outputs | Mapping[int, Array]) -> Array:
        values = _classes_last(outputs[self.positions[0]], self._axis)
        if self._is_index:
            return values[..., 0].astype(np.int64)
        if values.shape[-1] > 1:
            return np.asarray(values.argmax(-1))
        return (self._scores.probabilities(values[..., 0]) > self._threshold).astype(np.uint8)


def _classes_last(values: Array, axis: int) -> Array:
    return values[..., None] if values.ndim == 3 else np.moveaxis(values, axis, -1)


def _background(classes: Array) -> int:
    """Class 0, unless that is rare and another fills most of the examples."""
    shares = np.bincount(np.maximum(classes, 0)) / classes.size
    return int(shares.argmax()) if shares[0] < 0.02 and shares.max() > 0.6 else 0


def _clue(evidence: Evidence, output: Output, layout: ImageShape) -> str | None:
    where = output.describe()
    if min(layout.height, layout.width) < 8:
        return None
    if output.kind in ("ARG_MAX", "SOFTMAX"):
        return f"{where} comes from {output.kind}, pixel by pixel"
    if len(output.class_names) == layout.channels:
        return f"the metadata names the classes of {where}, which covers the image"
    if not output.is_real or min(layout.height, layout.width) < 16:
        return None
    values = output.values
    if layout.channels == 1:
        if _follows_input(evidence, output):
            return None
        if output.is_probability:
            if not values.size or np.mean(np.abs(values - 0.5) > 0.4) > 0.7:
                return f"{where} gives each pixel a probability, mostly near 0 or 1"
        elif values.size and values.min() < -3 and np.abs(values).max() < 100:
            return f"{where} gives each pixel a logit"
        return None
    if not output.examples:
        return None
    pixels = np.concatenate(
        [
            _classes_last(each, 1 if layout.channels_first else -1).reshape(-1, layout.channels)
            for each in output.examples[:4]
        ]
    )
    if layout.channels <= 4 and not _compete(pixels):
        return None
    top = pixels.argmax(-1)
    is_decisive = output.is_probability or np.median(np.ptp(pixels[::7], axis=-1)) > 3
    if (
        is_decisive
        and np.mean(top[1:] == top[:-1]) > 0.8
        and (values.min() < 0 or values.max() <= 1)
    ):
        return f"{where} scores {layout.channels} classes for each pixel, in regions"
    return None


def _compete(pixels: Array) -> bool:
    """Whether a few channels are classes, not colours or motion: as one rises, the rest fall."""
    together, apart = pixels.sum(-1).var(), pixels.var(axis=0).sum()
    return bool(together < 0.5 * apart)


def _follows_input(evidence: Evidence, output: Output) -> bool:
    """Whether it is much the same picture as the input, as that of an autoencoder is."""
    if not evidence.examples:
        return False
    given, made = np.ravel(evidence.examples[0][0][0]), np.ravel(output.examples[0])
    if given.size != made.size or not given.std() or not made.std():
        return False
    return bool(np.corrcoef(given, made)[0, 1] > 0.9)


TASK = Segmentation
