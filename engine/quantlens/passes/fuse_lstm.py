"""Replace each LSTM cell that is written as basic operators with the runtime's own LSTM."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from quantlens.graph import Graph, Subgraph
from quantlens.passes.base import Match, Pass
from quantlens.passes.lstm.layer import Fusion
from quantlens.passes.lstm.lookalikes import find_gru
from quantlens.passes.lstm.loops import find_loop
from quantlens.passes.lstm.objections import (
    gain_objection,
    kernel_objection,
    rule_objection,
    size_objection,
)
from quantlens.passes.lstm.on_target import target_objection, widened
from quantlens.passes.lstm.rewrite import rewrite
from quantlens.passes.lstm.steps import Step, find_step
from quantlens.passes.lstm.unrolled import find_unrolled
from quantlens.reasons import Reason
from quantlens.reasons.runtimes import LSTM_IN_CIRCLE
from quantlens.recipe import Selection


class _Survey(NamedTuple):
    steps: list[Step]
    near_misses: list[Match]


def _find(graph: Graph) -> Iterator[Match]:
    surveys = [_survey(graph, subgraph) for subgraph in graph.subgraphs]
    loops = [
        (subgraph, operator)
        for subgraph in graph.subgraphs
        for operator in subgraph.operators
        if operator.kind == "WHILE"
    ]
    looped = {index for _, loop in loops for index in loop.callees}
    for subgraph, (steps, near_misses) in zip(graph.subgraphs, surveys, strict=True):
        yield from near_misses
        if steps and subgraph.index not in looped:
            yield from find_unrolled(graph, subgraph, steps)
    for subgraph, loop in loops:
        steps, near_misses = surveys[loop.callees[1]]
        if near_misses:
            yield replace(near_misses[0], operators=(loop.id,))
        elif any(step.previous_c for step in steps):
            yield find_loop(graph, subgraph, loop, steps)


def _survey(graph: Graph, subgraph: Subgraph) -> _Survey:
    survey = _Survey([], [])
    for operator in subgraph.operators:
        if operator.kind in ("MUL", "ADD"):
            found = find_step(graph, operator) or find_gru(graph, operator)
            if isinstance(found, Step):
                survey.steps.append(found)
            elif found:
                survey.near_misses.append(found)
    return survey


def _objection(graph: Graph, fusion: Fusion, selection: Selection) -> Reason | None:
    if graph.format == "circle":
        return LSTM_IN_CIRCLE()
    settings = selection.recipe.settings
    return (
        target_objection(graph, fusion, settings)
        or rule_objection(graph, fusion, selection)
        or kernel_objection(settings)
        or size_objection(fusion, settings)
        or gain_objection(fusion, settings)
    )


FUSE_LSTM = Pass("fuse_lstm", lambda graph: list(_find(graph)), rewrite, _objection, widens=widened)
