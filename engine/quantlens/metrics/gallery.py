"""The judged samples, worst first, each drawn when it is asked for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from quantlens.data import Sample, Samples, spread_indices
from quantlens.data.annotations import Boxes
from quantlens.data.labels import detector_classes
from quantlens.data.text_binding import load_tokenizer
from quantlens.data.tokenizer import Tokenizer
from quantlens.graph import Array, Graph
from quantlens.metrics.drawing import Drawing, Given, Mark, Word, Words
from quantlens.metrics.drawing.given import OtherSample
from quantlens.metrics.drawing.inputs import draw_input
from quantlens.metrics.runner import StoredOutputs
from quantlens.metrics.verdict import Outcome, Verdict
from quantlens.recipe import Settings

_MOST_OTHERS = 128
_BROKEN = "The quantized model gives NaN, an infinity or another shape."


class RankedSample(NamedTuple):
    position: int  # Among the judge's samples.
    name: str
    agreement: float | None  # None where the float model finds nothing.
    outcome: Outcome

    @property
    def short_name(self) -> str:
        return PurePath(self.name).name


class _Shown(NamedTuple):
    sample: Sample
    reference: Sequence[Array]
    candidate: Sequence[Array]


@dataclass(frozen=True, eq=False)
class Gallery:
    source: Graph
    settings: Settings
    samples: Samples
    verdict: Verdict
    expected: StoredOutputs
    actual: StoredOutputs
    noise: Array  # Of each sample. It ranks those that the task cannot tell apart.
    # The classes' names in the labels. None if the labels are numbered otherwise than the model.
    label_names: Mapping[int, str] | None

    @cached_property
    def ranking(self) -> list[RankedSample]:
        ranked = [
            RankedSample(
                at, judged.name, None if math.isnan(value) else float(value), self._outcome(value)
            )
            for (at, judged), value in zip(
                self.verdict.samples.items(), self.verdict.by_sample, strict=True
            )
        ]
        return sorted(
            ranked,
            key=lambda each: (
                math.inf if each.agreement is None else each.agreement,
                -self.noise[each.position],
            ),
        )

    def _outcome(self, agreement: float) -> Outcome:
        if math.isnan(agreement):
            return Outcome.UNPROVEN
        if agreement >= self.verdict.task.kept_from:
            return Outcome.KEEPS
        return Outcome.LOSES_SOME if agreement >= self.verdict.task.lost_below else Outcome.FAILS

    def drawing(self, position: int) -> Drawing:
        """It reads the sample again, so it raises InputError if its file has gone."""
        shown = _Shown(self.samples[position], *self._outputs(position))
        if self.verdict.samples[position].record.is_broken:
            sound = self._draw(shown._replace(candidate=shown.reference), position)
            return Drawing(_BROKEN, sound.reference, Words([Word(_BROKEN, Mark.DIFFERS)]))
        members = list(_members(shown))
        if not members:
            return self._draw(shown, position)
        task = self.verdict.task
        records = [task.compare(each.reference, each.candidate) for each in members]
        worst = int(np.nan_to_num(task.agreement(records).by_sample, nan=math.inf).argmin())
        drawing = self._draw(members[worst], position)
        return replace(drawing, summary=f"Image {worst + 1} of the batch. {drawing.summary}")

    def _draw(self, shown: _Shown, position: int) -> Drawing:
        sample, task = shown.sample, self.verdict.task
        entry = self.source.subgraphs[sample.entry]
        names, count = detector_classes(self.source, entry, self.settings)
        if task.class_names and count != task.class_count:
            names = task.class_names
        label = sample.labels if sample.annotation is None else sample.annotation
        inputs, words = [self.source.tensors[id] for id in entry.inputs], self._text(sample)
        given = Given(
            Words([Word(words)]) if words else draw_input(sample, inputs, self.settings),
            None if self.label_names is None else label,
            dict(enumerate(names)) or self.label_names or {},
            self.settings.data_channel_order == "bgr",
            partial(self._others, position),
            sample.tokens,
            self._tokenizer,
        )
        with np.errstate(all="ignore"):
            return task.draw(shown.reference, shown.candidate, given)

    @cached_property
    def _tokenizer(self) -> Tokenizer | None:
        return load_tokenizer(self.settings, self.source)

    def _text(self, sample: Sample) -> str:
        if not self._tokenizer or sample.tokens is None:
            return ""
        return self._tokenizer.decode(sample.tokens.ids[0][sample.tokens.is_token[0]])

    def _outputs(self, position: int) -> tuple[Sequence[Array], Sequence[Array]]:
        ours, theirs = self.expected[position], self.actual[position]
        theirs = [
            b.reshape(a.shape) if a.size == b.size else b for a, b in zip(ours, theirs, strict=True)
        ]
        if not self.verdict.task.ignores_padding:
            return ours, theirs
        sample = self.samples[position]
        return sample.without_padding(ours), sample.without_padding(theirs)

    def _others(self, position: int) -> Iterator[OtherSample]:
        others = [each for each in self.ranking if each.position != position]
        for at in spread_indices(len(others), _MOST_OTHERS):
            other = others[at]
            if not self.verdict.samples[other.position].record.is_broken:
                words = self._text(self.samples[other.position]) if self._tokenizer else ""
                yield OtherSample(words or other.short_name, *self._outputs(other.position))


def _members(shown: _Shown) -> Iterator[_Shown]:
    """Each image of a batch by itself. There are none unless it is a batch of images."""
    sample = shown.sample
    size = len(sample.inputs[0]) if sample.inputs and sample.inputs[0].ndim == 4 else 1
    arrays = sample.inputs, shown.reference, shown.candidate
    if size == 1 or any(each.shape[:1] != (size,) for group in arrays for each in group):
        return
    label = sample.labels if sample.annotation is None else sample.annotation
    labels = label.by_image() if isinstance(label, Boxes) else label
    for at in range(size - sample.padding):
        inputs, ours, theirs = (tuple(each[at : at + 1] for each in group) for group in arrays)
        own = None if labels is None else labels[at]
        yield _Shown(sample._replace(inputs=inputs, annotation=own), ours, theirs)
