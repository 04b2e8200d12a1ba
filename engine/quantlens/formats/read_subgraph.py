"""From the schema's unpacked tables to tensors and operators."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from quantlens.errors import InputError
from quantlens.formats.schema import Schema
from quantlens.graph import (
    ComputedConstant,
    Constant,
    FileConstant,
    Operator,
    Params,
    SourceFile,
    Subgraph,
    Table,
    Tensor,
    TensorId,
)
from quantlens.graph.encoding import stored_size
from quantlens.graph.model import DETAIL_REFERENCES

T = TypeVar("T")

_SUBGRAPH_FIELDS = {"tensors", "inputs", "outputs", "operators", "name"}
_TENSOR_FIELDS = {
    *("shape", "shapeSignature", "type", "buffer", "name"),
    *("quantization", "isVariable", "sparsity"),
}
_OPERATOR_FIELDS = {
    *("opcodeIndex", "inputs", "outputs", "intermediates"),
    *("builtinOptions", "builtinOptionsType", "builtinOptions2", "builtinOptions2Type"),
    *("customOptions", "largeCustomOptionsOffset", "largeCustomOptionsSize"),
}


class Damage(Exception):
    """The file parses, but contradicts itself."""


def decoded(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def item(items: Sequence[T], index: int, noun: str) -> T:
    if not 0 <= index < len(items):
        raise Damage(f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]


def _vector(vector: Any) -> tuple[Any, ...]:
    return () if vector is None else tuple(vector.tolist())


@dataclass
class SubgraphReader:
    schema: Schema
    source: SourceFile
    buffers: Sequence[Constant | None]
    codes: Sequence[Any]

    def read(self, index: int, subgraph: Any) -> Subgraph:
        ids = [f"{index}:{position}" for position in range(len(subgraph.tensors or []))]
        return Subgraph(
            index,
            decoded(subgraph.name),
            {id: self._tensor(id, subgraph.tensors[i], ids) for i, id in enumerate(ids)},
            tuple(
                self._operator(f"{index}#{position}", operator, ids)
                for position, operator in enumerate(subgraph.operators or [])
            ),
            _tensor_ids(subgraph.inputs, ids),
            _tensor_ids(subgraph.outputs, ids),
            self.schema.rest(subgraph, _SUBGRAPH_FIELDS),
        )

    def _tensor(self, id: TensorId, unpacked: Any, ids: Sequence[TensorId]) -> Tensor:
        tensor = Tensor(
            id,
            decoded(unpacked.name),
            self.schema.name("TensorType", unpacked.type).lower(),
            _vector(unpacked.shape),
            _vector(unpacked.shapeSignature) or None,
            item(self.buffers, unpacked.buffer, "buffer") if unpacked.buffer else None,
            is_variable=unpacked.isVariable,
            sparsity=unpacked.sparsity and copy.deepcopy(unpacked.sparsity),
            carried=self.schema.rest(unpacked, _TENSOR_FIELDS),
            **self._quantization(unpacked.quantization, ids),
        )
        if tensor.data and tensor.has_values:
            needed = stored_size(tensor.dtype, tensor.size)
            if min(tensor.shape, default=0) < 0 or tensor.data.nbytes < needed:
                raise Damage(f"tensor {tensor.name!r} has fewer bytes than its shape needs")
        return tensor

    def _quantization(self, record: Any, ids: Sequence[TensorId]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if record is None:
            return fields
        if _vector(record.min) and _vector(record.max):
            fields["stored_range"] = (record.min.copy(), record.max.copy())
        if record.scale is not None and len(record.scale):
            zero_point = np.array(_vector(record.zeroPoint) or [0] * len(record.scale), np.int64)
            fields["params"] = Params(record.scale.copy(), zero_point, record.quantizedDimension)
        if record.details is not None:
            details = self.schema.table(record.details)
            references = {
                name: item(ids, index, "tensor") if index >= 0 else None
                for name, index in details.fields.items()
                if name in DETAIL_REFERENCES
            }
            fields["details"] = Table(details.name, {**details.fields, **references})
        return fields

    def _operator(self, id: str, unpacked: Any, ids: Sequence[TensorId]) -> Operator:
        code = item(self.codes, unpacked.opcodeIndex, "operator code")
        return Operator(
            id,
            self.schema.operator_kind(code),
            tuple(None if i == -1 else item(ids, i, "tensor") for i in _vector(unpacked.inputs)),
            _tensor_ids(unpacked.outputs, ids),
            self._options(unpacked),
            _tensor_ids(unpacked.intermediates, ids),
            code.version,
            decoded(code.customCode) or None,
            self._custom_options(unpacked),
            self.schema.rest(unpacked, _OPERATOR_FIELDS),
        )

    def _options(self, operator: Any) -> Table | None:
        if options := operator.builtinOptions or operator.builtinOptions2:
            return self.schema.table(options)
        known = self.schema.names("BuiltinOptions"), self.schema.names("BuiltinOptions2")
        if operator.builtinOptionsType in known[0] and operator.builtinOptions2Type in known[1]:
            return None
        raise InputError(
            f"{self.source.path} has operator options that the installed schema does not know, "
            "so they would be lost. Upgrade ai-edge-litert and circle-schema."
        )

    def _custom_options(self, operator: Any) -> Constant | None:
        offset, size = operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize
        if offset > 1:
            if offset + size > self.source.size:
                raise Damage("a custom operator's options lie past the end of the file")
            return FileConstant(self.source, offset, size)
        if operator.customOptions is None:
            return None
        return ComputedConstant.holding(operator.customOptions.copy())


def _tensor_ids(indices: Any, ids: Sequence[TensorId]) -> tuple[TensorId, ...]:
    return tuple(item(ids, index, "tensor") for index in _vector(indices))
