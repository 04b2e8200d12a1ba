"""What running the model on its calibration samples has shown so far."""

from collections.abc import Callable
from functools import cached_property

from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.calibrate import Stats
from quantlens.calibrate.measured import Measured
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.calibrate.sensitivity.gather import Objective
from quantlens.calibrate.sensitivity.run import measure_sensitivity
from quantlens.calibrate.stats.file import Calibration
from quantlens.data import Samples
from quantlens.graph import Graph
from quantlens.metrics import Runner
from quantlens.metrics.judge import smooth_tensors
from quantlens.metrics.recognize import Tasks, recognize
from quantlens.recipe import Recipe, Settings
from quantlens.runtime import RuntimeFailure

_GRAPHS_KEPT = 4


class Measurements:
    """What it learns is swapped in whole, so a second thread may read it meanwhile.

    `samples` gives the calibration samples. It is called only once they are needed.
    """

    def __init__(
        self, source: Graph, samples: Callable[[], Samples] | None, saved: Calibration | None = None
    ) -> None:
        self._source, self._get_samples = source, samples
        self.has_samples = samples is not None
        self.measured = Measured(saved) if saved else Measured()
        self._tasks: Tasks | None = None
        self._sensitivities: dict[Graph, Sensitivities] = {}

    @cached_property
    def _all_samples(self) -> Samples:
        return self._get_samples() if self._get_samples else ()

    @property
    def samples(self) -> Samples:
        """Without those that have turned out to give NaN."""
        return self.measured.usable(self._all_samples)

    @property
    def stats(self) -> Stats:
        return self.measured.calibration.stats

    def measure(self, graph: Graph, recipe: Recipe, progress: Progress) -> Measured:
        if self.has_samples:
            measured = self.measured.completed(graph, self._all_samples, recipe.settings, progress)
            if measured.failure is not self.measured.failure and _has_no_other_ranges(
                graph, recipe
            ):
                raise JobError(
                    f"{failure_message(self._source, measured)} mode=dynamic needs no data."
                )
            self.measured = measured
        return self.measured

    def tasks(self, settings: Settings, runner: Runner) -> Tasks:
        """They come from the calibration samples, so that test data has no say in an export."""
        if self._tasks is None:
            self._tasks = recognize(self._source, self.samples, settings, runner)
        return self._tasks

    def objectives(
        self, graph: Graph, settings: Settings, progress: Progress
    ) -> dict[int, Objective]:
        if (tasks := self._tasks) is None:
            with Runner(progress) as runner:
                tasks = self.tasks(settings, runner)
        return {
            entry: Objective(tuple(smooth_tensors(task, self._source, graph, entry)), task)
            for entry, task in tasks.items()
        }

    def knows_sensitivities(self, graph: Graph) -> bool:
        return graph in self._sensitivities

    def sensitivities(self, graph: Graph) -> Sensitivities:
        return self._sensitivities[graph]

    def measure_sensitivities(
        self, graph: Graph, settings: Settings, progress: Progress
    ) -> Sensitivities:
        if graph not in self._sensitivities:
            try:
                objectives = self.objectives(graph, settings, progress)
                found = measure_sensitivity(graph, objectives, self.samples, settings, progress)
            except RuntimeFailure as failure:
                found = Sensitivities(failure=str(failure))
            self._sensitivities = dict(
                [*self._sensitivities.items(), (graph, found)][-_GRAPHS_KEPT:]
            )
        return self._sensitivities[graph]


def failure_message(source: Graph, measured: Measured) -> str:
    name = source.source.path if source.source else "The model"
    return f"{name} does not run on LiteRT, so the data cannot be measured: {measured.failure}."


def _has_no_other_ranges(graph: Graph, recipe: Recipe) -> bool:
    stores_ranges = any(each.stored_range for each in graph.tensors.values() if not each.data)
    return recipe.needs_ranges and not stores_ranges and not recipe.settings.default_range
