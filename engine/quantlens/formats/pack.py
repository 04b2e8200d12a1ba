"""From tensors and operators to the schema's tables."""

from collections.abc import Mapping
from typing import Any

from quantlens._util.progress import Progress
from quantlens.formats.schema import AXIS, LARGE_CODE, Schema
from quantlens.graph import Constant, Graph, Operator, Signature, Subgraph, Table, Tensor, TensorId
from quantlens.graph.model import DETAIL_REFERENCES

_SCHEMA_VERSION = 3

Indices = Mapping[TensorId | None, int]


def _indices(subgraph: Subgraph) -> Indices:
    return {None: -1, **{id: index for index, id in enumerate(subgraph.tensors)}}


class Packer:
    """Numbers the buffers and the operator codes as it meets them."""

    def __init__(self, schema: Schema, progress: Progress) -> None:
        self._schema, self._progress = schema, progress
        self._codes: dict[tuple[str, str | None], int] = {}
        self._versions: dict[tuple[str, str | None], int] = {}
        self.buffer_indices: dict[Constant, int] = {}

    def model(self, graph: Graph) -> Table:
        """The model's table, without its buffers."""
        subgraphs = [self._subgraph(subgraph) for subgraph in graph.subgraphs]
        fields = {
            "version": _SCHEMA_VERSION,
            "subgraphs": subgraphs,
            "operatorCodes": [self._code(*key, self._versions[key]) for key in self._codes],
            "signatureDefs": [_signature(each, graph) for each in graph.signatures],
            "metadata": [
                Table("Metadata", {"name": name, "buffer": self._buffer(constant)})
                for name, constant in graph.metadata
            ],
            "metadataBuffer": [self._buffer(each) for each in graph.unnamed_metadata] or None,
        }
        return Table("Model", {**fields, **graph.carried})

    def _buffer(self, constant: Constant | None) -> int:
        if constant is None:
            return 0
        return self.buffer_indices.setdefault(constant, len(self.buffer_indices) + 1)

    def _subgraph(self, subgraph: Subgraph) -> Table:
        indices = _indices(subgraph)
        fields = {
            "name": subgraph.name or None,
            "tensors": [self._tensor(tensor, indices) for tensor in subgraph.tensors.values()],
            "operators": [self._operator(operator, indices) for operator in subgraph.operators],
            "inputs": [indices[id] for id in subgraph.inputs],
            "outputs": [indices[id] for id in subgraph.outputs],
            **subgraph.carried,
        }
        return Table("SubGraph", fields)

    def _tensor(self, tensor: Tensor, indices: Indices) -> Table:
        self._progress.raise_if_cancelled()
        fields = {
            "name": tensor.name,
            "shape": tensor.shape,
            "shapeSignature": tensor.shape_signature,
            "buffer": self._buffer(tensor.data),
            "quantization": _quantization(tensor, indices),
            "sparsity": tensor.sparsity,
            "type": self._schema.code("TensorType", tensor.dtype.upper()),
            "isVariable": tensor.is_variable,
            **tensor.carried,
        }
        return Table("Tensor", fields)

    def _operator(self, operator: Operator, indices: Indices) -> Table:
        self._progress.raise_if_cancelled()
        code = operator.kind, operator.custom_name
        # One code serves all of its users.
        self._versions[code] = max(operator.version, self._versions.get(code, operator.version))
        fields = {
            "opcodeIndex": self._codes.setdefault(code, len(self._codes)),
            "inputs": [indices[id] for id in operator.inputs],
            "outputs": [indices[id] for id in operator.outputs],
            "intermediates": [indices[id] for id in operator.intermediates] or None,
            "customOptions": operator.custom_options,
            **operator.carried,
        }
        if mutated := list(fields.get("mutatingVariableInputs", ())):
            # It has to be as long as the inputs, and a bias may have been added to those.
            count = len(operator.inputs)
            fields["mutatingVariableInputs"] = (mutated + [False] * count)[:count]
        if options := operator.options:
            in_second = options.name in self._schema.codes("BuiltinOptions2")
            fields["builtinOptions2" if in_second else "builtinOptions"] = options
        return Table("Operator", fields)

    def _code(self, kind: str, custom_name: str | None, version: int) -> Table:
        number = self._schema.code("BuiltinOperator", kind)
        fields = {
            "builtinCode": number,
            "deprecatedBuiltinCode": number if abs(number) < LARGE_CODE else LARGE_CODE,
            "customCode": custom_name,
            "version": version,
        }
        return Table("OperatorCode", fields)


def _quantization(tensor: Tensor, indices: Indices) -> Table | None:
    fields: dict[str, Any] = {}
    if tensor.stored_range:
        fields["min"], fields["max"] = tensor.stored_range
    if params := tensor.params:
        fields["scale"], fields["zeroPoint"] = params.scale, params.zero_point
        fields[AXIS] = params.axis
    if details := tensor.details:
        values = {
            name: indices[value] if name in DETAIL_REFERENCES else value
            for name, value in details.fields.items()
        }
        fields["details"] = Table(details.name, values)
        fields.setdefault(AXIS, values.get(AXIS))
    return Table("QuantizationParameters", fields) if fields else None


def _signature(signature: Signature, graph: Graph) -> Table:
    subgraph = graph.subgraphs[signature.subgraph]
    indices = _indices(subgraph)

    def entries(positions: Mapping[str, int], edge: tuple[TensorId, ...]) -> list[Table]:
        return [
            Table("TensorMap", {"name": name, "tensorIndex": indices[edge[position]]})
            for name, position in positions.items()
        ]

    fields = {
        "signatureKey": signature.key,
        "subgraphIndex": signature.subgraph,
        "inputs": entries(signature.inputs, subgraph.inputs),
        "outputs": entries(signature.outputs, subgraph.outputs),
    }
    return Table("SignatureDef", fields)
