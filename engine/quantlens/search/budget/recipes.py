"""Recipes that give each stage a level, on top of the user's own."""

from collections.abc import Mapping
from functools import cache, cached_property

from quantlens._util.progress import Progress
from quantlens.graph import Graph, Operator, OperatorId
from quantlens.ops import spec_for
from quantlens.recipe import INTEGER_MODES, Recipe, Rule
from quantlens.search.budget.rules import RuleWriter
from quantlens.search.budget.stages import FLOAT, WIDE, Level, Stage, find_stages
from quantlens.workspace import Snapshot, Workspace

_KEPT_MODES = ("uint8", "dynamic", "weight_only")


def base_mode(start: Recipe) -> str:
    return start.settings.mode if start.settings.mode in _KEPT_MODES else "int8"


def _has_constant_weights(layer: Operator, graph: Graph) -> bool:
    slots = spec_for(layer).weight_slots(layer, graph)
    return all(graph.stored_form(str(layer.inputs[slot])).data for slot in slots)


class Recipes:
    """The rules of `start` come last in each, so they win."""

    def __init__(self, workspace: Workspace, start: Recipe, progress: Progress) -> None:
        self._workspace, self._progress = workspace, progress
        self.mode = base_mode(start)
        self._start = start
        self.plain = self.planned(self.uniform(self.mode, 8))
        self.stages = find_stages(self.plain.plan)
        self._keeps_graph = cache(lambda recipe: self.planned(recipe).graph is self.plain.graph)
        self._writer = RuleWriter(
            self.plain.prepared, lambda rule: self._keeps_graph(self.plain.recipe.with_rule(rule))
        )
        self._kept_float = cache(self._find_kept_float)

    def planned(self, recipe: Recipe) -> Snapshot:
        """The recipe's snapshot, without the slow accuracy methods."""
        return self._workspace.snapshot(recipe, self._progress, refine=False)

    def uniform(self, mode: str, weight_bits: int) -> Recipe:
        return self._start.with_settings({"mode": mode, "weight_bits": weight_bits})

    def of(self, levels: Mapping[Stage, Level]) -> Recipe:
        """A recipe with few rules that gives each stage its level."""
        has_wide = any(level.mode == WIDE for level in levels.values())
        modes = [self.mode, WIDE] if has_wide else [self.mode]
        bases = (self.uniform(mode, bits) for mode in modes for bits in (8, 4))
        recipes = (self._with_rules(base, levels) for base in bases if self._keeps_graph(base))
        return min(recipes, key=lambda recipe: len(recipe.rules))

    def alone(self, stage: Stage, level: Level) -> Recipe:
        """A recipe that quantizes only this stage, whatever the user's rules say."""
        edges = {"input_type": "float32", "output_type": "float32", "strict": False}
        base = self.uniform(FLOAT, 8).with_settings(edges)
        base = base.with_rules(rule for rule in base.rules if not rule.edge_type)
        levels = dict.fromkeys(self.stages, Level(FLOAT, FLOAT)) | {stage: level}
        recipe = self._with_rules(base, levels)
        modes: dict[OperatorId, str | None] = dict.fromkeys(self.plain.selection.mode_rules, FLOAT)
        modes |= {operator.id: None for operator in stage.operators}
        unruling = self._writer.rules({"mode": None}, {"mode": modes})
        return recipe.with_rules([*recipe.rules, *unruling])

    def _with_rules(self, base: Recipe, levels: Mapping[Stage, Level]) -> Recipe:
        settings = base.settings
        modes = {
            id: FLOAT if mode != settings.mode and id in self._kept_float(mode) else mode
            for stage, level in levels.items()
            for id, mode in stage.modes(level)
        }
        bits = {
            layer.id: level.weight_bits
            for stage, level in levels.items()
            for layer in stage.layers
            if level.mode != FLOAT and layer.id in self.narrowable
        }
        rules = self._writer.rules(
            {"mode": settings.mode, "weight_bits": settings.weight_bits},
            {"mode": modes, "weight_bits": bits},
        )
        return base.with_rules([*rules, *base.rules])

    @cached_property
    def narrowable(self) -> set[OperatorId]:
        """The layers that weight_bits=4 changes."""
        graph = self.plain.graph
        return {
            layer.id
            for stage in self.stages
            for layer in stage.layers
            if spec_for(layer).takes_int4 and _has_constant_weights(layer, graph)
        }

    def _find_kept_float(self, mode: str) -> set[OperatorId]:
        """The operators that the planner leaves in float for accuracy, unless a rule names them."""
        if mode not in INTEGER_MODES:
            return set()
        kinds = dict.fromkeys(each.display_kind for each in self.plain.graph.operators.values())
        ruled = [Rule.parse({"op": kind, "mode": mode}) for kind in kinds]
        uniform = self.uniform(mode, 8)
        free = self.planned(uniform).plan.operators
        forced = self.planned(uniform.with_rules([*ruled, *self._start.rules])).plan.operators
        both = free.keys() & forced.keys()
        return {id for id in both if forced[id].is_integer and not free[id].is_integer}
