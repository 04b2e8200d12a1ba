"""A connected part of the graph that can run with its axes permuted, and the edit for that."""

from dataclasses import dataclass, replace

from quantlens.graph import Graph, Operator, OperatorId, Tensor, TensorId
from quantlens.ops import spec_for
from quantlens.passes.edits import Edit
from quantlens.passes.layout.operators import Permuted, permute
from quantlens.passes.layout.permutations import (
    Order,
    inverse,
    is_identity,
    is_reshape,
    label,
    permuted,
)
from quantlens.passes.operands import index_constant, integers, is_output, is_plain, sizes
from quantlens.reasons.cleanup import TRANSPOSES_CANCELLED

_OPERATOR_COST = 64  # What any operator costs, as a number of elements moved.


@dataclass(frozen=True)
class Region:
    orders: dict[TensorId, Order]
    members: dict[OperatorId, Permuted]


def transposition(graph: Graph, operator: Operator | None) -> Order | None:
    """The order of a TRANSPOSE between float activations."""
    if operator is None or operator.kind != "TRANSPOSE":
        return None
    ends, axes = (operator.inputs[0], operator.outputs[0]), integers(graph, operator.input(1))
    if axes is None or not axes.size or not all(is_plain(graph, id) for id in ends):
        return None
    order = tuple(int(axis) % axes.size for axis in axes.flat)
    ranks = {len(graph.tensors[str(id)].shape) for id in ends}
    return order if ranks == {len(order), len(set(order))} else None


def grow(graph: Graph, seed: TensorId, order: Order) -> Region:
    """All that can take a new order of axes together with this tensor."""
    region, waiting = Region({seed: order}, {}), [seed]
    for id in waiting:
        for operator in graph.around(id):
            if operator.id in region.members:
                continue
            member = permute(graph, operator, id, region.orders[id])
            if member and all(region.orders.get(k, v) == v for k, v in member.orders.items()):
                region.members[operator.id] = member
                waiting += [each for each in member.orders if each not in region.orders]
                region.orders.update(member.orders)
    return region


class Relayout:
    """Works out the TRANSPOSEs at the border of a region once it has its new order of axes."""

    def __init__(self, graph: Graph, region: Region) -> None:
        self._graph, self._region = graph, region
        self._removed: dict[OperatorId, Operator] = {}
        self._added: list[Operator] = []
        self._tensors: dict[TensorId, Tensor] = {}
        self._kept: list[Operator] = []  # Relied on, so no other edit may change them meanwhile.
        self._permuted_ids: dict[TensorId, TensorId] = {}
        self._merged: dict[TensorId, TensorId] = {}
        self._renamed: dict[TensorId, TensorId] = {}
        self._redirected: list[TensorId] = []
        self._bounded_by: dict[TensorId, TensorId] = {}
        self._fewer = 0  # The TRANSPOSEs that move data: how many go, less how many come.
        self._is_possible = True
        self.gain = 0.0  # Likewise, in elements moved.
        for id, order in region.orders.items():
            self._convert(id, order)

    @property
    def is_worthwhile(self) -> bool:
        return self._is_possible and self.gain > 0 and self._fewer >= 0

    def edit(self) -> Edit:
        members = self._region.members
        moved = (
            m.applied(self._graph.operators[id], self._permuted_ids) for id, m in members.items()
        )
        constants = (each for member in members.values() for each in member.constants.values())
        replaced = {
            old: constant.id
            for id, member in members.items()
            for slot, constant in member.constants.items()
            if (old := self._graph.operators[id].input(slot))
        }
        return Edit(
            operators=(*self._removed, *members, *(each.id for each in self._kept)),
            reason=TRANSPOSES_CANCELLED(operator=next(iter(self._removed.values())).label),
            added=(*moved, *self._added, *self._kept),
            tensors=(*self._tensors.values(), *constants),
            merged=self._merged,
            renamed=replaced | self._renamed,
            redirected=tuple(self._redirected),
            bounded_by=self._bounded_by,
        )

    def _is_inside(self, operator: Operator | None, id: TensorId) -> bool:
        member = self._region.members.get(operator.id) if operator else None
        return member is not None and id in member.orders

    def _convert(self, id: TensorId, order: Order) -> None:
        """Make the permuted tensor, and serve those that read the old one."""
        graph, writer = self._graph, self._graph.writers.get(id)
        outside = [each for each in graph.readers(id) if not self._is_inside(each, id)]
        exits = {each: found for each in outside if (found := transposition(graph, each))}
        is_still_read = is_output(graph, id) or len(exits) < len(outside)
        entry = transposition(graph, writer)
        source = str(writer.inputs[0]) if writer and entry else id
        if any(each.outputs[0] in self._region.orders for each in exits):
            self._is_possible = False  # The region is on both sides of one TRANSPOSE.

        copies = [each.outputs[0] for each, found in exits.items() if found == order]
        if entry and is_identity(permuted(entry, order)):
            new = source
        else:
            # A graph output must keep its id, so it is the first choice among equal tensors.
            copies.sort(key=lambda copy: not is_output(graph, copy))
            new = copies[0] if copies else self._fresh(id, order)
            if not self._is_inside(writer, id):
                self._transpose(source, permuted(entry, order) if entry else order, new, id)
        self._permuted_ids[id] = new

        if self._is_inside(writer, id):
            if is_still_read:
                self._transpose(new, inverse(order), id, id)
            else:
                self._renamed[id] = new
        elif writer and entry and not is_still_read:
            self._remove(writer, entry)
            self._merged[id] = new
        elif writer and entry:
            self._kept.append(writer)
        for reader, found in exits.items():
            self._remove(reader, found)
            result = reader.outputs[0]
            if found == order and not is_output(graph, result) and result != new:
                self._merged[result] = new
                self._redirected.append(result)
            elif result != new:
                self._transpose(new, permuted(inverse(order), found), result, id)

    def _fresh(self, id: TensorId, order: Order) -> TensorId:
        old, suffix = self._graph.tensors[id], f"/{label(order)}"
        signature = permuted(old.free_shape, order) if old.shape_signature else None
        new = replace(old, id=old.id + suffix, name=old.name + suffix, shape_signature=signature)
        self._tensors[new.id] = replace(new, shape=permuted(old.shape, order))
        self._bounded_by[new.id] = id
        if new.id in self._graph.tensors:
            self._is_possible = False
        return new.id

    def _remove(self, operator: Operator, order: Order) -> None:
        self._removed[operator.id] = operator
        source = str(operator.inputs[0])
        self._count(1, sizes(self._graph, source), order, source, operator.outputs[0])

    def _transpose(self, source: TensorId, order: Order, result: TensorId, like: TensorId) -> None:
        """`like` is the old tensor whose values it moves, for the result may not exist yet."""
        graph = self._graph
        owner = self._tensor(result)
        if result in graph.tensors:
            shape = sizes(graph, result)
        else:
            shape = permuted(sizes(graph, like), self._region.orders[like])
        source_shape = permuted(shape, inverse(order))
        if is_reshape(source_shape, order):
            kind, operand = "RESHAPE", index_constant(owner, "shape", shape)
        else:
            kind, operand = "TRANSPOSE", index_constant(owner, f"order_{label(order)}", order)
        id = f"{graph.owners(like)[0].id.partition('/')[0]}/{source}_to_{result}"
        version = 4 if kind == "TRANSPOSE" and len(order) > 4 else 1
        self._added.append(Operator(id, kind, (source, operand.id), (result,), version=version))
        self._tensors[operand.id] = operand
        self._count(-1, source_shape, order, source, result)

    def _count(
        self, sign: int, shape: tuple[int, ...], order: Order, source: TensorId, result: TensorId
    ) -> None:
        graph = self._graph
        self.gain += sign * _OPERATOR_COST
        if is_reshape(shape, order):
            return
        # Where it costs the same, a TRANSPOSE is better away from a layer, with which the
        # operators between them can then be fused.
        neighbours = [graph.writers.get(source), *graph.readers(result)]
        parts_a_layer = any(each and spec_for(each).weights for each in neighbours)
        self.gain += sign * self._tensor(result).size * (1.25 if parts_a_layer else 1)
        self._fewer += sign

    def _tensor(self, id: TensorId) -> Tensor:
        return self._tensors.get(id) or self._graph.tensors[id]
