"""The type of each value that a loop, a branch or a variable hands on."""

from quantlens.graph import Operator
from quantlens.ops.control_flow import CARRIERS, Carried, carried_values
from quantlens.plan.draft import Draft
from quantlens.plan.known_ranges import unusable_values
from quantlens.reasons.operators import CARRIED_IN_FLOAT
from quantlens.reasons.ranges import SATURATED
from quantlens.recipe import INTEGER_MODES


def integer_carried(draft: Draft) -> list[tuple[Carried, str]]:
    """The float values that are carried as integers, with their type."""
    chosen = []
    for value in carried_values(draft.graph):
        ends = [*value.writes, *(use.tensor for use in value.reads)]
        modes = {draft.operators[operator.id].mode for operator in value.operators}
        if modes.isdisjoint(INTEGER_MODES) or not all(
            draft.graph.tensors[id].is_float for id in ends
        ):
            continue
        if obstacle := _obstacle(draft, value, ends, modes):
            reason = CARRIED_IN_FLOAT(operator=value.operators[0].label, why=obstacle)
            draft.carried_in_float.update(dict.fromkeys(ends, reason))
        else:
            chosen.append((value, INTEGER_MODES[modes.pop()]))
    return chosen


def _obstacle(draft: Draft, value: Carried, ends: list[str], modes: set[str]) -> str | None:
    graph = draft.graph
    if len(modes) > 1:
        return "the operators that carry it are in different modes"
    if any(entry.index in op.callees for entry in graph.entries for op in value.operators):
        return "the application also calls that subgraph"
    known = {id: draft.ranges[id] for id in ends if id in draft.ranges}
    if not any(id in known for id in value.writes or ends):
        return "it has no range"
    # The range from the other ends would clip whatever this one turns out to give.
    if any(use.tensor not in known and use.tensor not in value.writes for use in value.reads):
        return "it is also set where there is no range, as in a branch that never ran"
    for id, own in known.items():
        if own.reasons[0].cause is SATURATED:
            return "it holds a mask, which saturates only where it is used"
        if what := unusable_values(own, draft.stats, id):
            return f"it holds {what}"
    neighbours: list[Operator] = [reader for id in value.writes for reader in graph.readers(id)]
    neighbours += filter(None, (graph.writers.get(use.tensor) for use in value.reads))
    others = [operator for operator in neighbours if operator not in value.operators]
    if others and not any(
        operator.kind in CARRIERS or draft.operators[operator.id].is_integer for operator in others
    ):
        return "only float operators use it"
    return None
