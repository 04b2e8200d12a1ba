"""Scoring candidate models on samples that they were not fitted to."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantlens.data import Sample
from quantlens.graph import Array, Graph, TensorId
from quantlens.refine.logits import softmax
from quantlens.runtime.beside import Runner

_NO_ERROR = 1e-15
_DB_PER_UNIT = 10 / math.log(10)

_Pairs = dict[int, tuple[Array, Array]]  # The exact and the actual value, by sample.


class Gain(NamedTuple):
    decibels: float
    doubt: float  # One standard error.

    @classmethod
    def between(cls, before: Array, after: Array) -> "Gain":
        before, after = before + _NO_ERROR, after + _NO_ERROR
        spread = np.std(before / before.mean() - after / after.mean())
        gain = _DB_PER_UNIT * float(np.log(before.sum() / after.sum()))
        return cls(gain, _DB_PER_UNIT * float(spread) / math.sqrt(before.size))


class Judge:
    def __init__(
        self, runner: Runner, source: Graph, samples: Sequence[Sample], kernels: str
    ) -> None:
        writers = (source.writers.get(id) for id in source.subgraphs[0].outputs)
        self._softmaxes = [each for each in writers if each and each.kind == "SOFTMAX"]
        outputs = {id for entry in source.entries for id in entry.outputs}
        self._plain = outputs - {each.outputs[0] for each in self._softmaxes}
        self._logits = {each.inputs[0] for each in self._softmaxes}
        self._runner = runner
        self._baseline = runner.baseline(self._with_logits(source), samples, kernels)

    def _with_logits(self, graph: Graph) -> Graph:
        """As further outputs."""
        if not self._softmaxes:
            return graph
        logits = (str(graph.operators[each.id].inputs[0]) for each in self._softmaxes)
        main, *others = graph.subgraphs
        return graph.with_subgraphs([replace(main, outputs=(*main.outputs, *logits)), *others])

    def errors(self, candidate: Graph) -> Array:
        """Each sample's squared error, summed over the outputs, each against its mean signal.

        The error of probabilities comes from the few samples near a boundary, so on a small set it
        is mostly luck. A softer softmax stands in for them, to which every sample adds.
        """
        by_output: dict[TensorId, _Pairs] = defaultdict(dict)
        runs = self._runner.beside(self._baseline, self._with_logits(candidate))
        for index, (_, pairs) in enumerate(runs):
            for pair in pairs:
                if pair.is_real and np.isfinite(pair.expected).all():
                    by_output[pair.id][index] = pair.expected, pair.actual

        errors = np.zeros(len(self._baseline.samples))
        for id, values in by_output.items():
            if id in self._plain:
                errors[list(values)] += _relative_errors(values)
            if id in self._logits:
                errors[list(values)] += _relative_errors(_softened(values))
        return errors


def _relative_errors(pairs: _Pairs) -> Array:
    signal = np.mean([np.square(exact, dtype=np.float64).sum() for exact, _ in pairs.values()])
    errors = [np.square(actual - exact, dtype=np.float64).sum() for exact, actual in pairs.values()]
    return np.asarray(np.nan_to_num(np.array(errors) / (signal or 1), nan=1e6, posinf=1e6))


def _softened(pairs: _Pairs) -> _Pairs:
    """At a temperature where the best class typically leads the next by 1."""
    leads = [np.ptp(np.sort(exact)[..., -2:], axis=-1).mean() for exact, _ in pairs.values()]
    temperature = max(float(np.median(leads)), 1.0)
    return {
        index: (softmax(exact / temperature), softmax(actual / temperature))
        for index, (exact, actual) in pairs.items()
    }
