"""From tensors and operators to the schema's tables."""

from collections.abc import Mapping
from typing import Any

from quantlens.formats.schema import LARGE_CODE, Schema
from quantlens.graph import Constant, Graph, Operator, Signature, Subgraph, Tensor, TensorId
from quantlens.graph.model import DETAIL_REFERENCES

_SCHEMA_VERSION = 3

Indices = Mapping[TensorId | None, int]


def _indices(subgraph: Subgraph) -> Indices:
    return {None: -1, **{id: index for index, id in enumerate(subgraph.tensors)}}


class Packer:
    """Numbers the buffers and the operator codes as it meets them."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._new = schema.new
        self._codes: dict[tuple[str, str | None], tuple[int, Any]] = {}
        self.buffer_indices: dict[Constant, int] = {}

    def model(self, graph: Graph) -> Any:
        """The whole model but for its buffers."""
        subgraphs = [self._subgraph(subgraph) for subgraph in graph.subgraphs]
        return self._new(
            "Model",
            subgraphs=subgraphs,
            operatorCodes=[code for _, code in self._codes.values()],
            signatureDefs=[self._signature(each, graph) for each in graph.signatures],
            metadata=[
                self._new("Metadata", name=name, buffer=self._buffer(constant))
                for name, constant in graph.metadata
            ],
            metadataBuffer=[self._buffer(each) for each in graph.unnamed_metadata] or None,
            **{"version": _SCHEMA_VERSION, **graph.carried},
        )

    def _buffer(self, constant: Constant | None) -> int:
        if constant is None:
            return 0
        return self.buffer_indices.setdefault(constant, len(self.buffer_indices) + 1)

    def _subgraph(self, subgraph: Subgraph) -> Any:
        indices = _indices(subgraph)
        return self._new(
            "SubGraph",
            name=subgraph.name or None,
            tensors=[self._tensor(tensor, indices) for tensor in subgraph.tensors.values()],
            operators=[self._operator(operator, indices) for operator in subgraph.operators],
            inputs=[indices[id] for id in subgraph.inputs],
            outputs=[indices[id] for id in subgraph.outputs],
            **subgraph.carried,
        )

    def _tensor(self, tensor: Tensor, indices: Indices) -> Any:
        return self._new(
            "Tensor",
            name=tensor.name,
            type=self._schema.code("TensorType", tensor.dtype.upper()),
            shape=tensor.shape,
            shapeSignature=tensor.shape_signature,
            buffer=self._buffer(tensor.data),
            quantization=self._quantization(tensor, indices),
            isVariable=tensor.is_variable,
            sparsity=tensor.sparsity,
            **tensor.carried,
        )

    def _quantization(self, tensor: Tensor, indices: Indices) -> Any:
        fields: dict[str, Any] = {}
        if tensor.stored_range:
            fields["min"], fields["max"] = tensor.stored_range
        if params := tensor.params:
            fields["scale"], fields["zeroPoint"] = params.scale, params.zero_point
            fields["quantizedDimension"] = params.axis
        if details := tensor.details:
            values = {
                name: indices[value] if name in DETAIL_REFERENCES else value
                for name, value in details.fields.items()
            }
            fields["details"] = self._new(details.name, **values)
            fields["detailsType"] = self._schema.code("QuantizationDetails", details.name)
        return self._new("QuantizationParameters", **fields) if fields else None

    def _operator(self, operator: Operator, indices: Indices) -> Any:
        fields = dict(operator.carried)
        if options := operator.options:
            second = "2" if options.name in self._schema.codes("BuiltinOptions2") else ""
            fields[f"builtinOptions{second}"] = self._new(options.name, **options.fields)
            fields[f"builtinOptions{second}Type"] = self._schema.code(
                f"BuiltinOptions{second}", options.name
            )
        if operator.custom_options:
            fields["customOptions"] = operator.custom_options.read()
        return self._new(
            "Operator",
            opcodeIndex=self._code_index(operator),
            inputs=[indices[id] for id in operator.inputs],
            outputs=[indices[id] for id in operator.outputs],
            intermediates=[indices[id] for id in operator.intermediates] or None,
            **fields,
        )

    def _code_index(self, operator: Operator) -> int:
        key = operator.kind, operator.custom_name
        if key not in self._codes:
            number = self._schema.code("BuiltinOperator", operator.kind)
            code = self._new(
                "OperatorCode",
                builtinCode=number,
                deprecatedBuiltinCode=min(number, LARGE_CODE),
                customCode=operator.custom_name,
                version=operator.version,
            )
            self._codes[key] = len(self._codes), code
        index, code = self._codes[key]
        code.version = max(code.version, operator.version)  # One code serves all of its users.
        return index

    def _signature(self, signature: Signature, graph: Graph) -> Any:
        subgraph = graph.subgraphs[signature.subgraph]
        indices = _indices(subgraph)

        def entries(positions: Mapping[str, int], edge: tuple[TensorId, ...]) -> list[Any]:
            return [
                self._new("TensorMap", name=name, tensorIndex=indices[edge[position]])
                for name, position in positions.items()
            ]

        return self._new(
            "SignatureDef",
            signatureKey=signature.key,
            subgraphIndex=signature.subgraph,
            inputs=entries(signature.inputs, subgraph.inputs),
            outputs=entries(signature.outputs, subgraph.outputs),
        )
