"""Operators that stand in for one that a target lacks, or computes wrongly."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from quantlens.graph import Array, Graph, Operator, Table, Tensor, TensorId
from quantlens.graph.values import encode
from quantlens.ops.table import spec_for

INTEGERS = frozenset({"int8", "int16"})
EVERY_TYPE = INTEGERS | {"float32"}


class StandIn:
    """Collects the new operators. The last of them writes the old one's output."""

    def __init__(
        self, old: Operator, graph: Graph, label: str, what: str, why: str, needed_in: Set[str]
    ) -> None:
        self.old, self.output = old, graph.tensors[old.outputs[0]]
        self.what, self.why = what, why  # Clauses, as in "It {what}, since {why}."
        self.needed_in = needed_in  # The types of activations in which the old one fails.
        self.operators: list[Operator] = []
        self.tensors: list[Tensor] = []
        self.parts: list[tuple[TensorId, TensorId]] = []  # Each constant that is cut, and a part.
        self._label = label

    def constant(self, values: Array) -> Tensor:
        return self._kept(Tensor.constant("", "", values), self.output)

    def indices(self, values: ArrayLike) -> Tensor:
        return self.constant(np.asarray(values, np.int32))

    def number(self, value: float, like: Tensor) -> Tensor:
        """A constant in the type and parameters of `like`."""
        values = np.full(1, value, np.float32)
        stored = encode(values, like.encoding) if like.is_quantized else values
        return self._kept(replace(Tensor.constant("", "", stored), params=like.params), like)

    def part(self, constant: Tensor, rows: slice) -> Tensor:
        part = self._kept(Tensor.constant("", "", constant.values()[rows]), constant)
        self.parts.append((constant.id, part.id))
        return part

    def like(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        """A computed tensor that holds values like those of `tensor`."""
        shape = tuple(map(int, shape))
        keeps_batch = tensor.free_shape[:1] == (-1,) and len(shape) == len(tensor.shape)
        signature = (-1, *shape[1:]) if keeps_batch else None
        new = replace(tensor, shape=shape, shape_signature=signature, data=None, is_variable=False)
        return self._kept(new, self.output)

    def add(
        self, kind: str, inputs: Sequence[Tensor], result: Tensor, options: Table | None = None
    ) -> Tensor:
        id = f"{self.old.id}/{self._label}_{len(self.operators)}"
        operator = Operator(id, kind, tuple(each.id for each in inputs), (result.id,), options)
        if kernel := spec_for(operator).kernels.get(result.dtype):
            operator = replace(operator, version=kernel.version)
        self.operators.append(operator)
        return result

    def again(
        self, inputs: dict[int, Tensor], result: Tensor, options: Table | None = None
    ) -> Tensor:
        """The old operator with other operands in these slots. Its first copy keeps its id."""
        old = self.old.with_options(options) if options else self.old
        is_first = all(each.id != old.id for each in self.operators)
        id = old.id if is_first else f"{old.id}/{self._label}_{len(self.operators)}"
        operands = (inputs[at].id if at in inputs else own for at, own in enumerate(old.inputs))
        self.operators.append(replace(old, id=id, inputs=tuple(operands), outputs=(result.id,)))
        return result

    def reshape(self, tensor: Tensor, shape: Sequence[int]) -> Tensor:
        if tuple(shape) == tensor.shape:
            return tensor
        if tensor.has_values and tensor.is_float:
            return self.constant(tensor.values().reshape(shape))
        return self.add("RESHAPE", [tensor, self.indices(shape)], self.like(tensor, shape))

    def finish_by_reshaping(self, tensor: Tensor) -> None:
        self.add("RESHAPE", [tensor, self.indices(self.output.shape)], self.output)

    def _kept(self, tensor: Tensor, named_after: Tensor) -> Tensor:
        suffix = f"/{self._label}_{len(self.tensors)}"
        self.tensors.append(
            replace(tensor, id=self.output.id + suffix, name=named_after.name + suffix)
        )
        return self.tensors[-1]


# None where the operator is right as it is, or where this rewrite cannot mend it.
Rewrite = Callable[[Operator, Graph], StandIn | None]
