"""Narrowing measured ranges as `range_method` says."""

from quantlens.graph import Graph
from quantlens.plan.known_ranges import Ranges, known, unusable_values
from quantlens.reasons.accuracy import LEAST_SQUARES, PERCENTILE
from quantlens.reasons.ranges import MEASURED
from quantlens.recipe import INTEGER_MODES, Selection
from quantlens.stats import Stats
from quantlens.stats.range_methods import choose_range


def narrowed_ranges(graph: Graph, selection: Selection, stats: Stats, ranges: Ranges) -> Ranges:
    narrowed = {}
    for id, own in ranges.items():
        owner = next(iter(graph.owners(id)), None)
        if not owner or (settings := selection.settings(owner)).range_method == "minmax":
            continue
        # A state sums its errors over time, so clipping it costs more than its histogram shows.
        is_plain = own.reasons[0].cause is MEASURED and not graph.tensors[id].is_variable
        if is_plain and not unusable_values(own, stats, id):
            dtype = INTEGER_MODES.get(settings.mode, "int8")
            range = choose_range(stats[id], settings.range_method, dtype, settings.percentile)
            cause = PERCENTILE if settings.range_method == "percentile" else LEAST_SQUARES
            seen = {"seen_low": own.range.low, "seen_high": own.range.high}
            if range != own.range:
                narrowed[id] = known(cause, range, (), percentile=settings.percentile, **seen)
    return narrowed
