"""Stand-ins for operators without weights, mostly where they have more axes than a kernel takes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from quantlens.graph import Graph, Operator, Tensor
from quantlens.targets.micro.faults import MOST_AXES
from quantlens.targets.stand_in import EVERY_TYPE, StandIn
from quantlens.targets.target import integers, operand

_MOST_JOINED = 10
_MOST_AXES_BY_REFERENCE = 5  # Of PAD and TRANSPOSE, in every type but int8.
_TOO_MANY_AXES = "the kernels of TFLite Micro and CMSIS-NN take only so many"
# Micro's kernels for these take `MOST_AXES`, at least where they broadcast.
_ELEMENTWISE = """
    ADD DIV EQUAL FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR
    MAXIMUM MINIMUM MUL NOT_EQUAL PRELU SELECT_V2 SQUARED_DIFFERENCE SUB"""


def as_select_v2(old: Operator, graph: Graph) -> StandIn | None:
    """With a vector for its condition, SELECT picks whole rows, and SELECT_V2 columns."""
    if old.kind != "SELECT":
        return None
    new = StandIn(old, graph, "v2", "became SELECT_V2", "TFLite Micro has no SELECT", EVERY_TYPE)
    new.operators.append(replace(old, id=f"{old.id}/v2", kind="SELECT_V2", options=None, version=1))
    return new if operand(old, 0, graph).shape in ((), new.output.shape) else None


def pads_its_batches(operator: Operator, graph: Graph) -> bool:
    return operator.kind == "SPACE_TO_BATCH_ND" and any(integers(operator, 2, graph))


def padded_apart(old: Operator, graph: Graph) -> StandIn | None:
    if not pads_its_batches(old, graph):
        return None
    input, spatial = operand(old, 0, graph), operand(old, 2, graph).values()
    if spatial.shape != (len(input.shape) - 2, 2) or -1 in input.free_shape[1:]:
        return None
    why = "TFLite Micro leaves that padding as the memory happened to be"
    new = StandIn(old, graph, "padded", "now has its padding done by PAD", why, EVERY_TYPE)
    widths = np.pad(spatial, ((1, 1), (0, 0)))
    padded = new.like(input, widths.sum(axis=1) + input.shape)
    # Statistics files know it by this id.
    padded = replace(padded, id=f"{new.output.id}/padded", name=f"{new.output.name}/padded")
    new.tensors[-1] = padded
    new.add("PAD", [input, new.indices(widths)], padded)
    new.again({0: padded, 2: new.indices(np.zeros_like(spatial))}, new.output)
    return new


def _needing_fewer_axes(rank: int) -> frozenset[str]:
    return EVERY_TYPE if rank > _MOST_AXES_BY_REFERENCE else frozenset({"int8"})


def transposed_in_steps(old: Operator, graph: Graph) -> StandIn | None:
    """Each step brings the next run of axes to its place. With none to move, it is a RESHAPE."""
    if old.kind != "TRANSPOSE" or not (stored := integers(old, 1, graph)):
        return None
    tensor, rank = operand(old, 0, graph), len(stored)
    if min(stored) < 0:
        why, needed_in = "TFLite Micro takes no negative axes", EVERY_TYPE
    elif rank > MOST_AXES:
        why, needed_in = _TOO_MANY_AXES, _needing_fewer_axes(rank)
    elif stored == [0, 1]:
        why, needed_in = "CMSIS-NN swaps two axes whatever their order", frozenset({"int8"})
    else:
        return None
    new = StandIn(old, graph, "step", "moves its axes in steps", why, needed_in)
    sizes = tensor.shape
    wanted = [axis % rank for axis in stored if sizes[axis] > 1]
    left = sorted(wanted)
    while wanted != left:
        start = end = left.index(wanted[0])
        while end < len(left) and left[end] == wanted[end - start]:
            end += 1
        if start:
            skipped, moved, rest = (
                math.prod(sizes[axis] for axis in run)
                for run in (left[:start], left[start:end], left[end:])
            )
            placed = tensor.size // (skipped * moved * rest)
            operands = {0: new.reshape(tensor, (placed, skipped, moved, rest))}
            operands[1] = new.indices([0, 2, 1, 3])
            tensor = new.again(operands, new.like(tensor, (placed, moved, skipped, rest)))
        wanted, left = wanted[end - start :], left[:start] + left[end:]
    new.finish_by_reshaping(tensor)
    return new


def padded_in_steps(old: Operator, graph: Graph) -> StandIn | None:
    """An axis that a step does not pad is merged into the one before it."""
    stored = integers(old, 1, graph) if old.kind in ("PAD", "PADV2") else []
    if (rank := len(stored) // 2) <= MOST_AXES:
        return None
    new = StandIn(
        old, graph, "step", "pads fewer axes at once", _TOO_MANY_AXES, _needing_fewer_axes(rank)
    )
    tensor, widths = operand(old, 0, graph), np.reshape(stored, (rank, 2))
    sizes, padded = list(tensor.shape), np.flatnonzero(widths.any(axis=1)).tolist()
    for first in range(0, len(padded), MOST_AXES - 1):
        axes = padded[first : first + MOST_AXES - 1]
        runs = list(pairwise([*sorted({0, *axes}), rank]))
        amounts = [
            widths[start] * math.prod(sizes[start + 1 : end]) if start in axes else (0, 0)
            for start, end in runs
        ]
        merged = new.reshape(tensor, [math.prod(sizes[start:end]) for start, end in runs])
        result = new.like(new.output, np.sum(amounts, axis=1) + merged.shape)
        tensor = new.again({0: merged, 1: new.indices(amounts)}, result)
        for axis in axes:
            sizes[axis] += int(widths[axis].sum())
    new.finish_by_reshaping(tensor)
    return new


def on_fewer_axes(old: Operator, graph: Graph) -> StandIn | None:
    """Merges the neighbouring axes that each operand either has or is repeated along."""
    sizes = graph.tensors[old.outputs[0]].shape
    if not has_too_many_axes(old, graph):
        return None
    inputs = [graph.tensors[use.tensor] for use in old.uses()]
    shapes = [(1,) * (len(sizes) - len(each.shape)) + each.shape for each in inputs]
    axes = [axis for axis, size in enumerate(sizes) if size > 1]
    runs = [list(run) for _, run in groupby(axes, lambda at: [each[at] == 1 for each in shapes])]
    if len(runs) > MOST_AXES:
        return None

    def merged(shape: Sequence[int]) -> list[int]:
        return [math.prod(shape[axis] for axis in run) for run in runs] or [1]

    new = StandIn(old, graph, "merged", "works on fewer axes", _TOO_MANY_AXES, EVERY_TYPE)
    operands = {at: new.reshape(each, merged(shapes[at])) for at, each in enumerate(inputs)}
    new.finish_by_reshaping(new.again(operands, new.like(new.output, merged(sizes))))
    return new


def has_too_many_axes(operator: Operator, graph: Graph) -> bool:
    """Whether it is elementwise, and has more axes than its kernel takes."""
    if operator.kind not in _ELEMENTWISE.split():
        return False
    if len(graph.tensors[operator.outputs[0]].shape) <= MOST_AXES:
        return False
    broadcasts = len({graph.tensors[use.tensor].shape for use in operator.uses()}) > 1
    return broadcasts or operator.kind in ("MAXIMUM", "MINIMUM", "PRELU")


def joined_in_steps(old: Operator, graph: Graph) -> StandIn | None:
    if old.kind != "CONCATENATION" or len(old.inputs) <= _MOST_JOINED:
        return None
    why = f"TFLite Micro joins at most {_MOST_JOINED} tensors"
    new = StandIn(old, graph, "part", "joins its inputs in steps", why, EVERY_TYPE)
    axis = old.option("axis")

    def joined(some: Sequence[Tensor]) -> Tensor:
        shape = list(new.output.shape)
        shape[axis] = sum(each.shape[axis] for each in some)
        return new.add(old.kind, some, new.like(new.output, shape), old.options)

    parts = [graph.tensors[use.tensor] for use in old.uses()]
    if not all(len(each.shape) == len(new.output.shape) > 0 for each in parts):
        return None
    while len(parts) > _MOST_JOINED:
        tens = (parts[at : at + _MOST_JOINED] for at in range(0, len(parts), _MOST_JOINED))
        parts = [joined(some) if len(some) > 1 else some[0] for some in tens]
    new.add(old.kind, parts, new.output, old.options)
    return new
