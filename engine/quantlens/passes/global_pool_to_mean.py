"""Rewrite an average pool over the whole image as MEAN.

A pool keeps its input's scale, though an average spans far less; MEAN has a scale of its own.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from quantlens.graph import Graph, Operator, Subgraph, Table, Tensor
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons.accuracy import POOL_AS_MEAN


def _find(graph: Graph) -> list[Match]:
    return [
        Match(operators=(pool.id,), reason=POOL_AS_MEAN(operator=pool.label))
        for pool in graph.operators.values()
        if pool.kind == "AVERAGE_POOL_2D" and _is_global(graph, pool)
    ]


def _is_global(graph: Graph, pool: Operator) -> bool:
    input, output = graph.tensors[str(pool.inputs[0])], graph.tensors[pool.outputs[0]]
    window = pool.option("filterHeight"), pool.option("filterWidth")
    is_plain = input.is_float and not pool.option("fusedActivationFunction")
    return is_plain and input.free_shape[1:3] == window and output.shape[1:3] == (1, 1)


def _rewrite(graph: Graph, matches: Sequence[Match]) -> Rewritten:
    reasons = {match.operators[0]: match.reason for match in matches}

    def rewritten(subgraph: Subgraph) -> Subgraph:
        operators, constants = [], []
        for operator in subgraph.operators:
            if operator.id in reasons:
                output = graph.tensors[operator.outputs[0]]
                axes = Tensor.constant(
                    f"{output.id}/axes", f"{output.name}/axes", np.array([1, 2], np.int32)
                )
                constants.append(axes)
                operator = replace(
                    operator,
                    id=f"{operator.id}/mean",
                    kind="MEAN",
                    inputs=(operator.inputs[0], axes.id),
                    options=Table("ReducerOptions", {"keepDims": True}),
                    version=1,
                )
            operators.append(operator)
        return subgraph.rewritten(operators, constants)

    changed = {graph.operators[id].outputs[0]: reason for id, reason in reasons.items()}
    return Rewritten(graph.with_subgraphs(map(rewritten, graph.subgraphs)), changed=changed)


GLOBAL_POOL_TO_MEAN = Pass("global_pool_to_mean", _find, _rewrite)
