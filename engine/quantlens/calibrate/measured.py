"""What is known of a model's values so far, from saved statistics and from its samples."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from quantlens._util.progress import Progress
from quantlens.calibrate.not_finite import Screening, screen
from quantlens.calibrate.run import calibrate, measurable
from quantlens.calibrate.stats.file import Calibration
from quantlens.data import Samples
from quantlens.data.subset import Subset
from quantlens.graph import Graph, TensorId
from quantlens.recipe import Settings
from quantlens.runtime import RuntimeFailure


@dataclass(frozen=True)
class Measured:
    """Statistics by tensor id, so that toggling a pass measures only the tensors that it makes."""

    calibration: Calibration = field(default_factory=lambda: Calibration({}, 0))
    failure: RuntimeFailure | None = None
    screening: Screening = Screening()  # noqa: RUF009  Immutable.
    _lacking: WeakKeyDictionary[Graph, Set[TensorId]] = field(
        default_factory=WeakKeyDictionary, init=False
    )

    def lacking(self, graph: Graph) -> Set[TensorId]:
        if graph not in self._lacking:
            known = self.calibration
            self._lacking[graph] = measurable(graph) - known.stats.keys() - known.unreached
        return self._lacking[graph]

    def borrowing(self, bounded_by: Mapping[TensorId, TensorId]) -> "Measured":
        """Give each tensor that lacks statistics those of the tensor whose range covers it."""
        stats, unreached = dict(self.calibration.stats), set(self.calibration.unreached)
        for new, old in bounded_by.items():
            if new not in stats and old in stats:
                stats[new] = replace(stats[old], channels=None)  # Its last axis may be another.
            elif new not in stats and old in unreached:
                unreached.add(new)
        known = replace(self.calibration, stats=stats, unreached=frozenset(unreached))
        return Measured(known, self.failure, self.screening)

    def usable(self, samples: Samples) -> Samples:
        """The samples, without those that give NaN."""
        if not (left_out := self.screening.left_out):
            return samples
        return Subset(samples, (index for index in range(len(samples)) if index not in left_out))

    def completed(
        self, graph: Graph, samples: Samples, settings: Settings, progress: Progress
    ) -> "Measured":
        """Measure the tensors that lack statistics. If the graph fails, they count as unreached."""
        if not (wanted := self.lacking(graph)):
            return self
        failure, screening, known = self.failure, self.screening, self.calibration
        try:
            new = calibrate(graph, wanted, self.usable(samples), settings, progress)
            if screening == Screening():
                screening = screen(graph, new, samples, settings, progress)
                if screening.left_out:
                    screened = Measured(known, failure, screening)
                    return screened.completed(graph, samples, settings, progress)
        except RuntimeFailure as error:
            failure, new = error, {}
        known = replace(
            known,
            stats={**known.stats, **new},
            samples=known.samples or len(self.usable(samples)),
            unreached=known.unreached.union(wanted - new.keys()),
        )
        return Measured(known, failure, screening)
