"""Scoring candidates against one source model, on one set of samples."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from quantlens.data import Samples
from quantlens.graph import Array, Graph, TensorId
from quantlens.graph.values import softmax
from quantlens.metrics.comparison import RUINED, Comparison, Top1
from quantlens.metrics.ports import MatchedPorts
from quantlens.metrics.runner import Runner, StoredOutputs
from quantlens.metrics.tally import OutputTally
from quantlens.metrics.top1 import top1_hits
from quantlens.recipe import Settings
from quantlens.runtime import on_first_that_runs
from quantlens.runtime.outputs import Outputs


class Judge:
    """It runs the source once for each kernel set, so a further candidate costs one run.

    With `soften`, the losses of a final softmax come from its logits. The error of probabilities
    is all in the few samples near a boundary, so on a small set it is mostly luck.
    """

    def __init__(
        self, source: Graph, samples: Samples, settings: Settings, soften: bool = False
    ) -> None:
        self.source, self.samples, self._settings = source, samples, settings
        writers = (source.writers.get(id) for id in source.subgraphs[0].outputs)
        self._softmaxes = [each for each in writers if soften and each and each.kind == "SOFTMAX"]
        self._watched = self._with_logits(source)
        self._expected: dict[str, StoredOutputs] = {}

    def kernels(self, runner: Runner) -> str:
        """The first kernel set that runs the source. Raises RuntimeFailure if none does."""
        if not self._expected:
            on_first_that_runs(lambda kernels: self.run_source(runner, kernels))
        return next(iter(self._expected))

    def run_source(self, runner: Runner, kernels: str) -> StoredOutputs:
        if kernels not in self._expected:
            file = runner.written(self._watched)
            outputs = runner.run(file, self._watched, kernels, self.samples, self._settings)
            self._expected[kernels] = StoredOutputs(
                self._counted(runner, outputs, "Running the source")
            )
        return self._expected[kernels]

    def compare(
        self,
        runner: Runner,
        candidate: Graph,
        kernels: str | None = None,
        *,
        source_kernels: str | None = None,
        file: Path | None = None,
        ports: MatchedPorts | None = None,
    ) -> Comparison:
        """Run a candidate, and score it. Raises RuntimeFailure if either model does not run.

        `file` holds the candidate, if it has been written as a .tflite already. `ports` is for one
        whose inputs and outputs are not laid out as the source's.
        """
        kernels = kernels or self.kernels(runner)
        expected = self.run_source(runner, source_kernels or kernels)
        outputs = runner.run(
            file or runner.written(self._with_logits(candidate)),
            candidate if ports else self._watched,
            kernels,
            map(ports.sample, self.samples) if ports else self.samples,
            self._settings,
        )
        return self.score(expected, self._counted(runner, outputs, "Evaluating"), kernels, ports)

    def score(
        self,
        expected: StoredOutputs,
        actual: Iterable[Outputs],
        kernels: str,
        ports: MatchedPorts | None = None,
    ) -> Comparison:
        """Score a candidate's outputs, whichever runtime they came from."""
        tallies: dict[tuple[int, int], OutputTally] = {}
        temperatures, hits = self._temperatures(expected), []
        for index, (sample, ours, theirs) in enumerate(
            zip(self.samples, expected, actual, strict=True)
        ):
            ids, pairs = self._watched.subgraphs[sample.entry].outputs, []
            positions = (
                ports.output_positions(sample.entry)
                if ports
                else {at: at for at in range(len(ours))}
            )
            for at, id in enumerate(ids):
                tally = tallies.setdefault((sample.entry, at), OutputTally(self.source.tensors[id]))
                # Some shapes follow the values, and those outputs cannot be compared.
                if at in positions and ours[at].size == theirs[positions[at]].size > 0:
                    pair = [ours[at], theirs[positions[at]].reshape(ours[at].shape)]
                    if temperature := temperatures.get((sample.entry, at)):
                        pair = [softmax(each / temperature) for each in pair]
                    tally.add(index, *pair)
                    pairs.append(pair)
            hits += top1_hits(sample, pairs)
        softened: set[TensorId] = {each.outputs[0] for each in self._softmaxes}
        shares = (
            each.shares(len(self.samples))
            for each in tallies.values()
            if each.tensor.id not in softened
        )
        losses = np.nan_to_num(sum(shares, np.zeros(len(self.samples))), nan=RUINED, posinf=RUINED)
        outputs = (each.result() for key, each in tallies.items() if key not in temperatures)
        return Comparison(kernels, tuple(outputs), _top1(hits), losses)

    def _with_logits(self, graph: Graph) -> Graph:
        """The graph with the logits of each softened softmax as further outputs."""
        if not self._softmaxes:
            return graph
        logits = (str(graph.operators[each.id].inputs[0]) for each in self._softmaxes)
        main, *others = graph.subgraphs
        return graph.with_subgraphs([replace(main, outputs=(*main.outputs, *logits)), *others])

    def _temperatures(self, expected: StoredOutputs) -> dict[tuple[int, int], float]:
        """For each output of logits, the temperature at which the best class leads by 1."""
        first, temperatures = len(self.source.subgraphs[0].outputs), {}
        for at in range(first, first + len(self._softmaxes)):
            logits = (
                each[at]
                for sample, each in zip(self.samples, expected, strict=True)
                if not sample.entry
            )
            leads = [np.ptp(np.sort(each)[..., -2:], axis=-1).mean() for each in logits]
            temperatures[0, at] = max(float(np.median(leads or 1)), 1.0)
        return temperatures

    def _counted(self, runner: Runner, outputs: Iterable[Outputs], stage: str) -> Iterator[Outputs]:
        for done, each in enumerate(outputs, start=1):
            runner.progress.report(stage, done, len(self.samples))
            yield each


def _top1(hits: list[Array]) -> Top1 | None:
    if not hits:
        return None
    reference, other = np.array(hits).T
    uncertainty = 100 * math.sqrt((reference != other).sum()) / len(hits)
    return Top1(float(reference.mean()), float(other.mean()), uncertainty)
