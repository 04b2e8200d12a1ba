"""Rewrite a convolution over one input channel as the equal depthwise one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from quantlens.graph import ComputedConstant, Graph, Operator, Subgraph, Table, Tensor
from quantlens.graph.encoding import stored_size
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons import passes as why
from quantlens.recipe import Selection
from quantlens.recipe.settings import SETTINGS

_DILATED_VERSION = 2


def _find(graph: Graph) -> list[Match]:
    matches = []
    for conv in graph.operators.values():
        if conv.kind != "CONV_2D":
            continue
        input, weights = (graph.tensors[str(id)] for id in conv.inputs[:2])
        if input.is_float and input.free_shape[3:] == weights.shape[3:] == (1,):
            # The depthwise kernel crashes without a bias.
            fits = weights.is_float and weights.has_values and conv.input(2) is not None
            cause = why.DEPTHWISE if fits else why.DEPTHWISE_UNFIT
            reason = cause(operator=conv.label)
            matches.append(Match(operators=(conv.id,), reason=reason, near_miss=not fits))
    return matches


def _objection(graph: Graph, match: Match, selection: Selection) -> Reason | None:
    conv = graph.operators[match.operators[0]]
    for number, rule in enumerate(selection.recipe.rules, start=1):
        if rule.enabled and str(rule.op).upper() == conv.kind:
            return why.DEPTHWISE_RULE(operator=conv.label, rule=number)
    settings = selection.settings(conv)
    if settings.weight_bits == 4 and settings.mode in SETTINGS["weight_bits"].modes:
        return why.DEPTHWISE_NO_INT4(operator=conv.label)
    return None


def _rewrite(graph: Graph, matches: Sequence[Match]) -> Rewritten:
    convs = {id: graph.operators[id] for match in matches for id in match.operators}
    sources = dict.fromkeys(str(conv.inputs[1]) for conv in convs.values())
    filters = {id: _channels_last(graph.tensors[id]) for id in sources}

    def operators(subgraph: Subgraph) -> Iterator[Operator]:
        for each in subgraph.operators:
            yield _depthwise(each, filters[str(each.inputs[1])]) if each.id in convs else each

    result = graph.with_subgraphs(
        subgraph.rewritten(
            operators(subgraph), (new for id, new in filters.items() if id in subgraph.tensors)
        )
        for subgraph in graph.subgraphs
    )
    became = {id: (new.id,) for id, new in filters.items() if id not in result.tensors}
    return Rewritten(result, became)


def _channels_last(weights: Tensor) -> Tensor:
    channels, height, width, _ = weights.shape
    data = ComputedConstant(
        stored_size("float32", weights.size), lambda: [weights.values().transpose(3, 1, 2, 0)]
    )
    id, name = f"{weights.id}/depthwise", f"{weights.name}/depthwise"
    return Tensor(id, name, "float32", (1, height, width, channels), data=data)


def _depthwise(conv: Operator, weights: Tensor) -> Operator:
    fields = {**(conv.options.fields if conv.options else {}), "depthMultiplier": weights.shape[3]}
    dilated = {conv.option("dilationWFactor", 1), conv.option("dilationHFactor", 1)} != {1}
    return replace(
        conv,
        id=f"{conv.id}/depthwise",
        kind="DEPTHWISE_CONV_2D",
        inputs=(conv.inputs[0], weights.id, conv.inputs[2]),
        options=Table("DepthwiseConv2DOptions", fields),
        version=_DILATED_VERSION if dilated else 1,
    )


CONV_TO_DEPTHWISE = Pass("conv_to_depthwise", _find, _rewrite, _objection)
