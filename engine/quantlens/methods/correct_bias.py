"""Add to each bias the mean error that its layer's rounded weights leave."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from quantlens.graph import Array, Encoding, Graph, Operator
from quantlens.graph.values import decode, encode
from quantlens.methods.base import Method
from quantlens.ops.linear import Linear, as_linear
from quantlens.plan.draft import Draft
from quantlens.plan.fitting import planned_bias, shift_bias, shiftable_layers
from quantlens.reasons.accuracy import BIAS_CORRECTED

_FREE_SIDE = (
    256  # With a free height and width the share of padding is unknown, and taken as slight.
)


class CorrectBias(Method):
    setting = "correct_bias"
    trials = ()  # It is on by default.

    def adjust_layers(self, draft: Draft, operators: Sequence[Operator]) -> None:
        """Layers that share their weights and bias get one correction, and so go on sharing."""
        alike = defaultdict(list)
        for layer, weights in shiftable_layers(draft, operators):
            if layer.id not in draft.refinements.layers and (
                linear := _correctable(draft, layer, weights)
            ):
                input = draft.reads.get(layer.use(0))
                scale = input and input.encoding.params and input.encoding.params.largest_scale
                bias = layer.input(2), planned_bias(draft, layer).encoding, scale
                alike[linear, str(layer.inputs[1]), weights, bias].append(layer)

        for (linear, weights_id, encoding, _), layers in alike.items():
            if layers[0].id not in draft.mean_inputs:
                total = sum(_mean_patch(draft, layer, linear) for layer in layers)
                ids = (layer.id for layer in layers)
                draft.mean_inputs.update(dict.fromkeys(ids, np.asarray(total) / len(layers)))
            mean = draft.mean_inputs[layers[0].id]
            if np.isfinite(mean).all():
                lost = partial(_lost_in_rounding, draft.graph, weights_id, encoding, linear, mean)
                shift_bias(
                    draft, layers, (encoding, mean.tobytes()), lost, BIAS_CORRECTED([weights_id])
                )


def _correctable(draft: Draft, layer: Operator, weights: Encoding) -> Linear | None:
    stats = (draft.stats or {}).get(str(layer.inputs[0]))
    # At 8 bits the mean error is not worth the bytes of a bias that the layer does not have.
    worth_it = layer.input(2) or weights.dtype == "int4"
    wanted = draft.selection.settings(layer).correct_bias and weights.params and worth_it
    if not (wanted and stats and stats.channels and (linear := as_linear(layer, draft.graph))):
        return None
    # A convolution's groups come from its input's shape in the file, which may be stale.
    as_measured = draft.operand(layer, 0).shape[-1:] == stats.channels.sums.shape
    return linear if as_measured or linear.strides is None else None


def _mean_patch(draft: Draft, layer: Operator, linear: Linear) -> Array:
    input = draft.operand(layer, 0)
    channels = draft.stats[input.id].channels if draft.stats else None
    assert channels is not None
    shape = tuple(_FREE_SIDE if size < 0 else size for size in input.free_shape)
    return linear.mean_patch(channels.means, shape)


def _lost_in_rounding(
    graph: Graph, id: str, encoding: Encoding, linear: Linear, mean: Array
) -> Array:
    weights = graph.tensors[id].values()
    error = linear.matrices(weights - decode(encode(weights, encoding), encoding.params))
    return np.asarray(np.einsum("god,gd->go", error, mean).reshape(-1))


METHOD = CorrectBias()
