"""Summing errors sample by sample, so that no output has to be kept."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from quantlens.data import Sample
from quantlens.graph import Array, Graph, Tensor
from quantlens.metrics.comparison import RUINED, Comparison, OutputError
from quantlens.metrics.criteria import Criteria
from quantlens.metrics.own_metric import apply_metric
from quantlens.metrics.recognize import Tasks
from quantlens.metrics.top1 import order_fits, top1_of, top_classes
from quantlens.metrics.verdict import Judged, Verdict
from quantlens.runtime.outputs import Outputs


def energies(expected: Array, actual: Array) -> tuple[float, float]:
    """The summed squares of the signal and of the error, where `expected` is finite."""
    signal, error = _signal_and_error(expected, actual)
    return _energy(signal), _energy(error)


def _signal_and_error(expected: Array, actual: Array) -> tuple[Array, Array]:
    if not (counted := np.isfinite(expected)).all():
        expected, actual = expected[counted], actual[counted]
    return expected.ravel(), np.subtract(actual, expected, dtype=np.float64).ravel()


def _energy(values: Array) -> float:
    return float(np.einsum("i,i->", values, values, dtype=np.float64))


def noise_share(signal: float, error: float) -> float:
    if error == 0:
        return 0.0
    return error / signal if signal and math.isfinite(error) else math.inf


@dataclass
class OutputTally:
    tensor: Tensor
    by_sample: dict[int, tuple[float, float]] = field(default_factory=dict)  # See `energies`.
    largest: float = 0.0
    has_new_nan: bool = False
    equal: int = 0
    compared: int = 0

    def add(self, sample: int, expected: Array, actual: Array) -> None:
        if expected.dtype.kind != "f":  # Indices are no nearer for being close.
            self.equal += int((expected == actual).sum())
            self.compared += expected.size
            return
        signal, error = _signal_and_error(expected, actual)
        self.by_sample[sample] = _energy(signal), _energy(error)
        largest = float(np.abs(error, out=error).max(initial=0.0))
        self.largest = max(self.largest, math.inf if math.isnan(largest) else largest)
        self.has_new_nan |= bool((np.isnan(actual) & ~np.isnan(expected)).any())

    def result(self) -> OutputError:
        id, name = self.tensor.id, self.tensor.name
        if not self.by_sample:
            return OutputError(
                id, name, equal=self.equal / self.compared if self.compared else None
            )
        signals, errors = np.array(list(self.by_sample.values())).T
        noise, uncertainty = noise_share(float(signals.sum()), float(errors.sum())), 0.0
        if 0 < noise < math.inf:
            uncertainty = float(np.linalg.norm(errors - noise * signals) / signals.sum())
        return OutputError(id, name, noise, uncertainty, self.largest, self.has_new_nan)


def _by_token(ours: Outputs, theirs: Outputs) -> list[tuple[Outputs, Outputs]]:
    """Passages differ in length, so for the user's own metric each token is a sample."""

    def token(outputs: Outputs, at: int) -> Outputs:
        return [each[:, at] if each.size else each for each in outputs]

    count = next(each.shape[1] for each in ours if each.size)
    return [(token(ours, at), token(theirs, at)) for at in range(count)]


class Tally:
    """Of all the outputs of all the samples."""

    def __init__(self, source: Graph, tasks: Tasks, criteria: Criteria | None) -> None:
        self._source, self._tasks, self._criteria = source, tasks, criteria
        self._outputs: dict[tuple[int, int], OutputTally] = {}
        self._judged: dict[int, dict[int, Judged]] = defaultdict(dict)
        self._losses: list[float] = []
        self._classes: list[Array] = []  # See `top_classes`.
        self._not_finite: list[str] = []
        self._whole: list[tuple[Outputs, Outputs]] = []  # Only for the user's own metric.

    def add(self, sample: Sample, expected: Outputs, actual: Outputs) -> None:
        index, entry = len(self._losses), sample.output_entry
        ids, task = self._source.subgraphs[entry].outputs, self._tasks.get(entry)
        # Some shapes follow the values, and those outputs can be compared only by the task.
        actual = [
            b.reshape(a.shape) if a.size == b.size else b
            for a, b in zip(expected, actual, strict=True)
        ]
        if task and task.ignores_padding:
            expected, actual = sample.without_padding(expected), sample.without_padding(actual)
        pairs = []
        for at, (id, *pair) in enumerate(zip(ids, expected, actual, strict=False)):
            if sample.passage and not pair[0].size:  # A cache stays with its model.
                continue
            tally = self._outputs.setdefault((entry, at), OutputTally(self._source.tensors[id]))
            if pair[0].size == pair[1].size > 0:
                tally.add(index, *pair)
                pairs.append(pair)
        self._classes += top_classes(sample, pairs)
        self._losses.append(0.0)
        if any(each.dtype.kind == "f" and np.isnan(each).any() for each, _ in pairs):
            self._not_finite.append(sample.name)
        elif task:
            ours, theirs = expected[: len(ids)], actual[: len(ids)]
            self._judged[entry][index] = Judged(
                sample.name, task.compare(ours, theirs, task.label_of(sample))
            )
            if self._criteria and self._criteria.smooth:
                smooth = slice(None) if task.is_differentiable else slice(len(ids), None)
                self._losses[-1] = (
                    min(task.loss(expected[smooth], actual[smooth]), RUINED)
                    if expected[smooth]
                    else 0.0
                )
            if self._criteria and self._criteria.metric and entry == next(iter(self._tasks)):
                self._whole += _by_token(ours, theirs) if sample.passage else [(ours, theirs)]

    def result(self, kernels: str) -> Comparison:
        outputs = tuple(each.result() for each in self._outputs.values())
        are_trusted = not (self._criteria and self._criteria.labels_are_presumed) or order_fits(
            self._classes
        )
        top1 = top1_of(self._classes) if are_trusted else None
        verdicts = list(self._verdicts(are_trusted))
        worst = min(
            verdicts,
            key=lambda each: math.inf if each.agreement is None else each.agreement,
            default=None,
        )
        losses, noise = np.array(self._losses), self._noise_by_sample()
        return Comparison(kernels, outputs, top1, tuple(self._not_finite), worst, losses, noise)

    def _noise_by_sample(self) -> Array:
        noise = np.zeros(len(self._losses))
        for output in self._outputs.values():
            for at, sums in output.by_sample.items():
                noise[at] = max(noise[at], noise_share(*sums))
        return noise

    def _verdicts(self, with_labels: bool) -> Iterator[Verdict]:
        """One for each signature."""
        for entry, judged in self._judged.items() if self._criteria else ():
            assert self._criteria is not None
            if not with_labels:
                judged = {
                    at: Judged(name, record._replace(labelled=None))
                    for at, (name, record) in judged.items()
                }
            metric = self._criteria.metric
            own = (
                apply_metric(metric, *zip(*self._whole, strict=True))
                if metric and self._whole
                else None
            )
            yield Verdict(self._tasks[entry], judged, self._criteria.are_held_out, own)
