"""Widening the fewest operators that keep the task, within limits of size and time."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache

from quantlens._util.progress import Progress
from quantlens.recipe import Recipe, Rule
from quantlens.search.budget.rules import RuleWriter
from quantlens.search.task.hybrid import hybrid_ladder
from quantlens.search.task.ladder import MOST_SIZE, Modes, ladder
from quantlens.search.trials import estimated_costs
from quantlens.workspace import Choice, Snapshot, Workspace
from quantlens.workspace.unsupported import unsupported

_TIME_DOUBT = 1.05  # The estimate cannot tell closer times apart.
_ALL_HYBRID = Rule.parse({"tensor": "*", "mode": "dynamic"})


def may_widen(recipe: Recipe) -> bool:
    """Any other mode or width is a type that the user asked for."""
    return recipe.settings.mode == "int8" and recipe.settings.weight_bits == 8


class Widening:
    def __init__(
        self,
        workspace: Workspace,
        choice: Choice,
        start: Recipe,
        progress: Progress,
        from_hybrid: bool = False,
    ) -> None:
        """It starts from the integer plan or, with no need for gradients, from the hybrid one."""
        self._workspace, self._start, self._progress = workspace, start, progress
        self._choice, self._from_hybrid = replace(choice, rules=()), from_hybrid
        self._plain = plain = self._planned(self._choice)
        self._ladders: dict[bool, Sequence[Modes]]
        if from_hybrid:
            self._ladders = {each: hybrid_ladder(plain, each) for each in (True, False)}
        else:
            known = workspace.bound(start.settings).measurements
            found = known.measure_sensitivities(plain.graph, plain.recipe.settings, progress)
            self._ladders = {each: ladder(plain, found, each) for each in (True, False)}
        self._writer = RuleWriter(plain.prepared, keeps_graph=lambda _: True)
        self._excess = cache(self._find_excess)

    def least(self, is_enough: Callable[[Choice], bool], within_limits: bool) -> Choice:
        """The first rung that is enough, or else the last that is allowed."""
        rungs, rung = self._ladders[within_limits], cache(lambda at: self._with(rungs[at]))
        allowed = len(rungs)
        if within_limits:
            allowed = bisect_left(range(allowed), True, key=lambda at: any(self.excesses(rung(at))))
        if not allowed:
            return self._choice

        def enough(at: int) -> bool:
            return not self._is_refused(rung(at)) and is_enough(rung(at))

        first = bisect_left(range(allowed - 1), True, key=enough)
        return next(
            (rung(at) for at in range(first, -1, -1) if not self._is_refused(rung(at))),
            self._choice,
        )

    def narrowest(self) -> Choice | None:
        """The first rung, unless the target refuses it."""
        first = self._with(self._ladders[True][0])
        return None if self._is_refused(first) else first

    def rungs(self) -> Iterator[Choice]:
        """All of them, the narrowest first."""
        return (self._with(each) for each in self._ladders[False])

    def excesses(self, choice: Choice) -> Iterator[str]:
        """A warning for each limit that it passes."""
        size, time = self._excess(choice.rules)
        if size > MOST_SIZE:
            yield (
                f"To keep its task, the export is {size:.2f} times the size of a plain int8 one. "
                "min_agreement=0 gives the best file that is all int8."
            )
        if time > max(1, self._excess(())[1]) * _TIME_DOUBT:
            yield (
                "To keep its task, so much of the model is widened that it may be no faster than "
                "its source. min_agreement=0 gives the best file that is all int8."
            )

    def _find_excess(self, rules: tuple[Rule, ...]) -> tuple[float, float]:
        """Its size as a share of the plain file's, and its time as a share of the source's."""
        planned = self._planned(replace(self._choice, rules=rules))
        size = planned.summary.estimated_bytes / self._plain.summary.estimated_bytes
        return size, estimated_costs(planned).time

    def _is_refused(self, choice: Choice) -> bool:
        planned = self._planned(choice)
        return bool(planned.obstacle) or len(unsupported(planned).all) > len(
            unsupported(self._plain).all
        )

    def _planned(self, choice: Choice) -> Snapshot:
        return self._workspace.snapshot(
            choice.applied_to(self._start), self._progress, refine=False
        )

    def _with(self, modes: Modes) -> Choice:
        if self._from_hybrid:
            others = self._writer.rules({"mode": "dynamic"}, {"mode": modes})
            return replace(self._choice, rules=(_ALL_HYBRID, *others))
        plan = self._plain.plan
        wanted = {
            id: modes.get(id, "int8") for id, each in plan.operators.items() if each.is_integer
        }
        return replace(
            self._choice, rules=tuple(self._writer.rules({"mode": "int8"}, {"mode": wanted}))
        )
