"""Replace operators that TFLite Micro lacks, or computes wrongly, with equal ones that it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from quantlens.graph import Graph, Operator, Subgraph, Tensor
from quantlens.ops.targets.micro import LSTM_INPUTS, SEQUENCE_LSTM, pads_its_batches
from quantlens.ops.targets.target import operand
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.targets import REWRITTEN_FOR_TARGET


@dataclass(frozen=True, eq=False, kw_only=True)
class StandIn(Match):
    new: Sequence[Operator]
    tensors: Sequence[Tensor]


def _stand_in(
    old: Operator, what: str, new: Sequence[Operator], tensors: Sequence[Tensor] = ()
) -> StandIn:
    reason = REWRITTEN_FOR_TARGET(operator=old.label, what=what)
    return StandIn(operators=(old.id,), reason=reason, new=new, tensors=tensors)


def _find(graph: Graph) -> Iterator[StandIn]:
    for old in graph.operators.values():
        if old.kind == SEQUENCE_LSTM and len(old.inputs) < LSTM_INPUTS:
            inputs = tuple(map(old.input, range(LSTM_INPUTS)))
            yield _stand_in(old, "got its four last slots", [replace(old, inputs=inputs)])
        elif old.kind == "SELECT" and _selects_elements(old, graph):
            new = replace(old, id=f"{old.id}/v2", kind="SELECT_V2", options=None, version=1)
            yield _stand_in(old, "became SELECT_V2", [new])
        elif pads_its_batches(old, graph):
            yield from _padded_apart(old, graph)


def _selects_elements(select: Operator, graph: Graph) -> bool:
    """With a vector for its condition, SELECT picks whole rows, and SELECT_V2 columns."""
    return operand(select, 0, graph).shape in ((), graph.tensors[select.outputs[0]].shape)


def _padded_apart(old: Operator, graph: Graph) -> Iterator[StandIn]:
    input, output = operand(old, 0, graph), graph.tensors[old.outputs[0]]
    spatial = operand(old, 2, graph).values()
    if spatial.shape != (len(input.shape) - 2, 2) or -1 in input.free_shape[1:]:
        return
    widths = np.pad(spatial, ((1, 1), (0, 0)))
    amounts, none = (
        Tensor.constant(f"{output.id}/{label}", f"{output.name}/{label}", values)
        for label, values in (("paddings", widths), ("no_paddings", np.zeros_like(spatial)))
    )
    shape = tuple(int(size) for size in widths.sum(axis=1) + input.shape)
    padded = replace(
        output,
        id=f"{output.id}/padded",
        name=f"{output.name}/padded",
        shape=shape,
        shape_signature=input.shape_signature and (input.free_shape[0], *shape[1:]),
    )
    pad = Operator(f"{old.id}/pad", "PAD", (input.id, amounts.id), (padded.id,), version=2)
    rest = replace(old, inputs=(padded.id, old.inputs[1], none.id))
    yield _stand_in(old, "now has its padding done by PAD", [pad, rest], [amounts, none, padded])


def _rewrite(graph: Graph, matches: Sequence[StandIn]) -> Rewritten:
    by_id = {match.operators[0]: match for match in matches}

    def rewritten(subgraph: Subgraph) -> Subgraph:
        operators: list[Operator] = []
        tensors: list[Tensor] = []
        for operator in subgraph.operators:
            match = by_id.get(operator.id)
            operators += match.new if match else [operator]
            tensors += match.tensors if match else []
        return subgraph.rewritten(operators, tensors)

    changed = {graph.operators[id].outputs[0]: match.reason for id, match in by_id.items()}
    return Rewritten(graph.with_subgraphs(map(rewritten, graph.subgraphs)), changed=changed)


STAND_INS = Pass("target", lambda graph: list(_find(graph)), _rewrite)
