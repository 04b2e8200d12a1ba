"""Scoring candidate models on samples that they were not fitted to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from quantlens.data import Sample
from quantlens.export.error import ErrorSum
from quantlens.graph import Array, Graph, OperatorId
from quantlens.recipe import Settings
from quantlens.refine.logits import softmax
from quantlens.runtime import Child, Outputs, Scratch, run_samples
from quantlens.runtime.model import XNNPACK

_EXACT_DB = 150.0


class Score(NamedTuple):
    """In dB, averaged over the outputs."""

    outputs: float
    # The error of probabilities comes from the few samples near a boundary, so on a small set it
    # is mostly luck. This takes a softer softmax in their place, to which every sample contributes.
    steady: float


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
        main = source.subgraphs[0]
        writers = enumerate(source.writers.get(id) for id in main.outputs)
        self._softmaxes: dict[int, OperatorId] = {
            position: writer.id
            for position, writer in writers
            if writer and writer.kind == "SOFTMAX"
        }
        self._expected = self._run(source)
        self._first_logits = len(main.outputs)

    def _run(self, graph: Graph) -> list[Outputs]:
        main, *others = graph.subgraphs
        logits = (str(graph.operators[id].inputs[0]) for id in self._softmaxes.values())
        if self._softmaxes:
            graph = graph.with_subgraphs([replace(main, outputs=(*main.outputs, *logits)), *others])
        path = self._scratch.runnable(graph)
        return list(
            run_samples(self._child, path, self._source, XNNPACK, self._samples, self._settings)
        )

    def score(self, candidate: Graph) -> Score:
        pairs = defaultdict(list)
        for sample, wanted, got in zip(
            self._samples, self._expected, self._run(candidate), strict=True
        ):
            for position, (exact, actual) in enumerate(zip(wanted, got, strict=True)):
                if exact.dtype.kind == "f" and exact.shape == actual.shape and exact.size:
                    pairs[sample.entry, position].append((exact, actual))
        logits = {(0, self._first_logits + index) for index in range(len(self._softmaxes))}
        sqnr = {
            key: _sqnr(_softened(each) if key in logits else each) for key, each in pairs.items()
        }

        def mean(left_out: set[tuple[int, int]]) -> float:
            kept = [db for key, db in sqnr.items() if key not in left_out]
            return float(np.mean(np.clip(kept or [0.0], -_EXACT_DB, _EXACT_DB)))

        return Score(mean(logits), mean({(0, position) for position in self._softmaxes}))


def _sqnr(pairs: Sequence[tuple[Array, Array]]) -> float:
    total = ErrorSum()
    for exact, actual in pairs:
        total.add(exact, actual)
    return total.sqnr


def _softened(pairs: Sequence[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """At a temperature where the best class typically leads the next by 1."""
    leads = [np.ptp(np.sort(exact)[..., -2:], axis=-1).mean() for exact, _ in pairs]
    temperature = max(float(np.median(leads)), 1.0)
    return [
        (softmax(exact / temperature), softmax(actual / temperature)) for exact, actual in pairs
    ]
