"""Whole recipes, written as files and run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from quantlens.errors import InputError, JobError, QuantlensError
from quantlens.formats import write_model
from quantlens.recipe import Recipe
from quantlens.report import Snapshot
from quantlens.report.summary import is_layer
from quantlens.runtime import RuntimeFailure
from quantlens.task import Task
from quantlens.temporary import needing_room
from quantlens.tune.result import Point
from quantlens.tune.scorer import Score, Scorer, decibels
from quantlens.tune.stages import LAYER_TYPES, layer_type
from quantlens.workspace import Workspace

# In standard errors. The smallest recipe that passes is often one that the samples flatter.
_MARGIN = 1.5


class Trials:
    def __init__(
        self,
        fitting: Workspace,
        scorer: Scorer,
        folder: Path,
        task: Task,
        on_point: Callable[[Point], None],
    ) -> None:
        self._fitting, self._scorer, self._task, self._on_point = fitting, scorer, task, on_point
        self._file = folder / "trial"
        self._tried: dict[Recipe, Point | None] = {}
        self.refusal: QuantlensError | None = None  # Why the first recipe that failed did.

    @property
    def points(self) -> list[Point]:
        return [point for point in self._tried.values() if point]

    def size(self, snapshot: Snapshot) -> int:
        with needing_room():
            write_model(snapshot.result, self._file, self._task)
        return self._file.stat().st_size

    def run(self, recipe: Recipe) -> Point | None:
        """None if it cannot be exported, or does not run."""
        if recipe not in self._tried:
            self._tried[recipe] = point = self._run(
                self._fitting.snapshot(recipe, self._task), self._scorer
            )
            if point:
                self._on_point(point)
        return self._tried[recipe]

    def confirm(self, point: Point, whole: Workspace, scorer: Scorer) -> None:
        """Run the file that the user will get, fitted to all the data; keep the worse figures."""
        snapshot = whole.snapshot(point.recipe, self._task)
        final = self._run(snapshot, scorer)
        try:
            whole.export(snapshot, self._file, task=self._task)
        except (JobError, InputError) as refusal:
            self.refusal, final = self.refusal or refusal, None
        if final:
            worse = max(point, final, key=lambda each: each.drop or 0)
            final = replace(
                point,
                bytes=final.bytes,
                layers=final.layers,
                sqnr=min(point.sqnr, final.sqnr),
                top1=worse.top1,
                drop=worse.drop,
            )
        self._tried[point.recipe] = final

    def _run(self, snapshot: Snapshot, scorer: Scorer) -> Point | None:
        refusal = snapshot.obstacle
        if not refusal:
            try:
                return _point(snapshot, self.size(snapshot), scorer.score(snapshot.result))
            except RuntimeFailure as failure:
                refusal = JobError(f"The quantized model does not run on LiteRT: {failure}.")
        self.refusal = self.refusal or refusal
        return None


def _point(snapshot: Snapshot, size: int, score: Score) -> Point:
    layers = [each for each in snapshot.graph.operators.values() if is_layer(each, snapshot.graph)]
    types = Counter(layer_type(layer, snapshot.plan) for layer in layers)
    return Point(
        snapshot.recipe,
        size,
        {type: types[type] for type in LAYER_TYPES if type in types},
        decibels(score.noise),
        score.top1,
        score.drop,
        cautious_sqnr=decibels(score.noise + _MARGIN * score.noise_error),
        # A gain is luck, and buys no margin.
        cautious_drop=None if score.drop is None else max(score.drop, 0) + score.drop_error,
    )
