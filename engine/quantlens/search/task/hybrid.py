"""Hybrid forms of a plan: integer weights in every layer, and float between the layers.

A hybrid kernel finds a scale for each row of its input as it runs. That suits transformers, whose
activations have outliers that no fixed scale can hold, and XNNPACK runs it about as fast as int8.
"""

from collections.abc import Iterator

import numpy as np

from quantlens.cost.operations import is_mostly_dense
from quantlens.graph import Operator, OperatorId
from quantlens.ops import HYBRID, spec_for
from quantlens.ops.arithmetic import products
from quantlens.targets import TARGETS
from quantlens.workspace import Snapshot

Modes = dict[OperatorId, str]

_FLOAT_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)  # Of the layers' products, on each further rung.
_LARGE_CONSTANT = 0.002  # As a share of all the constants' values.


def suits_hybrid(plain: Snapshot) -> bool:
    settings = plain.recipe.settings
    has_kernels = not TARGETS[settings.target].is_device and not settings.strict
    return has_kernels and is_mostly_dense(plain.source)


def is_hybrid_layer(operator: Operator, plain: Snapshot) -> bool:
    """XNNPACK has no hybrid depthwise kernel, and a lookup rounds no input."""
    spec = spec_for(operator)
    has_weights = HYBRID in spec.kernels and bool(spec.weight_slots(operator, plain.graph))
    return has_weights and not spec.table and operator.kind != "DEPTHWISE_CONV_2D"


def hybrid_ladder(plain: Snapshot, is_size_limited: bool) -> list[Modes]:
    """All layers hybrid; then ever more of them in float, those with the worst outliers first."""
    modes = dict(_all_hybrid(plain))
    layers = [each for each in plain.graph.operators.values() if is_hybrid_layer(each, plain)]
    layers.sort(key=lambda each: -_peakedness(each, plain))
    work = np.cumsum([products(each, plain.graph) for each in layers])
    counts = [int(np.searchsorted(work, share * work[-1])) for share in _FLOAT_SHARES if layers]
    counts = sorted({0, *counts, *([] if is_size_limited else [len(layers)])})
    return [modes | {each.id: "weight_only" for each in layers[:count]} for count in counts]


def _all_hybrid(plain: Snapshot) -> Iterator[tuple[OperatorId, str]]:
    """A table of positions is no layer's weights, so only float16 can make it smaller."""
    graph = plain.graph
    large = _LARGE_CONSTANT * sum(each.size for each in graph.tensors.values() if each.data)
    for operator in graph.operators.values():
        operands = (graph.tensors[id] for id in operator.inputs if id)
        mode = "dynamic"
        if operator.kind == "DEPTHWISE_CONV_2D":
            mode = "weight_only"
        elif operator.kind in ("ADD", "MUL") and any(
            each.data and each.is_float and each.size > large for each in operands
        ):
            mode = "float16"
        yield operator.id, mode


def _peakedness(layer: Operator, plain: Snapshot) -> float:
    """How far the widest channel of its input reaches beyond a typical one."""
    stats = (plain.stats or {}).get(str(layer.inputs[0]))
    if not stats or not stats.channels:
        return 0.0
    reach = np.maximum(-stats.channels.lows, stats.channels.highs)
    return float(np.nan_to_num(reach.max() / (np.median(reach) or np.inf)))
