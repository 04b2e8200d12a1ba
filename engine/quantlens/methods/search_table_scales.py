"""Choose the scales of a 4-bit embedding table's blocks for the least rounding error."""

from dataclasses import replace

import numpy as np

from quantlens.graph import Encoding, Operator
from quantlens.methods.base import Method, Needs
from quantlens.methods.layerwise import Visit
from quantlens.methods.weights.blocks import search_block_scales
from quantlens.methods.weights.grid import Grid
from quantlens.methods.weights.problem import nearest
from quantlens.plan import Plan
from quantlens.plan.refinements import LayerFit, Refinements
from quantlens.reasons.accuracy import TABLE_SCALES_SEARCHED
from quantlens.recipe import Selection


class SearchTableScales(Method):
    setting, needs = "search_table_scales", Needs.SAMPLES
    trials = ()  # It is tried together with refit_weights.

    def __init__(self) -> None:
        self.visitor = self

    def applies_to(self, plan: Plan, selection: Selection, operator: Operator) -> bool:
        """A table that is also an output layer's weights is fitted as those."""
        decision = plan.reads.get(operator.use(1)) if operator.kind == "EMBEDDING_LOOKUP" else None
        params = decision and decision.encoding.params
        if not params or not params.block_size or operator.inputs[1] in selection.ranges:
            return False
        if readers := selection.sharing.get(operator.id):
            return all(each.is_lookup for each in readers)
        table = plan.graph.operand(operator, 1)
        return table.is_float and len(plan.graph.uses(table.id)) == 1

    def visit(self, visit: Visit) -> Refinements:
        dtype, planned = visit.plan.as_read(visit.operator.use(1))
        assert planned is not None
        table, scales = visit.plan.graph.operand(visit.operator, 1), planned.scale.copy()
        stored = np.empty(table.shape, np.int8)
        for rows, slab in table.slabs():
            visit.progress.raise_if_cancelled()
            weights = slab[None]
            grid = Grid.of(Encoding(dtype, replace(planned, scale=scales[rows])), weights.shape)
            grid = search_block_scales(weights, grid, np.ones(slab.shape[1]))
            stored[rows] = nearest(weights, grid.scales_of(weights.shape), grid.limits)[0]
            scales[rows] = grid.scale[0]
        reason = TABLE_SCALES_SEARCHED(kept=float(np.mean(scales / planned.scale)))
        fit = LayerFit(Encoding(dtype, replace(planned, scale=scales)), stored, None, (reason,))
        return Refinements(layers={visit.operator.id: fit})


METHOD = SearchTableScales()
