"""What each level of each stage costs, and what it loses while the other stages stay in float."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import NamedTuple

from quantlens.metrics import Judge, Runner
from quantlens.metrics.comparison import RUINED, decibels
from quantlens.plan.summary import runs_on_integers
from quantlens.recipe import INTEGER_MODES
from quantlens.runtime import RuntimeFailure
from quantlens.search.budget.frontier import CONVERSION_BYTES, Option
from quantlens.search.budget.recipes import Recipes
from quantlens.search.budget.result import Sensitivity
from quantlens.search.budget.stages import FLOAT, WIDE, Level, Stage
from quantlens.workspace import Snapshot


class _Form(NamedTuple):
    """A stage as it is planned at some level."""

    key: Hashable  # Equal for levels that come to the same.
    bytes: int
    integer_layers: int


class Probes:
    def __init__(self, recipes: Recipes, judge: Judge, runner: Runner) -> None:
        self._recipes, self._judge, self._runner = recipes, judge, runner
        self._form = cache(self._plan)
        self._noises: dict[Hashable, float | None] = {}

        mode = recipes.mode
        self._plain = Level(mode, mode)
        self._finest = Level(WIDE, WIDE) if mode == "int8" else self._plain
        wider = [Level(mode, WIDE), self._finest] if mode == "int8" else []
        self._usual = _at_both_widths([self._plain, *wider])
        others = [Level(mode, FLOAT), Level(self._finest.mode, FLOAT)]
        if mode in INTEGER_MODES:
            others += [Level("dynamic", FLOAT), Level("weight_only", FLOAT)]
        self._fallbacks = [Level(FLOAT, FLOAT), *_at_both_widths(others)]

    def usual(self, stage: Stage) -> list[Option]:
        """The levels that leave no layer float or hybrid that need not be."""
        return self._options(stage, self._usual_levels(stage))

    def smallest(self, stage: Stage) -> list[Option]:
        """The level, of any kind, that takes the fewest bytes; if it is not a usual one."""
        usual = self._usual_levels(stage)
        level = min([*usual, *self._fallbacks], key=lambda each: self._form(stage, each).bytes)
        return [] if level in usual else self._options(stage, [level])

    def fallbacks(self, stage: Stage, surcharge: float) -> list[Option]:
        """A float tail costs `surcharge` more, and a float layer more than all the tails."""
        integer_layers = self._form(stage, self._plain).integer_layers
        priced = []
        for option in self._options(stage, self._fallbacks):
            lost = max(0, integer_layers - self._form(stage, option.level).integer_layers)
            extra = surcharge * (1 + lost * len(self._recipes.stages))
            priced.append(option._replace(price=option.price + extra))
        return priced

    def sensitivity(self, stage: Stage) -> Sensitivity | None:
        noises = {option.level: decibels(option.noise) for option in self.usual(stage)}
        id = next((id for operator in stage.operators for id in operator.outputs), None)
        if id is None or self._plain not in noises:
            return None
        narrow = noises.get(self._plain._replace(weight_bits=4))
        return Sensitivity(id, self._recipes.plain.name_of(id), noises[self._plain], narrow)

    def _usual_levels(self, stage: Stage) -> list[Level]:
        least = self._form(stage, self._plain).integer_layers
        return [level for level in self._usual if self._form(stage, level).integer_layers >= least]

    def _options(self, stage: Stage, levels: Sequence[Level]) -> list[Option]:
        options: dict[Hashable, Option] = {}
        for level in levels:
            if not stage.tail:
                level = level._replace(tail_mode=level.mode)
            if not stage.layers:
                level = Level(level.tail_mode, level.tail_mode)
            form = self._form(stage, level)
            if (noise := self._noise(stage, level)) is not None:
                options.setdefault(form.key, Option(level, form.bytes, noise))
        return list(options.values())

    def _noise(self, stage: Stage, level: Level) -> float | None:
        """The error power that this level alone causes, or None if the runtime refuses it."""
        if level.weight_bits == 8 or level.mode not in INTEGER_MODES:
            return self._measure(stage, level)
        # Rounding the weights adds the same at any level, and shows best beside little else.
        finest = self._finest if self._finest in self._usual_levels(stage) else self._plain
        own = self._measure(stage, level._replace(weight_bits=8))
        narrow, wide = (self._measure(stage, finest._replace(weight_bits=bits)) for bits in (4, 8))
        if own is None or narrow is None or wide is None:
            return None
        return own + max(0.0, narrow - wide)

    def _measure(self, stage: Stage, level: Level) -> float | None:
        key = stage, self._form(stage, level).key
        if key not in self._noises:
            try:
                worst = self._judge.compare(self._runner, self._snapshot(stage, level).result).worst
                self._noises[key] = min(worst.noise or 0.0, RUINED) if worst else RUINED
            except RuntimeFailure:
                self._noises[key] = None
        return self._noises[key]

    def _snapshot(self, stage: Stage, level: Level) -> Snapshot:
        return self._recipes.planned(self._recipes.alone(stage, level))

    def _plan(self, stage: Stage, level: Level) -> _Form:
        snapshot = self._snapshot(stage, level)
        plan = snapshot.plan
        planned = [plan.graph.operators[op.id] for op in stage.operators if op.id in plan.operators]
        key = tuple(
            (plan.operators[each.id].kernel, *(plan.as_read(use).dtype for use in each.uses()))
            for each in planned
        )
        layers = [each for each in stage.layers if each.id in plan.operators]
        size = snapshot.summary.estimated_bytes
        if level.mode in INTEGER_MODES:  # Among integer stages it will need no conversions.
            size -= CONVERSION_BYTES * snapshot.summary.conversions
        return _Form(key, size, sum(runs_on_integers(each, plan) for each in layers))


def _at_both_widths(levels: Sequence[Level]) -> list[Level]:
    return [level._replace(weight_bits=bits) for bits in (8, 4) for level in levels]
