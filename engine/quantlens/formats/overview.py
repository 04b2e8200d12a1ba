"""A model as it is, before any plan: what `quantlens inspect` shows."""

from collections.abc import Mapping
from typing import Any

from quantlens._util.text import finite
from quantlens.graph import Graph, Operator, Tensor, TensorId

Ranges = Mapping[TensorId, tuple[float, float]]


def overview(graph: Graph, measured: Ranges) -> dict[str, Any]:
    def names(ids: tuple[str, ...], positions: dict[str, int]) -> dict[str, str]:
        return {name: ids[position] for name, position in positions.items()}

    return {
        "format": 1,
        "model_format": graph.format,
        "bytes": graph.source.size if graph.source else None,
        "signatures": [
            {
                "key": key,
                "subgraph": index,
                "inputs": names(graph.subgraphs[index].inputs, dict(inputs)),
                "outputs": names(graph.subgraphs[index].outputs, dict(outputs)),
            }
            for key, index, inputs, outputs in graph.signatures
        ],
        "subgraphs": [
            {"name": each.name, "inputs": list(each.inputs), "outputs": list(each.outputs)}
            for each in graph.subgraphs
        ],
        "operators": [_operator(operator) for operator in graph.operators.values()],
        "tensors": [_tensor(tensor, measured.get(id)) for id, tensor in graph.tensors.items()],
        "metadata": [name for name, _ in graph.metadata],
        "attached_files": [attachment.name for attachment in graph.attachments or ()],
    }


def _operator(operator: Operator) -> dict[str, Any]:
    return {
        "id": operator.id,
        "kind": operator.kind,
        "custom_name": operator.custom_name,
        "version": operator.version,
        "inputs": list(operator.inputs),
        "outputs": list(operator.outputs),
    }


def _tensor(tensor: Tensor, measured: tuple[float, float] | None) -> dict[str, Any]:
    stored = tensor.stored_range
    return {
        "id": tensor.id,
        "name": tensor.name,
        "shape": list(tensor.free_shape),
        **tensor.encoding.to_json(),
        "bytes": tensor.data.nbytes if tensor.data else 0,
        "stored_range": stored and [finite(float(stored[0].min())), finite(float(stored[1].max()))],
        "measured_range": measured and list(map(finite, measured)),
    }
