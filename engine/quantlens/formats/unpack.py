"""From the schema's tables to tensors and operators."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quantlens._util import text
from quantlens.formats import limits
from quantlens.formats.decode import Decoder
from quantlens.formats.refusals import Damage, Unsupported, item
from quantlens.formats.schema import AXIS
from quantlens.graph import (
    Array,
    Constant,
    Graph,
    Operator,
    Params,
    Signature,
    Subgraph,
    Table,
    Tensor,
    TensorId,
)
from quantlens.graph.model import DETAIL_REFERENCES

_OWN_SCALES = ("BlockwiseQuantization", "MultiAxisQuantization")
_OUTSIDE = (
    "it keeps its weights in other files, which Quantlens does not read. "
    "Export it with the weights inside"
)


class Unpacker:
    """Takes from each table the fields that the engine understands, and carries the rest."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._schema = decoder.schema
        self._warnings: list[str] = []
        self._fields = dict(decoder.model().fields)
        self._buffers = [self._buffer(each.fields) for each in self._fields.pop("buffers", ())]
        self._codes = [self._code(each) for each in self._fields.pop("operatorCodes", ())]

    def graph(self) -> Graph:
        fields = self._fields
        if any([fields.pop("externalBuffers", ()), fields.pop("externalBufferGroups", ())]):
            raise Unsupported(_OUTSIDE)
        subgraphs = tuple(self._subgraph(*each) for each in enumerate(fields.pop("subgraphs", ())))
        if not subgraphs:
            raise Damage("it has no subgraph")
        signatures = tuple(self._signatures(fields.pop("signatureDefs", ()), subgraphs))
        metadata = tuple(
            (_text(entry.get("name")), self._data(entry.get("buffer", 0)))
            for _, entry in fields.pop("metadata", ())
        )
        unnamed_metadata = tuple(map(self._data, _numbers(fields.pop("metadataBuffer", None))))
        newer = sorted(self._decoder.newer_tables)
        if options := [name for name in newer if name.endswith("Options")]:
            raise Unsupported(  # Without those fields, an operator would compute something else.
                f"its {text.listing(options)} have fields that the installed schema does not know. "
                "Upgrade ai-edge-litert and circle-schema"
            )
        if newer:
            self._warnings.append(
                f"The model has fields in {text.listing(newer)} that the installed schema does not "
                "know, and an export leaves them out. Upgrade ai-edge-litert and circle-schema."
            )
        return Graph(
            subgraphs,
            signatures,
            metadata,
            unnamed_metadata,
            format=self._schema.format,
            carried={"version": 0, **fields},
            warnings=tuple(self._warnings),
        )

    def _signatures(
        self, tables: Sequence[Table], subgraphs: Sequence[Subgraph]
    ) -> Iterator[Signature]:
        limits.SIGNATURES.check(len(tables))
        for _, fields in tables:
            if signature := _signature(fields, subgraphs):
                yield signature
            else:
                self._warnings.append(
                    f"The signature {_text(fields.get('signatureKey'))!r} names tensors that are "
                    "not the model's inputs and outputs, so it is left out."
                )

    def _buffer(self, fields: Mapping[str, Any]) -> Constant | None:
        data = self._bytes(fields.get("data"), fields.get("offset", 0), fields.get("size", 0))
        return data if data and data.nbytes else None

    def _bytes(self, inline: Constant | None, offset: int, size: int) -> Constant | None:
        """As in LiteRT, bytes in the flatbuffer win over those after it, and 1 is no offset."""
        return inline or (self._decoder.constant(offset, size) if offset > 1 else None)

    def _data(self, index: int) -> Constant | None:
        return item(self._buffers, index, "buffer") if index else None

    def _code(self, code: Table) -> tuple[str, int, str | None]:
        kind, name = self._schema.operator_kind(code), _text(code.fields.get("customCode"))
        return kind, code.fields.get("version", 1), name if name and kind == "CUSTOM" else None

    def _subgraph(self, index: int, table: Table) -> Subgraph:
        fields = dict(table.fields)
        tensors, operators = fields.pop("tensors", ()), fields.pop("operators", ())
        ids = [f"{index}:{position}" for position in range(len(tensors))]
        return Subgraph(
            index,
            _text(fields.pop("name", None)),
            {id: self._tensor(id, each, ids) for id, each in zip(ids, tensors, strict=True)},
            tuple(self._operator(f"{index}#{i}", each, ids) for i, each in enumerate(operators)),
            _tensor_ids(fields.pop("inputs", None), ids),
            _tensor_ids(fields.pop("outputs", None), ids),
            fields,
        )

    def _tensor(self, id: TensorId, table: Table, ids: Sequence[TensorId]) -> Tensor:
        fields = dict(table.fields)
        if "externalBuffer" in fields:
            raise Unsupported(_OUTSIDE)
        shape, record = _numbers(fields.pop("shape", None)), fields.pop("quantization", None)
        return Tensor(
            id,
            _text(fields.pop("name", None)),
            self._schema.name("TensorType", fields.pop("type", 0)).lower(),
            shape,
            _numbers(fields.pop("shapeSignature", None)) or None,
            self._data(fields.pop("buffer", 0)),
            record and _params(record.fields, len(shape)),
            record and _stored_range(record.fields),
            record and self._details(record.fields, ids),
            fields.pop("isVariable", False),
            fields.pop("sparsity", None),
            fields,
        )

    def _details(self, record: Mapping[str, Any], ids: Sequence[TensorId]) -> Table | None:
        if "details" not in record:
            return None
        name, fields = self._schema.with_defaults(record["details"])
        references = {
            key: item(ids, index, "tensor") if index >= 0 else None
            for key, index in fields.items()
            if key in DETAIL_REFERENCES
        }
        return Table(name, {**fields, **references, AXIS: record.get(AXIS, 0)})

    def _operator(self, id: str, table: Table, ids: Sequence[TensorId]) -> Operator:
        fields = dict(table.fields)
        kind, version, name = item(self._codes, fields.pop("opcodeIndex", 0), "operator code")
        inputs = _numbers(fields.pop("inputs", None))
        first, second = fields.pop("builtinOptions", None), fields.pop("builtinOptions2", None)
        options = first or second
        for name_alone in "builtinOptionsType", "builtinOptions2Type":
            fields.pop(name_alone, None)  # Without its table it says nothing, and would mislead.
        return Operator(
            id,
            kind,
            tuple(None if index == -1 else item(ids, index, "tensor") for index in inputs),
            _tensor_ids(fields.pop("outputs", None), ids),
            options and self._schema.with_defaults(options),
            _tensor_ids(fields.pop("intermediates", None), ids),
            version,
            name,
            self._bytes(
                fields.pop("customOptions", None),
                fields.pop("largeCustomOptionsOffset", 0),
                fields.pop("largeCustomOptionsSize", 0),
            ),
            fields,
        )


def _text(name: bytes | None) -> str:
    return name.decode(errors="replace") if name else ""


def _numbers(vector: Array | None) -> tuple[int, ...]:
    return () if vector is None else tuple(vector.tolist())


def _tensor_ids(indices: Array | None, ids: Sequence[TensorId]) -> tuple[TensorId, ...]:
    return tuple(item(ids, index, "tensor") for index in _numbers(indices))


def _params(record: Mapping[str, Any], rank: int) -> Params | None:
    scale, zero_point = record.get("scale", ()), record.get("zeroPoint", ())
    # Details that have scales of their own take the place of these.
    if not len(scale) or ("details" in record and record["details"].name in _OWN_SCALES):
        return None
    if len(zero_point) < 2:  # TFLite Micro lets one stand for all. Resizing none gives zeros.
        zero_point = np.resize(np.asarray(zero_point, np.int64), len(scale))
    # Old converters gave a depthwise bias the axis of its weights.
    return Params(scale, zero_point, record.get(AXIS, 0) if rank > 1 else 0)


def _stored_range(record: Mapping[str, Any]) -> tuple[Array, Array] | None:
    lows, highs = record.get("min", ()), record.get("max", ())
    return (lows, highs) if len(lows) and len(highs) else None


def _signature(fields: Mapping[str, Any], subgraphs: Sequence[Subgraph]) -> Signature | None:
    """None if it names a tensor that is not an input or an output. LiteRT loads such a file."""
    subgraph = item(subgraphs, fields.get("subgraphIndex", 0), "subgraph")
    sides = []
    for side, edge in ("inputs", subgraph.inputs), ("outputs", subgraph.outputs):
        first_places = {id: position for position, id in reversed(list(enumerate(edge)))}
        ids = {
            _text(entry.get("name")): f"{subgraph.index}:{entry.get('tensorIndex', 0)}"
            for _, entry in fields.get(side, ())
        }
        if not first_places.keys() >= set(ids.values()):
            return None
        sides.append({name: first_places[id] for name, id in ids.items()})
    return Signature(_text(fields.get("signatureKey")), subgraph.index, *sides)
