"""The steps of planning, in order."""

from quantlens.graph import Graph, OperatorId
from quantlens.plan.carriers import integer_carried
from quantlens.plan.decision import Plan
from quantlens.plan.draft import Draft
from quantlens.plan.edges import integer_edges, plan_conversions, plan_edges
from quantlens.plan.fillers import Fillers
from quantlens.plan.fitting import shift_biases
from quantlens.plan.float_activations import plan_float_activations
from quantlens.plan.groups import Groups
from quantlens.plan.guards import finish_operator, guard_float_poles
from quantlens.plan.kernels import choose_kernels
from quantlens.plan.known_ranges import Ranges, known_ranges
from quantlens.plan.layers import plan_biases, plan_weights
from quantlens.plan.range_method import narrowed_ranges
from quantlens.plan.refinements import Refinements
from quantlens.plan.scales import Scales
from quantlens.plan.states import follow_states
from quantlens.plan.uneven import keep_uneven_in_float, note_uneven_joins
from quantlens.plan.verdicts import verdict
from quantlens.reasons import Reason
from quantlens.recipe import Selection
from quantlens.stats import Stats


def make_plan(
    graph: Graph, selection: Selection, stats: Stats | None, refinements: Refinements | None = None
) -> Plan:
    ranges: Ranges = {}
    refused: dict[OperatorId, Reason] = {}
    if selection.recipe.needs_ranges:
        ranges = known_ranges(graph, selection, stats)
        refused = Fillers(graph, stats or {}, ranges).saturate()
        ranges |= narrowed_ranges(graph, selection, stats or {}, ranges)

    # Some objections show only once the scales are known; each sends an operator back to float.
    while True:
        draft = Draft(graph, selection, stats, ranges, refused, refinements or Refinements())
        choose_kernels(draft)
        keep_uneven_in_float(draft)
        follow_states(draft)
        _plan_integers(draft)
        if not draft.objections:
            break
        refused |= draft.objections

    note_uneven_joins(draft)
    plan_float_activations(draft)
    shift_biases(draft)
    plan_conversions(draft)
    return Plan(
        graph,
        draft.operators,
        {id: verdict(draft, tensor) for id, tensor in graph.tensors.items()},
        draft.reads,
        {id: decision.encoding for id, decision in draft.written.items()},
        frozenset(draft.dropped),
    )


def _plan_integers(draft: Draft) -> None:
    operators = draft.integer_operators()
    groups = Groups(draft, integer_carried(draft))
    edges = list(integer_edges(draft, groups))
    groups.tie_feedback()  # Again, for the forms that only the edges need.
    scales = Scales(draft, groups)
    weight_scales = {op.id: plan_weights(draft, op, dtype) for op, dtype in operators}
    scales.raise_to_floors({id: scale for id, scale in weight_scales.items() if scale})
    scales.record()
    plan_edges(draft, edges, scales)
    for operator, dtype in operators:
        plan_biases(draft, operator, dtype)
        finish_operator(draft, operator, dtype)
    guard_float_poles(draft)
