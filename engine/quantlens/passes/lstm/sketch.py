"""The tensors and operators that a rewrite adds to one subgraph."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from quantlens.graph import (
    Array,
    ComputedConstant,
    Graph,
    Operator,
    OperatorId,
    Subgraph,
    Table,
    Tensor,
    TensorId,
)


class Sketch:
    def __init__(self, graph: Graph, subgraph: Subgraph, taken: Counter[str]) -> None:
        """`taken` counts the ids of all subgraphs, since two loops can share a body."""
        self.graph, self.subgraph, self._taken = graph, subgraph, taken
        self.added: dict[TensorId, Tensor] = {}
        self.tensors = ChainMap(self.added, graph.tensors)  # type: ignore[arg-type]
        # By the source's operator whose place they take.
        self.operators: dict[OperatorId, list[Operator]] = defaultdict(list)

    def _free_label(self, stem: str, label: str) -> str:
        self._taken[f"{stem}/{label}"] += 1
        number = self._taken[f"{stem}/{label}"]
        return f"{label}.{number}" if number > 1 else label

    def tensor(
        self,
        stem: TensorId,
        label: str,
        shape: Sequence[int],
        dtype: str = "float32",
        holds: Iterable[TensorId] = (),
        **fields: Any,
    ) -> TensorId:
        """A size of -1 is free. It gets the stored ranges of the tensors that it `holds`."""
        label = self._free_label(stem, label)
        id, name = f"{stem}/{label}", f"{self.tensors[stem].name}/{label}"
        fields |= shape_fields(shape)
        self.added[id] = Tensor(id, name, dtype, stored_range=self.stored_range(holds), **fields)
        return id

    def constant(self, stem: TensorId, label: str, values: Array) -> TensorId:
        data = ComputedConstant.holding(values)
        return self.tensor(stem, label, values.shape, values.dtype.name, data=data)

    def indices(self, stem: TensorId, label: str, values: Sequence[int]) -> TensorId:
        return self.constant(stem, label, np.array(values, np.int32))

    def stored_range(self, ids: Iterable[TensorId]) -> tuple[Array, Array] | None:
        ranges = list(filter(None, (self.tensors[id].stored_range for id in ids)))
        if not ranges:
            return None
        lows, highs = (np.concatenate(bounds) for bounds in zip(*ranges, strict=True))
        return lows.min(keepdims=True), highs.max(keepdims=True)

    def operator(
        self,
        anchor: Operator,
        kind: str,
        inputs: Sequence[TensorId | None],
        outputs: Sequence[TensorId],
        options: Table | None = None,
        version: int = 1,
    ) -> None:
        label = "lstm" if kind.endswith("LSTM") else kind.lower()
        id = f"{anchor.id}/{self._free_label(anchor.id, label)}"
        operator = Operator(id, kind, tuple(inputs), tuple(outputs), options, version=version)
        self.operators[anchor.id].append(operator)


def shape_fields(shape: Sequence[int]) -> dict[str, Any]:
    signature = tuple(shape) if -1 in shape else None
    return {"shape": tuple(map(abs, shape)), "shape_signature": signature}
