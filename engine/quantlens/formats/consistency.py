"""What the rest of the engine takes for granted about a graph, checked once as it is read.

The shapes of activations are not among it: LiteRT works those out again, so a sound file may hold
stale ones or none.
"""

import math
from collections.abc import Container

from quantlens.formats import limits
from quantlens.formats.calls import check_calls
from quantlens.formats.operands import check_operands
from quantlens.formats.refusals import Damage
from quantlens.graph import Graph, Operator, Subgraph, Tensor, TensorId
from quantlens.graph.encoding import BITS, stored_size
from quantlens.graph.model import UNPACKERS
from quantlens.graph.sparse import sparsity_fault


def check_consistency(graph: Graph, file_bytes: int) -> None:
    constant_bytes = 0
    for subgraph in graph.subgraphs:
        used = subgraph.referenced()
        for tensor in subgraph.tensors.values():
            if fault := _shape_fault(tensor, used) or _data_fault(tensor) or _scale_fault(tensor):
                raise Damage(f"tensor {tensor.name or tensor.id!r} {fault}")
            constant_bytes += _dense_bytes(tensor) if tensor.data else 0
        _check_order(subgraph)
        for operator in subgraph.operators:
            check_operands(operator, graph)
    limits.UNSHARED_CONSTANTS.check(constant_bytes, file_bytes)
    custom = {operator.custom_options for operator in graph.operators.values()}
    limits.CUSTOM_BYTES.check(sum(options.nbytes for options in custom if options))
    check_calls(graph)


def _dense_bytes(tensor: Tensor) -> int:
    return stored_size(tensor.dtype, tensor.size) if tensor.dtype in BITS else 0


def _shape_fault(tensor: Tensor, used: Container[TensorId]) -> str | None:
    limits.RANK.check(max(len(tensor.shape), len(tensor.free_shape)))
    if min(tensor.shape, default=0) < 0 and (tensor.data or tensor.id in used):
        return "has a negative size"
    # A 0 would hide the other sizes, which NumPy still has to multiply.
    limits.ELEMENTS.check(abs(math.prod(filter(None, tensor.shape))))
    return None


def _data_fault(tensor: Tensor) -> str | None:
    if tensor.sparsity:
        return sparsity_fault(tensor)
    if tensor.data and tensor.has_values and tensor.data.nbytes < _dense_bytes(tensor):
        return "has fewer bytes than its shape needs"
    return None


def _scale_fault(tensor: Tensor) -> str | None:
    if (params := tensor.params) is None:
        return None
    scales = len(params.scale)
    if len(params.zero_point) != scales:
        return f"has {scales:,} scales but {len(params.zero_point):,} zero points"
    if scales == 1 or not (tensor.shape or tensor.data):
        return None
    if params.axis < 0 or tensor.shape[params.axis : params.axis + 1] != (scales,):
        return f"has {scales:,} scales, which is not the size of its axis {params.axis}"
    return None


def _check_order(subgraph: Subgraph) -> None:
    """Each tensor must be written once, and before it is read."""
    unwritten = {id: operator for operator in subgraph.operators for id in operator.outputs}
    tensors = subgraph.tensors
    given = {*subgraph.inputs, *(id for id, tensor in tensors.items() if tensor.data)}
    values = given | unwritten.keys()
    for operator in subgraph.operators:
        for id in operator.inputs:
            if id in unwritten and not _reads_last_run(operator, tensors[id], unwritten[id]):
                raise Damage(f"{operator.label} reads {tensors[id].name!r} before it is written")
        for id in operator.outputs:
            if id not in unwritten or id in given:
                raise Damage(f"{operator.label} writes {tensors[id].name!r}, which has a value")
            del unwritten[id]
        if not values.isdisjoint(operator.intermediates):
            raise Damage(f"{operator.label} has an intermediate that holds another value")


def _reads_last_run(reader: Operator, tensor: Tensor, writer: Operator) -> bool:
    """A variable keeps its value between runs. Unpacking must not lead in a circle, though."""
    unpacks = reader.kind in UNPACKERS and writer.kind in UNPACKERS
    return tensor.is_variable and reader is not writer and not unpacks
