"""Collecting changes to constants and activations, and making the new graph from them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from quantlens.graph import (
    Array,
    ComputedConstant,
    Constant,
    Graph,
    Operator,
    OperatorId,
    Subgraph,
    Tensor,
    TensorId,
    Use,
)
from quantlens.passes.base import Rewritten
from quantlens.reasons import Reason


@dataclass(frozen=True)
class Change:
    """A function of a constant's values. Two changes with the same key must do the same."""

    key: Hashable
    apply: Callable[[Array], Array] = field(compare=False)


def multiplied(factors: Array, axis: int = -1) -> Change:
    def apply(values: Array) -> Array:
        return np.moveaxis(np.moveaxis(values, axis, -1) * factors, -1, axis)

    return Change(("multiplied", factors.tobytes(), axis), apply)


class Editor:
    """Constants that shared a buffer and are changed alike go on sharing one."""

    def __init__(self, graph: Graph, label: str) -> None:
        self.graph, self._label = graph, label
        self._changes: dict[Use, list[Change]] = defaultdict(list)
        self._reads: dict[Use, TensorId] = {}
        self._renamed: dict[TensorId, TensorId] = {}
        self._tensors: dict[TensorId, Tensor] = {}
        self._added: dict[TensorId, Operator] = {}  # By the tensor that it must follow.
        self._replaced: dict[OperatorId, Operator] = {}
        self._reasons: dict[TensorId, Reason] = {}

    def change(self, use: Use, change: Change, reason: Reason) -> None:
        """Change a constant, as one operator reads it."""
        self._changes[use].append(change)
        self._reasons[use.tensor] = reason

    def changed_form(self, id: TensorId, reason: Reason) -> TensorId:
        """A tensor for an activation's new values. Statistics are kept by id, so it has its own."""
        old, new = self.graph.tensors[id], f"{id}/{self._label}"
        name = f"{old.name}/{self._label}"
        self._tensors[new] = replace(old, id=new, name=name, stored_range=None)
        self._reasons[new] = reason
        return new

    def rename(self, id: TensorId, reason: Reason) -> TensorId:
        """Its writer now gives the changed form, which its readers get unless told otherwise."""
        self._renamed[id] = self.changed_form(id, reason)
        return self._renamed[id]

    def read(self, use: Use, id: TensorId) -> None:
        self._reads[use] = id

    def constant(self, beside: TensorId, role: str, data: Tensor) -> TensorId:
        """A new constant, named after a tensor of its subgraph."""
        id, name = (f"{each}/{role}" for each in (beside, self.graph.tensors[beside].name))
        self._tensors[id] = replace(data, id=id, name=name)
        return id

    def add(self, operator: Operator) -> None:
        """It runs as soon as its first input has been written."""
        self._added[str(operator.inputs[0])] = operator

    def substitute(self, operator: Operator) -> None:
        """It takes the place of the operator with its id."""
        self._replaced[operator.id] = operator

    def new_operator_id(self, id: TensorId) -> OperatorId:
        """For an operator that converts this tensor, after one that writes or reads it."""
        return f"{self.graph.owners(id)[0].id}/{self._label}_{id.partition(':')[2]}"

    def result(self) -> Rewritten:
        self._change_constants()
        graph = self.graph.with_subgraphs(map(self._edited, self.graph.subgraphs))
        became = {old: (new,) for old, new in self._renamed.items() if old not in graph.tensors}
        changed = {id: each for id, each in self._reasons.items() if id in graph.tensors}
        return Rewritten(graph, became, changed)

    def _change_constants(self) -> None:
        """A constant keeps its id if all of its readers change it alike."""
        buffers: dict[Hashable, Constant] = {}
        for use, changes in self._changes.items():
            old, uses = self.graph.tensors[use.tensor], self.graph.uses(use.tensor)
            data = buffers.setdefault((old.data, old.shape, *changes), _changed(old, changes))
            alike = [each for each in uses if self._changes.get(each) == changes]
            suffix = "" if alike == uses else f"/{self._label}_{uses.index(alike[0])}"
            new = replace(old, id=old.id + suffix, name=old.name + suffix, data=data)
            self._tensors[new.id], self._reads[use] = replace(new, stored_range=None), new.id
            self._reasons[new.id] = self._reasons[old.id]

    def _edited(self, subgraph: Subgraph) -> Subgraph:
        operators = list(self._following(subgraph.inputs))
        for old in subgraph.operators:
            old = self._replaced.get(old.id, old)
            inputs = tuple(
                id and self._reads.get(old.use(slot), self._renamed.get(id, id))
                for slot, id in enumerate(old.inputs)
            )
            outputs = tuple(self._renamed.get(id, id) for id in old.outputs)
            operators += [replace(old, inputs=inputs, outputs=outputs), *self._following(outputs)]
        used = (id for each in operators for id in (*each.inputs, *each.outputs) if id)
        return subgraph.rewritten(
            operators, (self._tensors[id] for id in used if id in self._tensors)
        )

    def _following(self, ids: tuple[TensorId, ...]) -> Iterator[Operator]:
        return (self._added[id] for id in ids if id in self._added)


def _changed(tensor: Tensor, changes: list[Change]) -> Constant:
    def produce() -> list[Array]:
        values = tensor.values()
        for change in changes:
            values = change.apply(values)
        return [values.astype(np.float32, copy=False)]

    return ComputedConstant(4 * tensor.size, produce)
