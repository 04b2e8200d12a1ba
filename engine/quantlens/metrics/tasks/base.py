"""What every task gives: agreement, a score against labels, and a smooth reading."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from quantlens._util import text
from quantlens.data import Sample
from quantlens.data.annotations import Boxes
from quantlens.graph import Array, TensorId
from quantlens.metrics.drawing import Drawing, Given, Word, Words
from quantlens.metrics.drawing.signals import draw_values
from quantlens.metrics.tasks.evidence import Evidence, Output

Label = int | Array | Boxes  # A class index, a one-hot row or a mask, or boxes.
Outputs = Sequence[Array]

_JACKKNIFE_BLOCKS = 32
# What an output that the task does not read counts in the smooth reading. With nothing, the
# methods that follow the gradients would be free to ruin it.
_UNREAD_WEIGHT = 0.1
# Such an output lowers the agreement only once it is badly off: to 95 at 15 dB.
_UNREAD_HALFWAY = 0.6
_UNREAD_FLOOR = 0.01


class Unreadable(Exception):
    """The outputs cannot be read as this task. The message is a clause that says why."""


class Record(NamedTuple):
    """What is kept of one sample. The tallies are the task's own."""

    tally: Any
    unread: Array  # The squared error and the power of each output that the task does not read.
    is_broken: bool  # The candidate gave NaN, infinity or another shape.
    labelled: tuple[Any, Any] | None  # The reference's and the candidate's tally against a label.


class Agreement(NamedTuple):
    value: float | None  # From 0 to 100, or None if every sample is empty.
    uncertainty: float  # One standard error.
    empty: int  # How many samples prove nothing, since the float model finds nothing in them.
    by_sample: Array  # NaN for the empty.


class Score(NamedTuple):
    """The field's own score against labels: in percent, or a perplexity."""

    name: str
    reference: float
    other: float


class Task(ABC):
    """One way to read a model's outputs.

    A subclass is made from `Evidence`, and raises `Unreadable` if the outputs do not fit it. It
    keeps no graph and no examples, so that it can be sent to another process.
    """

    name: ClassVar[str]
    score_name: ClassVar[str] = ""
    counts_whole_samples: bool = False  # Whether each sample either agrees or does not.
    lists_vary: bool = False  # Whether two sound results may differ in shape.
    ignores_padding: ClassVar[bool] = False  # If so, the rows of padding tokens come as zeros.
    kept_from: ClassVar[float] = 95.0  # The agreement from which an export keeps the task.
    lost_below: ClassVar[float] = 85.0  # Between the two, it loses some of it.
    # The search gives up this much of `kept_from` rather than pass its limits of size and time.
    slack = 3.0
    spread = 0.0  # How far the agreement varies between sets of samples, beyond the usual margin.

    measure: str  # A few words for what agreement means.
    reading: str  # A sentence on how the outputs are read.
    clue: str | None = None  # A clause on what points to this task, if anything does.
    class_names: tuple[str, ...] = ()
    class_count: int | None = None

    def __init__(self, evidence: Evidence, outputs: Sequence[Output]) -> None:
        """`outputs` are those that the task reads."""
        self.positions = tuple(output.position for output in outputs)
        self.is_differentiable = True
        self.smooth_tensors: tuple[TensorId, ...] = evidence.subgraph.outputs
        reals = [each for each in evidence.outputs if each.is_real]
        unread = [each for each in reals if each.position not in self.positions]
        self._unread = [each.position for each in unread]
        self._unread_weights = {each.position: _weight(each) for each in unread}

    @property
    def is_sure(self) -> bool:
        return self.clue is not None

    @property
    def why(self) -> str:
        """Why this task, and how its outputs are read."""
        if self.clue:
            start = f"The task is {self.name}, because {self.clue}."
        else:
            start = f"The task is not certain, so the model is judged as {self.name}."
        if not self._unread:
            return f"{start} {self.reading}"
        noun = "Output" if len(self._unread) == 1 else "Outputs"
        unread = text.listing(map(str, self._unread))
        return f"{start} {self.reading} {noun} {unread} must only stay roughly the same."

    @abstractmethod
    def read(self, outputs: Outputs) -> Sequence[Any]:
        """What an application reads, with one value for each member of the batch."""

    def draw(self, reference: Outputs, candidate: Outputs, given: Given) -> Drawing:
        """What to show of one sample. By default, the values of the output that is furthest off."""
        numbers = [at for at in self.positions if reference[at].dtype.kind in "biuf"]
        comparable = [at for at in numbers if reference[at].size == candidate[at].size > 0]
        if not comparable:
            ours, theirs = (
                Words([Word(" ".join(str(each[at]) for at in self.positions))])
                for each in (reference, candidate)
            )
            return Drawing("The outputs are shown as they are.", ours, theirs)

        def noise(at: int) -> float:
            error, power = _powers(np.asarray(reference[at], float), candidate[at])
            return error / power if power else 0.0

        worst = max(comparable, key=noise)
        drawing = draw_values(reference[worst], candidate[worst], given)
        if len(self.positions) == 1:
            return drawing
        return replace(drawing, summary=f"Output {worst} is furthest off. {drawing.summary}")

    def compare(self, reference: Outputs, candidate: Outputs, label: Label | None = None) -> Record:
        judged = *self.positions, *self._unread
        is_broken = any(self._is_broken(reference[at], candidate[at]) for at in judged)
        if is_broken:
            candidate = reference  # Only to learn whether the sample is empty.
        with np.errstate(all="ignore"):
            labelled = None
            if label is not None and (first := self.tally_label(reference, label)) is not None:
                labelled = first, self.tally_label(candidate, label)
            unread = np.array([_powers(reference[at], candidate[at]) for at in self._unread])
            return Record(self.tally(reference, candidate), unread, is_broken, labelled)

    def agreement(self, records: Sequence[Record]) -> Agreement:
        own = [self._value([record]) for record in records]
        by_sample = np.array([np.nan if value is None else value for value in own])
        value = self._value(records)
        uncertainty = 0.0 if value is None else self._standard_error(records, value)
        return Agreement(value, uncertainty, own.count(None), by_sample)

    def score(self, records: Sequence[Record]) -> Score | None:
        """None without labels of this task's kind."""
        labelled = [(each.labelled, each.is_broken) for each in records if each.labelled]
        reference = self.pool_labels([pair[0] for pair, _ in labelled]) if labelled else None
        if reference is None:
            return None
        sound = [pair[1] for pair, is_broken in labelled if not is_broken]
        other = (self.pool_labels(sound) or 0.0) if sound else 0.0
        return Score(self.score_name, 100 * reference, 100 * other * len(sound) / len(labelled))

    def label_of(self, sample: Sample) -> Label | None:
        if sample.annotation is not None:
            return sample.annotation
        is_number = sample.labels is not None and sample.labels.dtype.kind in "biuf"
        return sample.labels if is_number else None

    def kl_divergence(self, records: Sequence[Record]) -> float | None:
        """From the float model, in nats, for a task that measures it."""
        return None

    def remarks(self, records: Sequence[Record]) -> list[str]:
        """The sentences that follow the agreement in a verdict."""
        if not (score := self.score(records)):
            return []
        return [
            f"Against the labels, {score.name} goes "
            f"from {score.reference:.1f} to {score.other:.1f}."
        ]

    def loss(self, reference: Outputs, candidate: Outputs) -> float:
        """The squared distance of two smooth readings. Both lists follow `smooth_tensors`."""
        if any(np.shape(a) != np.shape(b) for a, b in zip(reference, candidate, strict=True)):
            return math.inf
        with np.errstate(all="ignore"):
            differences = [*self.smooth_difference(reference, candidate)]
            for at, weight in self._unread_weights.items():
                differences.append(weight * difference(reference[at], candidate[at]))
            total = sum(float(np.square(each).sum(dtype=np.float64)) for each in differences)
        return math.inf if math.isnan(total) else total

    def seed(self, reference: Outputs, random: np.random.Generator) -> list[Array | None]:
        """The gradient of the smooth reading dotted with a Gaussian vector, by smooth tensor."""
        with np.errstate(all="ignore"):
            seeds = dict(self.smooth_gradient(reference, random))
        for at, weight in self._unread_weights.items():
            seeds[at] = weight * gaussian(random, reference[at])
        return [
            np.nan_to_num(seeds[at], posinf=0, neginf=0).astype(np.float32).reshape(np.shape(each))
            if at in seeds
            else None
            for at, each in enumerate(reference)
        ]

    @abstractmethod
    def tally(self, reference: Outputs, candidate: Outputs) -> Any:
        """The few numbers of one sample that `pool` needs."""

    def pool(self, tallies: Sequence[Any]) -> float | None:
        """The agreement from 0 to 1, or None if the float model found nothing.

        By default a tally is (earned, possible, how much the float model found).
        """
        earned, possible, found = np.sum(tallies, axis=0)
        return float(earned / possible) if found else None

    def tally_label(self, outputs: Outputs, label: Label) -> Any:
        """What `pool_labels` needs of one sample, or None if the label is of another kind."""
        return None

    def pool_labels(self, tallies: Sequence[Any]) -> float | None:
        """The score from 0 to 1. By default a tally is (right, all)."""
        right, total = np.sum(tallies, axis=0)
        return float(right / total) if total else None

    @abstractmethod
    def smooth_difference(self, reference: Outputs, candidate: Outputs) -> Sequence[Array]:
        """The candidate's smooth reading less the reference's, in parts."""

    @abstractmethod
    def smooth_gradient(
        self, reference: Outputs, random: np.random.Generator
    ) -> Mapping[int, Array]:
        """`seed` for the tensors that the task reads, by their position in `smooth_tensors`."""

    def smooth_before(self, *tensors: TensorId | None) -> None:
        """Take the smooth reading from the inputs of an operator that has no gradient."""
        self.is_differentiable = False
        self.smooth_tensors = tuple(filter(None, tensors))
        self._unread_weights = {}

    def _is_broken(self, reference: Array, candidate: Array) -> bool:
        is_same_shape = np.shape(reference) == np.shape(candidate)
        if not is_same_shape and not self.lists_vary:
            return True
        if candidate.dtype.kind != "f" or (finite := np.isfinite(candidate)).all():
            return False
        return not is_same_shape or bool((np.isfinite(reference) & ~finite).any())

    def _value(self, records: Sequence[Record]) -> float | None:
        sound = [record for record in records if not record.is_broken]
        pooled = self.pool([record.tally for record in sound]) if sound else None
        broken = len(records) - len(sound)
        if pooled is None:
            return 0.0 if broken else None
        for error, power in np.sum([record.unread for record in sound], axis=0):
            pooled = min(pooled, closeness(error, power, _UNREAD_HALFWAY) if power else 1.0)
        if broken:
            proving = sum(self.pool([record.tally]) is not None for record in sound)
            pooled *= proving / (proving + broken)
        return 100 * pooled

    def _standard_error(self, records: Sequence[Record], value: float) -> float:
        """A jackknife over runs of neighbours, since the frames of a stream are not independent."""
        blocks = min(len(records), _JACKKNIFE_BLOCKS)
        ends = [len(records) * block // blocks for block in range(blocks + 1)]
        rests = ([*records[: ends[at]], *records[ends[at + 1] :]] for at in range(blocks))
        values = [each for rest in rests if (each := self._value(rest)) is not None]
        if len(values) < blocks:  # All the evidence is in one block, so it shows no spread.
            return min(100 - value, 50.0)
        return float(np.std(values) * math.sqrt(blocks - 1))


def _weight(unread: Output) -> float:
    power = np.mean(unread.values**2) if unread.values.size else 1.0
    size = max(math.prod(unread.shape), 1)
    return math.sqrt(_UNREAD_WEIGHT / (max(power, _UNREAD_FLOOR**2) * size))


def _powers(reference: Array, candidate: Array) -> tuple[float, float]:
    """The squared error, and what it is measured against. Values near 0 may round to it."""
    if np.shape(reference) != np.shape(candidate):
        return 0.0, 0.0
    values = np.asarray(reference)[np.isfinite(reference)]
    power = max(float(np.square(values).sum()), _UNREAD_FLOOR**2 * values.size)
    return float(np.square(difference(reference, candidate)).sum()), power


def gaussian(random: np.random.Generator, like: Array) -> Array:
    return np.asarray(random.standard_normal(np.shape(like), np.float32))


def difference(reference: Array, candidate: Array) -> Array:
    """The error, which is 0 wherever the float model itself gives no finite value."""
    error = np.subtract(candidate, reference, dtype=np.float32)
    return np.where(np.isfinite(reference), error, np.float32(0))


def closeness(error: float, signal: float, halfway: float) -> float:
    """From 1 for no error towards 0. It is a half where error / signal, in power, is `halfway`."""
    return 1.0 if error == 0 else float(signal * halfway / (signal * halfway + error))
