"""Keypoints: landmarks and poses, as coordinates or as a heat map for each point."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens.graph import Array
from quantlens.metrics.drawing import Drawing, Given
from quantlens.metrics.drawing.points import draw_points
from quantlens.metrics.tasks.base import Outputs, Task, Unreadable, gaussian
from quantlens.metrics.tasks.evidence import Evidence, Output
from quantlens.metrics.tasks.scores import sigmoid

# Points agree by a Gaussian of their distance. With its sigma as this share of the subject's
# extent, the agreement is 95 where they are off by 1% of it.
_SIGMA = 0.03
_LEAST_EXTENT = 0.2  # As a share of the input.
_CONFIDENT = 0.3
_FEWEST_POINTS = 4


class Points(NamedTuple):
    positions: Array  # Rows of x and y, in shares of the input.
    scores: Array  # 1 where the model gives none.


@dataclass(frozen=True)
class _Coordinates:
    """Rows that start with a point's two coordinates."""

    count: int
    width: int
    scale: tuple[float, float]  # What a coordinate is at the far edge of the input.
    has_scores: bool  # Rows of y, x and score, as MoveNet gives them.

    def points(self, values: Array) -> list[Points]:
        subjects = values.reshape(-1, self.count, self.width)
        if self.has_scores:
            return [Points(rows[:, 1::-1] / self.scale, rows[:, 2]) for rows in subjects]
        return [Points(rows[:, :2] / self.scale, np.ones(self.count)) for rows in subjects]

    def sigma(self, points: Points, values: Array) -> float:
        return _SIGMA * _extent(points)

    def smooth(self, values: Array) -> Array:
        return values.reshape(-1, self.count, self.width)

    def slope(self, values: Array) -> Array | float:
        return 1.0

    def weights(self, values: Array) -> Array:
        weights = np.empty_like(self.smooth(values), np.float32)
        for rows, points in zip(weights, self.points(values), strict=True):
            by_share = points.scores[:, None] / (math.sqrt(2) * self.sigma(points, values))
            rows[:, :2] = by_share / self.scale
            # A third column is depth, in the units of x. Scores and logits follow it.
            rows[:, 2:3] = 2 if self.has_scores else 0.5 * by_share / self.scale[0]
            rows[:, 3:] = 0.2
        return weights / math.sqrt(self.count)


@dataclass(frozen=True)
class _HeatMaps:
    """A map for each point, which lies at its peak."""

    channels_first: bool
    are_logits: bool

    def points(self, values: Array) -> list[Points]:
        batch = values if self.channels_first else np.moveaxis(values, -1, 1)
        return [self._peaks(maps) for maps in batch]

    def sigma(self, points: Points, values: Array) -> float:
        """At least a cell, as a map says no more."""
        return max(_SIGMA * _extent(points), 1 / int(values.shape[2]))

    def smooth(self, values: Array) -> Array:
        return sigmoid(values) if self.are_logits else values

    def slope(self, values: Array) -> Array | float:
        return sigmoid(values) * sigmoid(-values) if self.are_logits else 1.0

    def weights(self, values: Array) -> Array:
        """Only an error near a peak can move it."""
        heat = np.maximum(self.smooth(values), 0)
        return np.asarray(np.sqrt(heat / max(float(heat.sum()), 1.0)))

    def _peaks(self, maps: Array) -> Points:
        count, height, width = maps.shape
        row, column = np.divmod(maps.reshape(count, -1).argmax(-1), width)
        # The centre of the heat around the peak moves smoothly where two cells are nearly equal.
        steps = np.arange(-2, 3)
        rows = np.clip(row[:, None] + steps, 0, height - 1)[:, :, None]
        columns = np.clip(column[:, None] + steps, 0, width - 1)[:, None, :]
        heat = self.smooth(maps[np.arange(count)[:, None, None], rows, columns])
        peaks = heat[:, 2, 2]
        mass = np.maximum(heat - peaks[:, None, None] / 2, 1e-12)
        mass /= mass.sum((1, 2), keepdims=True)
        x, y = (mass * columns).sum((1, 2)), (mass * rows).sum((1, 2))
        return Points(np.stack([(x + 0.5) / width, (y + 0.5) / height], axis=-1), peaks)


class _Found(NamedTuple):
    output: Output
    form: _Coordinates | _HeatMaps
    clue: str | None


class Keypoints(Task):
    name = "keypoints"
    measure = "closeness of the points"

    def __init__(self, evidence: Evidence) -> None:
        found = _find_points(evidence)
        presence = [each for each in evidence.outputs if each.is_real and not each.sides][:1]
        super().__init__(evidence, [*(each.output for each in found), *presence])
        self.clue = found[0].clue
        self._forms = {each.output.position: each.form for each in found}
        self._flag = presence[0].position if presence else None
        self._flag_is_logit = any(not each.is_probability for each in presence)
        self._threshold = evidence.options.threshold or _CONFIDENT
        form = "the peaks of" if isinstance(found[0].form, _HeatMaps) else "coordinates in"
        where = text.listing(each.output.describe() for each in found)
        self.reading = (
            f"Points are read as {form} {where}, and their distance from the float model's is "
            "measured against the subject's size."
        )
        if presence:
            self.reading += f" Whether there is a subject is read from {presence[0].describe()}."

    def read(self, outputs: Outputs) -> list[Points]:
        sets = [form.points(outputs[at]) for at, form in self._forms.items()]
        presence = np.resize(self._presence(outputs), len(sets[0]))
        return [
            Points(
                np.concatenate([each.positions for each in subject]),
                np.minimum(np.concatenate([each.scores for each in subject]), present),
            )
            for present, *subject in zip(presence, *sets, strict=False)
        ]

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        wanted, got, first = self.read(reference)[0], self.read(candidate)[0], self.positions[0]
        ours, theirs = (
            np.where(each.scores[:, None] >= self._threshold, each.positions, np.nan)
            for each in (wanted, got)
        )
        sigma = self._forms[first].sigma(wanted, reference[first])
        return draw_points(ours, theirs, sigma, given)

    def tally(self, reference: Outputs, candidate: Outputs) -> tuple[float, int, int]:
        earned, possible, found = 0.0, 0, 0
        first = self.positions[0]
        for wanted, got in zip(self.read(reference), self.read(candidate), strict=True):
            # A score must cross the threshold by a margin before a point is lost or invented.
            shown = wanted.scores >= self._threshold
            kept = shown & (got.scores >= self._threshold * 2 / 3)
            invented = (wanted.scores < self._threshold * 2 / 3) & (got.scores >= self._threshold)
            sigma = self._forms[first].sigma(wanted, reference[first])
            distances = np.square(got.positions - wanted.positions).sum(-1)[kept]
            earned += float(np.exp(-np.nan_to_num(distances) / (2 * sigma**2)).sum())
            possible += int(shown.sum() + invented.sum())
            found += int(shown.sum())
        return earned, possible, found

    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        errors = [
            self._weights(reference, at) * (form.smooth(candidate[at]) - form.smooth(reference[at]))
            for at, form in self._forms.items()
        ]
        return [*errors, self._presence(candidate) - self._presence(reference)]

    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        seeds = {}
        for at, form in self._forms.items():
            weights = self._weights(reference, at)
            seeds[at] = weights * form.slope(reference[at]) * gaussian(random, weights)
        if self._flag is not None:
            present = self._presence(reference)
            slope = present * (1 - present) if self._flag_is_logit else 1.0
            seeds[self._flag] = slope * gaussian(random, present)
        return seeds

    def _weights(self, reference: Outputs, at: int) -> Array:
        """The points of an absent subject still count a little."""
        presence = max(float(self._presence(reference).mean()), 0.1)
        return presence * self._forms[at].weights(reference[at])

    def _presence(self, outputs: Outputs) -> Array:
        if self._flag is None:
            return np.ones(1)
        flags = np.ravel(outputs[self._flag])
        return sigmoid(flags) if self._flag_is_logit else flags


def _extent(points: Points) -> float:
    confident = points.positions[points.scores >= _CONFIDENT]
    return max(float(np.ptp(confident, axis=0).max()) if len(confident) else 0.0, _LEAST_EXTENT)


def _find_points(evidence: Evidence) -> list[_Found]:
    """Coordinates come first, as heat maps beside them only refine them."""
    reals = [each for each in evidence.outputs if each.is_real]
    maps = [each for each in reals if len(each.shape) == 4 and evidence.as_map(each.shape)]
    listed = list(
        filter(None, (_coordinates(evidence, each) for each in reals if each not in maps))
    )
    if sure := [each for each in listed if each.clue]:
        return sure
    found = [*listed, *(_heat_maps(evidence, each) for each in maps)]
    if not found:
        raise Unreadable("no output holds coordinates or heat maps")
    return [next((each for each in found if each.clue), found[0])]


def _coordinates(evidence: Evidence, output: Output) -> _Found | None:
    image, sides = evidence.image, output.sides
    if len(sides) not in (1, 2) or output.kind == "SOFTMAX":
        return None
    size = math.prod(sides)
    widths = [width for width in (2, 3, 5, 4) if size % width == 0 and sides[1:] in ((), (width,))]
    if not widths:
        return None
    scales = [(1.0, 1.0), *([(float(image.width), float(image.height))] if image else [])]

    def inside(width: int, scale: tuple[float, float]) -> float:
        """The share of the supposed coordinates that lie within the image."""
        shares = output.rows(width)[:, :2] / scale
        return float(np.mean((shares > 0.04) & (shares < 1.1))) if shares.size else 0.0

    fits = [(inside(width, scale), width, scale) for width in widths for scale in scales]
    best = max(fit[0] for fit in fits)
    share, width, scale = next(fit for fit in fits if fit[0] >= best - 0.05)
    rows = output.rows(width)
    in_shares = scale == (1.0, 1.0)
    has_scores = in_shares and sides[1:] == (3,) and bool(np.all(np.abs(rows[:, 2] - 0.5) <= 0.5))
    form = _Coordinates(size // width, width, scale, has_scores)
    clue = None
    is_enough = form.count >= _FEWEST_POINTS and share >= (0.9 if in_shares else 0.7)
    is_labelled = evidence.has_class_labels or len(output.class_names) == size
    if image and is_enough and not is_labelled:
        centre = float(np.median(rows[:, :2] / scale))
        if 0.25 < centre < 0.8:
            clue = f"{output.describe()} holds {form.count} points that lie within the image"
    return _Found(output, form, clue)


def _heat_maps(evidence: Evidence, output: Output) -> _Found:
    layout = evidence.as_map(output.shape)
    assert layout is not None
    are_logits = bool(output.values.size and np.median(output.values) < -1)
    form = _HeatMaps(layout.channels_first, are_logits)
    if layout.channels < _FEWEST_POINTS or output.kind == "SOFTMAX" or not output.examples:
        return _Found(output, form, None)
    alike = [each for each in output.examples if each.shape == output.shape]
    heat = form.smooth(np.concatenate(alike))
    heat = heat if layout.channels_first else np.moveaxis(heat, -1, 1)
    peaks = heat.max((2, 3), keepdims=True)
    lit = peaks[..., 0, 0] > _CONFIDENT
    areas = (heat > peaks / 2).mean((2, 3))[lit]
    # In a segmenter some class claims every pixel, and what it finds are regions, not spots.
    is_mostly_dark = np.mean(heat.max(1) > _CONFIDENT) < 0.5
    if lit.mean() > 0.2 and peaks.max() < 2 and is_mostly_dark and np.median(areas) < 0.04:
        clue = f"each channel of {output.describe()} is a heat map with a small peak"
        return _Found(output, form, clue)
    return _Found(output, form, None)


TASK = Keypoints
