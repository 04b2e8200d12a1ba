"""Writing the operators that replace a slow one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quantlens.graph import Graph, Operator, Table, Tensor, TensorId
from quantlens.passes.edits import Edit
from quantlens.passes.operands import ACTIVATION, index_constant
from quantlens.reasons.cleanup import MADE_FASTER


class Form:
    """Collects the new operators, the last of which writes the old one's result."""

    def __init__(self, graph: Graph, old: Operator) -> None:
        self.old, self.output = old, graph.tensors[old.outputs[0]]
        self._operators: list[Operator] = []
        self._tensors: list[Tensor] = []
        self._bounded_by: dict[TensorId, TensorId] = {}
        self._merged: dict[TensorId, TensorId] = {}

    def number(self, label: str, value: float) -> Tensor:
        return self.constant(index_constant(self.output, label, np.full(1, value, np.float32)))

    def indices(self, label: str, values: Sequence[int] | Sequence[Sequence[int]]) -> Tensor:
        return self.constant(index_constant(self.output, label, np.array(values, np.int32)))

    def constant(self, new: Tensor, in_place_of: Tensor | None = None) -> Tensor:
        self._tensors.append(new)
        if in_place_of:
            self._merged[in_place_of.id] = new.id
        return new

    def within(self, label: str, bound: Tensor, shape: Sequence[int] | None = None) -> Tensor:
        """A new activation whose values lie in the range of `bound`."""
        new = replace(bound, shape=tuple(shape), shape_signature=None) if shape else bound
        new = self._named(label, new)
        self._bounded_by[new.id] = bound.id
        return new

    def up_to(self, label: str, high: float) -> Tensor:
        """A new activation of the result's shape, whose values lie between 0 and `high`."""
        bounds = np.zeros(1, np.float32), np.full(1, high, np.float32)
        return self._named(label, replace(self.output, stored_range=bounds))

    def add(
        self, kind: str, inputs: Sequence[Tensor], result: Tensor, options: Table | None = None
    ) -> Tensor:
        id = f"{self.old.id}/{kind.lower()}_{len(self._operators)}"
        operands = tuple(each.id for each in inputs)
        self._operators.append(Operator(id, kind, operands, (result.id,), options))
        return result

    def arithmetic(
        self, kind: str, first: Tensor, second: Tensor, result: Tensor, activation: int = 0
    ) -> Tensor:
        options = Table(f"{kind.title()}Options", {ACTIVATION: activation})
        return self.add(kind, (first, second), result, options)

    def edit(self) -> Edit:
        kinds = ", ".join(each.kind for each in self._operators)
        return Edit(
            operators=(self.old.id,),
            reason=MADE_FASTER(operator=self.old.label, kinds=kinds),
            added=tuple(self._operators),
            tensors=tuple(self._tensors),
            merged=self._merged,
            bounded_by=self._bounded_by,
            noted=(self.output.id,),
        )

    def _named(self, label: str, tensor: Tensor) -> Tensor:
        id, name = f"{self.output.id}/{label}", f"{self.output.name}/{label}"
        self._tensors.append(replace(tensor, id=id, name=name))
        return self._tensors[-1]
