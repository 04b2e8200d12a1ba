"""Rewrite the GATHER of a tied embedding as EMBEDDING_LOOKUP.

GATHER takes one scale for its whole table. The lookup reads a scale for each row or block, as the
output layer does, so the two can read the same bytes.
"""

from collections.abc import Iterator
from dataclasses import replace

from quantlens.graph import Graph, Operator
from quantlens.ops import HYBRID
from quantlens.ops.sharing import shared_weights
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import FREE, as_kind, index_constant, of_kind, sizes
from quantlens.reasons.sharing import GATHER_AS_LOOKUP
from quantlens.recipe import Selection
from quantlens.targets.available import available_kernel


def _find(graph: Graph) -> Iterator[Edit]:
    for gather in of_kind(graph, "GATHER"):
        is_tied = not all(each.is_lookup for each in shared_weights(graph).get(gather.id, ()))
        table, ids = graph.operand(gather, 0), graph.operand(gather, 1)
        picks_rows = not gather.option("axis") and not gather.option("batchDims")
        is_plain = picks_rows and ids.dtype == "int32" and len(table.shape) == 2
        shape = (*ids.free_shape, table.shape[-1])
        if is_tied and is_plain and sizes(graph, ids.id).count(FREE) == shape.count(FREE) <= 1:
            yield _as_lookup(graph, gather, shape)


def _as_lookup(graph: Graph, gather: Operator, shape: tuple[int, ...]) -> Edit:
    table, ids = graph.operand(gather, 0), graph.operand(gather, 1)
    output, count = graph.tensors[gather.outputs[0]], FREE if FREE in shape else ids.size
    flat = replace(
        ids,
        id=f"{output.id}/ids",
        name=f"{output.name}/ids",
        shape=(ids.size,),
        shape_signature=(count,),
        data=None,
    )
    rows = replace(
        output,
        id=f"{output.id}/rows",
        name=f"{output.name}/rows",
        shape=(ids.size, shape[-1]),
        shape_signature=(count, shape[-1]),
    )
    shapes = index_constant(flat, "shape", [count]), index_constant(rows, "shape", shape)
    return Edit(
        operators=(gather.id,),
        reason=GATHER_AS_LOOKUP(operator=gather.label),
        added=(
            Operator(f"{gather.id}/flatten", "RESHAPE", (ids.id, shapes[0].id), (flat.id,)),
            Operator(f"{gather.id}/lookup", "EMBEDDING_LOOKUP", (flat.id, table.id), (rows.id,)),
            as_kind(gather, "RESHAPE", [rows.id, shapes[1].id]),
        ),
        tensors=(flat, rows, *shapes),
        bounded_by={rows.id: output.id},
        noted=(output.id,),
    )


def _is_needed(graph: Graph, edit: Edit, selection: Selection) -> bool:
    """Only where the lookup has finer scales to offer, and no rule is about the GATHER's result."""
    gather = graph.operators[edit.operators[0]]
    settings = selection.settings(gather)
    lookup = replace(gather, kind="EMBEDDING_LOOKUP", inputs=gather.inputs[::-1], options=None)
    kernel = available_kernel(lookup, graph, HYBRID, settings)
    return (
        settings.share_weights
        and settings.mode in ("int8", "int16x8", "dynamic")
        and gather.outputs[0] not in selection.named
        and bool(kernel and kernel.per_channel and not kernel.obstacle)
    )


GATHER_TO_LOOKUP = edit_pass("gather_to_lookup", _find, _is_needed)
