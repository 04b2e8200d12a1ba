"""Islands: connected integer operators with float on every side. A small one is not worth it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from quantlens._util import text
from quantlens.graph import Operator, OperatorId, Tensor, TensorId
from quantlens.ops import HYBRID, spec_for
from quantlens.plan.decision import FLOAT_KERNEL, UNCHANGED
from quantlens.plan.draft import Draft
from quantlens.plan.precision.keep_float import (
    can_keep_float,
    is_float_output,
    is_integer_input,
)
from quantlens.plan.speed.gains import float_activations, may_use_float, time_of
from quantlens.reasons import Reason
from quantlens.reasons.speed import SMALL_ISLAND
from quantlens.targets import speed

_LARGE_CONSTANT = 1024  # Elements. Quantizing it saves bytes, whatever that does to the time.


class SmallIslands(NamedTuple):
    objections: dict[OperatorId, Reason]  # To their operators, unless a hand range is on one.
    tensors: set[TensorId]


def small_islands(draft: Draft) -> SmallIslands:
    found = SmallIslands({}, set())
    for island in _light_islands(draft) if draft.ranges and may_use_float(draft) else ():
        tensors = {each.id: each for op in island for each in float_activations(draft, op)}
        shore = _shore(draft, island, tensors.values())
        if not shore or _saving(draft, island, shore) >= 0:
            continue
        found.tensors.update(tensors)
        if tensors.keys().isdisjoint(draft.selection.ranges):
            size = text.count(len(island), "operator")
            for each in island:
                found.objections[each.id] = SMALL_ISLAND(operator=each.label, operators=size)
    return found


def _light_islands(draft: Draft) -> Iterator[list[Operator]]:
    """Each is walked from a float operator beside it, and given up at its first heavy operator."""
    in_float = (id for id, each in draft.operators.items() if each.kernel in (FLOAT_KERNEL, HYBRID))
    walked: set[Operator] = set()
    for start in (each for id in in_float for each in _beside(draft, draft.graph.operators[id])):
        island, met = [start], {start}
        for operator in island:  # Nearest first.
            if operator in walked or not _is_light(draft, operator):
                break
            walked.add(operator)
            beside = [each for each in _beside(draft, operator) if each not in met]
            met.update(beside)
            island += beside
        else:
            yield sorted(island, key=lambda operator: operator.id)


def _beside(draft: Draft, operator: Operator) -> list[Operator]:
    """The integer operators that have one of this operator's float activations."""
    tensors = draft.graph.tensors
    operands = filter(None, (*operator.inputs, *operator.outputs))
    around = draft.graph.around(
        *(id for id in operands if tensors[id].is_float and not tensors[id].data)
    )
    return [each for each in around if draft.operators[each.id].is_integer]


def _is_light(draft: Draft, operator: Operator) -> bool:
    """Whether integers would gain nothing but time for it, and no rule asks for them."""
    operands = [draft.graph.tensors[use.tensor] for use in operator.uses()]
    return (
        can_keep_float(draft, operator)
        and not spec_for(operator).weight_slots(operator, draft.graph)
        and not any(each.data and each.size >= _LARGE_CONSTANT for each in operands)
    )


def _shore(draft: Draft, island: Sequence[Operator], tensors: Iterable[Tensor]) -> list[Tensor]:
    """The tensors that need a conversion. The list is empty if no float operator borders on the
    island, or if it meets anything that could take its integers as they are."""
    graph, own = draft.graph, set(island)
    inputs = {id for entry in graph.entries for id in entry.inputs}
    shore, meets_float = [], False
    for tensor in tensors:
        others = [each for each in graph.around(tensor.id) if each not in own]
        exits = [use for use in graph.uses(tensor.id) if use.reader not in graph.operators]
        is_given = tensor.id not in graph.writers
        if (
            any(draft.operators[each.id].kernel == UNCHANGED for each in others)
            or not all(is_float_output(draft, use) for use in exits)
            or (is_given and (tensor.id not in inputs or is_integer_input(draft, tensor.id)))
        ):
            return []
        if others or exits or is_given:
            shore.append(tensor)
        meets_float |= bool(others)
    return shore if meets_float else []


def _saving(draft: Draft, island: Sequence[Operator], shore: Sequence[Tensor]) -> float:
    kernels = [draft.operators[each.id].kernel for each in island]
    conversions = sum(speed.conversion_time(each.size, "float32", kernels[0]) for each in shore)
    in_float = sum(time_of(draft, each, "float32") for each in island)
    in_integers = sum(time_of(draft, *each) for each in zip(island, kernels, strict=True))
    return in_float - in_integers - conversions
