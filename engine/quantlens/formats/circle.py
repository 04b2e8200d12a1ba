"""A Circle model as the .tflite that LiteRT can run."""

from dataclasses import replace

from quantlens.formats.schema import schema_for
from quantlens.graph import Graph, Operator, Subgraph, Tensor


def as_tflite(graph: Graph) -> Graph:
    """Circle's own operators and types become unknown ones, so that LiteRT's error names them."""
    if graph.format == "tflite":
        return graph
    return replace(
        graph, subgraphs=tuple(map(_subgraph, graph.subgraphs)), format="tflite", carried={}
    )


def _subgraph(subgraph: Subgraph) -> Subgraph:
    tensors = {id: _tensor(tensor) for id, tensor in subgraph.tensors.items()}
    return replace(subgraph, tensors=tensors, operators=tuple(map(_operator, subgraph.operators)))


def _tensor(tensor: Tensor) -> Tensor:
    schema = schema_for("tflite")
    shared_type = tensor.dtype.upper() in schema.codes("TensorType")
    shared_details = not tensor.details or tensor.details.name in schema.codes(
        "QuantizationDetails"
    )
    if shared_type and shared_details and "compressionType" not in tensor.carried:
        return tensor
    return replace(tensor, dtype="unknown_127", details=None)


def _operator(operator: Operator) -> Operator:
    if operator.kind in schema_for("tflite").codes("BuiltinOperator"):
        return operator
    return replace(operator, kind="CUSTOM", custom_name=f"Circle's {operator.kind}", options=None)
