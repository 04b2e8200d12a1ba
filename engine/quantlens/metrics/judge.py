"""Scoring candidates against one source model, on one set of samples."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from quantlens.data import Samples, Subset
from quantlens.graph import Graph, TensorId
from quantlens.metrics.comparison import Comparison
from quantlens.metrics.criteria import Criteria
from quantlens.metrics.gallery import Gallery
from quantlens.metrics.ports import MatchedPorts
from quantlens.metrics.runner import Runner, StoredOutputs
from quantlens.metrics.tally import Tally
from quantlens.metrics.tasks import Task
from quantlens.recipe import Settings
from quantlens.runtime import on_first_that_runs
from quantlens.runtime.outputs import Outputs


class Judge:
    """It runs the source once for each kernel set, so a further candidate costs one run."""

    def __init__(
        self, source: Graph, samples: Samples, settings: Settings, criteria: Criteria | None = None
    ) -> None:
        self.source, self.samples, self.criteria = source, samples, criteria
        self._settings = settings
        self._expected: dict[str, StoredOutputs] = {}

    def kernels(self, runner: Runner) -> str:
        """The first kernel set that runs the source. Raises RuntimeFailure if none does."""
        if not self._expected:
            on_first_that_runs(lambda kernels: self.run_source(runner, kernels))
        return next(iter(self._expected))

    def compare(
        self,
        runner: Runner,
        candidate: Graph,
        kernels: str | None = None,
        *,
        source_kernels: str | None = None,
        file: Path | None = None,
        ports: MatchedPorts | None = None,
        with_gallery: bool = False,
    ) -> Comparison:
        """Run a candidate, and score it. Raises RuntimeFailure if either model does not run.

        `file` holds the candidate, if it has been written as a .tflite already. `ports` is for one
        whose inputs and outputs are not laid out as the source's. `with_gallery` keeps the
        outputs of a candidate that needs no `ports`, so that they can be drawn.
        """
        kernels = kernels or self.kernels(runner)
        expected = self.run_source(runner, source_kernels or kernels)
        outputs = runner.run(
            file or runner.written(self._watching(runner, candidate)),
            candidate if ports else self._watching(runner, self.source),
            kernels,
            map(ports.sample, self.samples) if ports else self.samples,
            self._settings,
        )
        counted = self._counted(runner, outputs, "Evaluating")
        kept = StoredOutputs(counted) if with_gallery else None
        found = self.score(runner, kept or counted, kernels, source_kernels or kernels, ports)
        if not (kept and found.verdict):
            return found
        assert self.criteria is not None
        are_belied = self.criteria.labels_are_presumed and not found.top1
        gallery = Gallery(
            self.source,
            self._settings,
            self.samples,
            found.verdict,
            expected,
            kept,
            found.noise_by_sample,
            None if are_belied else self.criteria.class_names,
        )
        return replace(found, gallery=gallery)

    def score(
        self,
        runner: Runner,
        actual: Iterable[Outputs] | None,
        kernels: str,
        source_kernels: str,
        ports: MatchedPorts | None = None,
    ) -> Comparison:
        """Score a candidate's outputs, from any runtime; with None, the source's own."""
        expected, criteria = self.run_source(runner, source_kernels), self.criteria
        tasks = criteria.tasks(runner) if criteria else {}
        tally = Tally(self.source, tasks, criteria)
        for sample, ours, theirs in zip(
            self.samples, expected, expected if actual is None else actual, strict=True
        ):
            runner.progress.raise_if_cancelled()
            if ports:
                theirs = ports.in_order(sample.output_entry, ours, theirs)
            tally.add(sample, ours, theirs)
        return tally.result(kernels)

    def run_source(self, runner: Runner, kernels: str) -> StoredOutputs:
        if kernels not in self._expected:
            places, outputs = list[int](), list[Iterable[Outputs]]()
            for source, indices in self._parts(self._watching(runner, self.source)):
                places += indices
                outputs.append(self._source_outputs(runner, source, kernels, indices))
            counted = self._counted(runner, chain.from_iterable(outputs), "Running the source")
            self._expected[kernels] = StoredOutputs(counted, places)
        return self._expected[kernels]

    def _parts(self, source: Graph) -> list[tuple[Graph, Sequence[int]]]:
        """A decoder with several prefills is run with one at a time, which saves their memory."""
        if len(source.entries) <= 2 or not all(each.passage for each in self.samples):
            return [(source, range(len(self.samples)))]
        groups = defaultdict(list)
        for index, sample in enumerate(self.samples):
            groups[sample.entry, sample.output_entry].append(index)
        return [(source.with_entries(entries), indices) for entries, indices in groups.items()]

    def _source_outputs(
        self, runner: Runner, source: Graph, kernels: str, indices: Sequence[int]
    ) -> Iterator[Outputs]:
        samples = Subset(self.samples, indices)
        yield from runner.run(runner.written(source), source, kernels, samples, self._settings)

    def _watching(self, runner: Runner, graph: Graph) -> Graph:
        """The graph with the tensors of the smooth reading as further outputs, if they are none."""
        task = self.criteria.tasks(runner).get(0) if self.criteria else None
        if not (task and self.criteria and self.criteria.smooth) or task.is_differentiable:
            return graph
        main, *others = graph.subgraphs
        added = smooth_tensors(task, self.source, graph)
        return graph.with_subgraphs([replace(main, outputs=(*main.outputs, *added)), *others])

    def _counted(self, runner: Runner, outputs: Iterable[Outputs], stage: str) -> Iterator[Outputs]:
        for done, each in enumerate(outputs, start=1):
            runner.progress.report(stage, done, len(self.samples))
            yield each


def smooth_tensors(task: Task, source: Graph, graph: Graph, entry: int = 0) -> Sequence[TensorId]:
    """The tensors of a task's smooth reading, in a graph that was made from the source."""
    if task.is_differentiable:
        return graph.subgraphs[entry].outputs
    # A pass may have replaced one, and then its reader still has it in the same slot.
    found = []
    for id in task.smooth_tensors:
        uses = (use for use in source.uses(id) if use.reader in graph.operators)
        heirs = (graph.operators[use.reader].input(use.slot) for use in uses)
        found.append(id if id in graph.tensors else next(filter(None, heirs), ""))
    return found if all(found) else ()
