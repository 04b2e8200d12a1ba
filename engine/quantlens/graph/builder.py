"""Making a model by hand, for the example, the tests and the benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from quantlens.graph.model import Graph, Signature, Subgraph
from quantlens.graph.operator import Operator, Table
from quantlens.graph.tensor import Tensor, TensorId


class Builder:
    """Builds one subgraph. Shapes are stated, not inferred."""

    def __init__(self, index: int = 0) -> None:
        self.index = index
        self.tensors: dict[TensorId, Tensor] = {}
        self.operators: list[Operator] = []
        self.inputs: list[TensorId] = []

    def tensor(
        self, shape: Sequence[int], name: str = "", dtype: str = "float32", **fields: Any
    ) -> TensorId:
        """A size of -1 is a free dimension."""
        id = f"{self.index}:{len(self.tensors)}"
        if -1 in shape:
            fields["shape_signature"] = tuple(shape)
        sizes = tuple(abs(size) for size in shape)
        self.tensors[id] = Tensor(id, name or f"t{id.replace(':', '_')}", dtype, sizes, **fields)
        return id

    def input(
        self, shape: Sequence[int], name: str = "", dtype: str = "float32", **fields: Any
    ) -> TensorId:
        self.inputs.append(self.tensor(shape, name, dtype, **fields))
        return self.inputs[-1]

    def constant(
        self, values: ArrayLike, name: str = "", dtype: str = "float32", **fields: Any
    ) -> TensorId:
        array = np.asarray(values, dtype)
        data = Tensor.constant("", "", array).data
        return self.tensor(array.shape, name, dtype, data=data, **fields)

    def indices(self, values: ArrayLike, name: str = "") -> TensorId:
        return self.constant(values, name, "int32")

    def operator(
        self,
        kind: str,
        inputs: Sequence[TensorId | None],
        outputs: Sequence[TensorId],
        options: Table | None = None,
        **fields: Any,
    ) -> None:
        id = f"{self.index}#{len(self.operators)}"
        self.operators.append(Operator(id, kind, tuple(inputs), tuple(outputs), options, **fields))

    def add(
        self,
        kind: str,
        inputs: Sequence[TensorId | None],
        shape: Sequence[int] | None = None,
        options: Table | None = None,
        name: str = "",
        dtype: str = "float32",
        **fields: Any,
    ) -> TensorId:
        """An operator with one output, which has the first input's shape unless told."""
        if shape is None:
            shape = self.tensors[str(inputs[0])].free_shape
        output = self.tensor(shape, name, dtype)
        self.operator(kind, inputs, [output], options, **fields)
        return output

    def subgraph(self, *outputs: TensorId) -> Subgraph:
        name = f"subgraph_{self.index}" if self.index else "main"
        operators = tuple(self.operators)
        return Subgraph(self.index, name, self.tensors, operators, tuple(self.inputs), outputs)

    def signature(self, key: str, *outputs: TensorId) -> Signature:
        def positions(ids: Sequence[TensorId]) -> dict[str, int]:
            return {self.tensors[id].name: position for position, id in enumerate(ids)}

        return Signature(key, self.index, positions(self.inputs), positions(outputs))

    def graph(self, *outputs: TensorId, others: Sequence[Subgraph] = ()) -> Graph:
        signature = self.signature("serving_default", *outputs)
        return Graph((self.subgraph(*outputs), *others), (signature,))
