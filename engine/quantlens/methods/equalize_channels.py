"""Raise the channels around a depthwise layer towards the range of their tensor.

After Nagel et al., "Data-Free Quantization Through Weight Equalization and Bias Correction", 2019.
Going into a depthwise layer this is free: both layers have a scale for each of these channels, so
their weights round as before. Coming out of one, the next layer's weights pay for what the
activation gains, so the two meet halfway. Between plain convolutions it does more harm than good.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from quantlens.calibrate import Stats, TensorStats
from quantlens.graph import Array, Graph, Operator
from quantlens.methods.base import Measurements, Method, Needs, Stage, Trial
from quantlens.methods.rescaling.rewrite import Scaling, rescaled
from quantlens.ops.linear import as_linear
from quantlens.ops.sharing import shared_weights
from quantlens.passes.base import Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons.accuracy import EQUALIZED, NOT_EQUALIZED
from quantlens.recipe import INTEGER_MODES, Selection

# These commute with scaling a channel. RELU6 does only below 6, and no channel is raised past
# what its tensor already reaches, so on the data it changes nothing.
_COMMUTING = {"RELU", "RELU6", "LEAKY_RELU", "PRELU", "MAX_POOL_2D", "AVERAGE_POOL_2D", "PAD"}
_COMMUTING_FUSED = (0, 1, 3)  # None, RELU and RELU6.

_DEPTHWISE = "DEPTHWISE_CONV_2D"
_HEADROOM = 1.3  # Other samples will reach further in some channels.
_MOST_GAIN = 32.0


class EqualizeChannels(Method):
    setting = "equalize_channels"
    needs = Needs.SAMPLES  # The tensors that it makes have to be measured.
    counts_when_off = True
    # Together the two raise nearly dead channels so far that other samples saturate them.
    trials = (
        Trial(
            {"equalize_channels": True, "rescale_channels": False},
            Stage.RESCALING,
            only_for_best=True,
        ),
    )

    def rewrite(self, measured: Measurements) -> Pass[Scaling]:
        return Pass(
            self.setting, lambda graph: list(_find(graph, measured.stats)), _rewrite, _objection
        )


def _owns_constants(graph: Graph, layer: Operator) -> bool:
    constants = [graph.tensors[id] for id in layer.inputs[1:] if id]
    is_own = all(each.has_values and len(graph.uses(each.id)) == 1 for each in constants)
    is_own = is_own and layer.id not in shared_weights(graph)
    return (
        layer.kind in ("CONV_2D", "DEPTHWISE_CONV_2D") and is_own and bool(as_linear(layer, graph))
    )


def _is_grouped(graph: Graph, layer: Operator) -> bool:
    input, weights = (graph.tensors[str(id)] for id in layer.inputs[:2])
    return input.shape[3] != weights.shape[3]


def _chain(graph: Graph, reader: Operator) -> list[Operator]:
    """From the nearest layer before `reader` to it; empty if anything between minds a scaling."""
    chain = [reader]
    while len(graph.uses(id := str(chain[0].inputs[0]))) == 1 and (writer := graph.writers.get(id)):
        chain.insert(0, writer)
        if writer.option("fusedActivationFunction") not in _COMMUTING_FUSED:
            break
        if _owns_constants(graph, writer):
            return chain
        if writer.kind not in _COMMUTING:
            break
        if graph.tensors[str(writer.inputs[0])].shape[-1:] != graph.tensors[id].shape[-1:]:
            break  # A PAD that adds channels.
    return []


def _gains(stats: TensorStats) -> Array:
    assert stats.channels is not None
    low, high = min(stats.range.low, 0.0), max(stats.range.high, 0.0)
    used = np.maximum(
        stats.channels.highs / (high or np.inf), stats.channels.lows / (low or -np.inf)
    )
    # A channel that never moved says nothing about how far it can.
    return np.where(used > 0, np.clip(1 / np.maximum(used * _HEADROOM, 1 / _MOST_GAIN), 1, None), 1)


def _find(graph: Graph, stats: Stats) -> Iterator[Scaling]:
    for reader in graph.operators.values():
        chain = _chain(graph, reader) if _owns_constants(graph, reader) else []
        if not chain or _DEPTHWISE not in (chain[0].kind, reader.kind):
            continue
        if reader.kind != _DEPTHWISE and _is_grouped(graph, reader):
            continue
        between = tuple(operator.outputs[0] for operator in chain[:-1])
        width = graph.tensors[str(chain[0].inputs[1])].shape[
            3 if chain[0].kind == _DEPTHWISE else 0
        ]
        measured = (stats[id] for id in between if id in stats)
        seen = [each for each in measured if each.channels and each.channels.sums.size == width]
        if (
            not seen
            or len(seen) < len(between)
            or not np.isfinite([each.range for each in seen]).all()
        ):
            continue
        gains = np.min([_gains(each) for each in seen], axis=0).astype(np.float32)
        if reader.kind != _DEPTHWISE:
            gains = np.sqrt(gains)
        if raised := int((gains > 1).sum()):
            labels = {"writer": chain[0].label, "reader": reader.label}
            reason = EQUALIZED(channels=raised, most=float(gains.max()), **labels)
            yield Scaling(
                operators=tuple(each.id for each in chain),
                reason=reason,
                factors=dict.fromkeys(between, gains),
                layers=(chain[0], reader),
            )


def _objection(graph: Graph, pair: Scaling, selection: Selection) -> Reason | None:
    writer, *_, reader = (graph.operators[id] for id in pair.operators)
    settings = [selection.settings(layer) for layer in (writer, reader)]
    if any(each.mode not in INTEGER_MODES for each in settings):
        why = "they are not both integer"
    elif reader.kind != _DEPTHWISE and settings[1].weight_bits == 4:
        why = "the second one's 4-bit weights would lose more than the activation gains"
    elif not selection.ranges.keys().isdisjoint(
        {*pair.factors, *writer.inputs[1:], *reader.inputs[1:]}
    ):
        why = "a rule sets a range there"
    else:
        return None
    return NOT_EQUALIZED(writer=writer.label, reader=reader.label, why=why)


def _rewrite(graph: Graph, pairs: Sequence[Scaling]) -> Rewritten:
    return rescaled(graph, pairs, "equalized")


METHOD = EqualizeChannels()
