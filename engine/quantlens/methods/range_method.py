"""Narrow each measured range to a percentile, or to the least squared error."""

from collections.abc import Mapping

from quantlens.calibrate.range_methods import choose_range
from quantlens.graph import TensorId
from quantlens.methods.base import Method, Trial
from quantlens.plan.draft import Draft, TensorRange
from quantlens.plan.known_ranges import is_plainly_measured, tensor_range
from quantlens.reasons.accuracy import LEAST_SQUARES, PERCENTILE
from quantlens.recipe import INTEGER_MODES


class RangeMethod(Method):
    setting, off = "range_method", "minmax"
    trials = (Trial({"range_method": "mse", "task_ranges": False}, only_for_best=True),)

    def choose_ranges(self, draft: Draft) -> Mapping[TensorId, TensorRange]:
        graph, selection, stats = draft.graph, draft.selection, draft.stats or {}
        narrowed: dict[TensorId, TensorRange] = {}
        if selection.recipe.values_of(self.setting) == {self.off}:
            return narrowed
        for id, own in draft.ranges.items():
            owner = next(iter(graph.owners(id)), None)
            if not owner or (settings := selection.settings(owner)).range_method == self.off:
                continue
            if is_plainly_measured(graph.tensors[id], own, stats):
                dtype = INTEGER_MODES.get(settings.mode, "int8")
                range = choose_range(stats[id], settings.range_method, dtype, settings.percentile)
                cause = PERCENTILE if settings.range_method == "percentile" else LEAST_SQUARES
                seen = {"seen_low": own.range.low, "seen_high": own.range.high}
                if range != own.range:
                    narrowed[id] = tensor_range(
                        cause, range, (), percentile=settings.percentile, **seen
                    )
        return narrowed


METHOD = RangeMethod()
