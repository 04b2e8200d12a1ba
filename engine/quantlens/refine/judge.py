"""Scoring candidate models on samples that they were not fitted to."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantlens.data import Sample
from quantlens.graph import Array, Graph
from quantlens.recipe import Settings
from quantlens.refine.logits import softmax
from quantlens.runtime import Child, Outputs, Scratch, run_samples
from quantlens.runtime.model import XNNPACK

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
        self,
        source: Graph,
        samples: Sequence[Sample],
        settings: Settings,
        scratch: Scratch,
        child: Child,
    ) -> None:
        self._source, self._samples, self._settings = source, samples, settings
        self._scratch, self._child = scratch, child
        outputs = source.subgraphs[0].outputs
        writers = enumerate(source.writers.get(id) for id in outputs)
        softmaxes = {at: writer.id for at, writer in writers if writer and writer.kind == "SOFTMAX"}
        self._softmaxes = list(softmaxes.values())
        self._probabilities = {(0, position) for position in softmaxes}
        self._logits = {(0, len(outputs) + index) for index in range(len(softmaxes))}
        self._expected = self._run(source)

    def _run(self, graph: Graph) -> list[Outputs]:
        """With the logits as further outputs."""
        if logits := [str(graph.operators[id].inputs[0]) for id in self._softmaxes]:
            main, *others = graph.subgraphs
            graph = graph.with_subgraphs([replace(main, outputs=(*main.outputs, *logits)), *others])
        path = self._scratch.runnable(graph)
        return list(
            run_samples(self._child, path, self._source, XNNPACK, self._samples, self._settings)
        )

    def errors(self, candidate: Graph) -> Array:
        """Each sample's squared error, summed over the outputs, each against its mean signal.

        The error of probabilities comes from the few samples near a boundary, so on a small set it
        is mostly luck. A softer softmax stands in for them, to which every sample adds.
        """
        by_output: dict[tuple[int, int], _Pairs] = defaultdict(dict)
        runs = zip(self._samples, self._expected, self._run(candidate), strict=True)
        for index, (sample, wanted, got) in enumerate(runs):
            for position, (exact, actual) in enumerate(zip(wanted, got, strict=True)):
                comparable = exact.dtype.kind == "f" and exact.shape == actual.shape
                if comparable and exact.size and np.isfinite(exact).all():
                    by_output[sample.entry, position][index] = exact, actual

        errors = np.zeros(len(self._samples))
        for output, pairs in by_output.items():
            if output not in self._probabilities:
                errors[list(pairs)] += _relative_errors(
                    _softened(pairs) if output in self._logits else pairs
                )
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
