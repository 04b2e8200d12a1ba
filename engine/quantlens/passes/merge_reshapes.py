"""Replace a chain of operators that only change a tensor's shape with one RESHAPE."""

from collections.abc import Iterator
from dataclasses import replace

from quantlens.graph import Graph, Operator
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.layout.permutations import is_reshape
from quantlens.passes.layout.region import transposition
from quantlens.passes.operands import (
    FREE,
    as_kind,
    index_constant,
    is_plain,
    of_kind,
    private_writer,
    sizes,
)
from quantlens.reasons.cleanup import RESHAPES_MERGED

_RESHAPES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS")


def _find(graph: Graph) -> Iterator[Edit]:
    steps = {
        each.id: each for each in of_kind(graph, *_RESHAPES, "TRANSPOSE") if _reshapes(graph, each)
    }
    for last in reversed(list(steps.values())):
        if last.id not in steps or not (last.kind == "RESHAPE" or _has_known_shape(graph, last)):
            continue
        chain = [last]
        while (before := private_writer(graph, chain[-1].inputs[0])) and before.id in steps:
            chain.append(steps.pop(before.id))
        if len(chain) > 1 or last.kind == "TRANSPOSE":
            yield _merged(graph, chain[::-1])


def _reshapes(graph: Graph, operator: Operator) -> bool:
    if operator.kind != "TRANSPOSE":
        return is_plain(graph, operator.inputs[0])
    order = transposition(graph, operator)
    return order is not None and is_reshape(sizes(graph, operator.inputs[0]), order)


def _has_known_shape(graph: Graph, operator: Operator) -> bool:
    shape = sizes(graph, operator.outputs[0])
    has_rank = bool(graph.tensors[operator.outputs[0]].shape)
    return has_rank and shape.count(FREE) <= 1 and 0 not in shape


def _merged(graph: Graph, chain: list[Operator]) -> Edit:
    input, last = str(chain[0].inputs[0]), chain[-1]
    output = graph.tensors[last.outputs[0]]
    if last.kind == "RESHAPE":
        new, tensors = replace(last, inputs=(input, *last.inputs[1:])), []
    else:
        tensors = [index_constant(output, "shape", sizes(graph, output.id))]
        new = as_kind(last, "RESHAPE", (input, tensors[0].id))
    return Edit(
        operators=tuple(each.id for each in chain),
        reason=RESHAPES_MERGED(operator=last.label),
        added=(new,),
        tensors=tuple(tensors),
        merged={each.outputs[0]: output.id for each in chain[:-1]},
    )


MERGE_RESHAPES = edit_pass("merge_reshapes", _find)
