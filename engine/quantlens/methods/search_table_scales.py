"""Choose the scales of a 4-bit embedding table's blocks for the least rounding error."""

import numpy as np

from quantlens.graph import Operator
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
        table = visit.plan.graph.operand(visit.operator, 1).values()[None]
        planned = Grid.of(visit.plan.as_read(visit.operator.use(1)), table.shape)
        grid = search_block_scales(table, planned, np.ones(table.shape[2]))
        stored = grid.stored(nearest(table, grid.scales_of(table.shape), grid.limits))[0]
        reason = TABLE_SCALES_SEARCHED(kept=float(np.mean(grid.scale / planned.scale)))
        fit = LayerFit(grid.encoding, stored, None, (reason,))
        return Refinements(layers={visit.operator.id: fit})


METHOD = SearchTableScales()
