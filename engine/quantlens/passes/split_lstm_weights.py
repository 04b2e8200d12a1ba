"""Rewrite a float LSTM of the basic kernel as the operator with one weight tensor a gate."""

from collections.abc import Mapping

from quantlens.graph import Graph, Operator, OperatorId, Subgraph, Tensor
from quantlens.ops import spec_for
from quantlens.passes.base import Match, Pass
from quantlens.passes.lstm.affine import Unfit, plain_constant
from quantlens.passes.lstm.cell import Block, Cell, Gate, Offset
from quantlens.passes.lstm.layer import Fusion, Layer
from quantlens.passes.lstm.objections import kernel_objection, rule_objection, size_objection
from quantlens.passes.lstm.rewrite import rewrite
from quantlens.reasons import Reason
from quantlens.reasons import passes as why
from quantlens.recipe import INTEGER_MODES, Selection

_BASIC_GATES = ("input", "cell", "forget", "output")


def _find(graph: Graph) -> list[Match]:
    matches: list[Match] = []
    for subgraph in graph.subgraphs:
        positions = {operator.id: index for index, operator in enumerate(subgraph.operators)}
        for lstm in subgraph.operators:
            if not _is_basic(graph, lstm):
                continue
            try:
                layers = (_layer(graph, subgraph, lstm, positions),)
            except Unfit as unfit:
                matches.append(Match(operators=(lstm.id,), reason=unfit.reason, near_miss=True))
            else:
                reason = why.LSTM_SPLIT(operator=lstm.label)
                matches.append(
                    Fusion(
                        operators=(lstm.id,), reason=reason, subgraph=subgraph.index, layers=layers
                    )
                )
    return matches


def _is_basic(graph: Graph, operator: Operator) -> bool:
    basic = operator.kind == "LSTM" and operator.option("kernelType")
    whole = len(list(operator.uses())) == 5 and len(operator.outputs) == 4
    return bool(basic) and whole and graph.tensors[operator.outputs[0]].is_float


def _layer(
    graph: Graph, subgraph: Subgraph, lstm: Operator, positions: Mapping[OperatorId, int]
) -> Layer:
    x, previous_h, weights, bias, previous_c = map(str, lstm.inputs)
    h, c, *scratch = lstm.outputs
    if exposed := list(filter(graph.uses, scratch)):
        raise Unfit(why.LSTM_READ_INSIDE(exposed))

    # The kernel writes the new state over the old, which later readers and later calls then see.
    states = previous_h, previous_c
    kept = [id for id in states if graph.tensors[id].is_variable]
    keeps_state = len(kept) == 2 and not any(id in graph.writers for id in states)
    for id in states:
        readers = [positions.get(use.reader, len(positions)) for use in graph.uses(id)]
        given = id in subgraph.inputs or id in graph.writers or graph.tensors[id].data
        unshared = len(readers) == 1 if keeps_state else given and id not in kept
        if max(readers) > positions[lstm.id] or not unshared:
            raise Unfit(why.LSTM_STATE_OVERWRITTEN([id], operator=lstm.label))
    return Layer(
        anchor=lstm,
        stem=h,
        cell=_cell(plain_constant(graph, weights), plain_constant(graph, bias)),
        steps=1,
        input=[(x,)],
        initial_h=previous_h,
        initial_c=previous_c,
        keeps_state=keeps_state,
        final_h=(h,),
        final_c=(c,),
        held_h=(h,),
        held_c=(c,),
    )


def _cell(weights: Tensor, bias: Tensor) -> Cell:
    units, columns = weights.shape[0] // 4, range(weights.shape[1])
    gates = {}
    for position, name in enumerate(_BASIC_GATES):
        rows = range(position * units, (position + 1) * units)
        inputs, recurrent = (Block(weights, rows, c) for c in (columns[:-units], columns[-units:]))
        gates[name] = Gate((inputs,), recurrent, (Offset(bias, rows),))
    return gates


def _objection(graph: Graph, fusion: Fusion, selection: Selection) -> Reason | None:
    settings = selection.recipe.settings
    # Where the basic kernel would stay float as well, there is nothing to lose.
    is_integer = INTEGER_MODES.get(settings.mode) in spec_for(fusion.layers[0].anchor).kernels
    return (
        rule_objection(graph, fusion, selection)
        or (kernel_objection(settings) if is_integer else None)
        or size_objection(fusion, settings)
    )


SPLIT_LSTM_WEIGHTS = Pass("split_lstm_weights", _find, rewrite, _objection)
