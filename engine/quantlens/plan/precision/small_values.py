"""The small values that a logarithm, a root or a division needs, followed back to their source.

Such an operator magnifies the rounding error of values near 0. It tolerates a certain step in its
operand, which implies a step for each tensor that the operand is made from. Every tensor whose
integer step is coarser than that stays float.
"""

import math
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from quantlens.calibrate import TensorStats
from quantlens.graph import Array, Graph, Operator, TensorId, Use
from quantlens.graph.weights import constant_range
from quantlens.ops import spec_for
from quantlens.ops.control_flow import CARRIERS
from quantlens.ops.powers import LOGARITHM
from quantlens.plan.draft import Draft
from quantlens.plan.precision.keep_float import can_keep_float
from quantlens.reasons.precision import FEEDS_STEEP, STEEP_NEAR_ZERO

# A step of this share of the small values gives them a relative error of 3%.
_STEP_SHARE = 0.03 * math.sqrt(12)
_ROOT_NOISE = 10 ** (-30 / 10)  # A root may lose this share of its power, which leaves 30 dB.
_INT8_STEPS = 255


class _Need(NamedTuple):
    use: Use
    step: float  # The coarsest that will do there.


class SmallValues:
    """The step that each such tensor needs. It is traced once, and revisions only compare it."""

    def __init__(self, draft: Draft) -> None:
        self._graph, self._ranges = draft.graph, draft.ranges
        self._needs: list[tuple[Operator, Sequence[_Need]]] = []
        for operator in self._graph.operators.values():
            for slot, power in _powers(operator, self._graph).items():
                if power < 1 and (step := _tolerated_step(draft, operator.use(slot), power)):
                    self._needs.append((operator, self._traced(_Need(operator.use(slot), step))))

    def object_to_coarse_steps(self, draft: Draft) -> None:
        for steep, needs in reversed(self._needs):
            # A rule that gives the steep operator an integer mode accepts the loss.
            if draft.operators[steep.id].is_integer and not can_keep_float(draft, steep):
                continue
            for use, step in needs:
                for operator, scale in _rounding(draft, use):
                    if scale > step and can_keep_float(draft, operator):
                        _object(draft, operator, steep, use.tensor, scale)

    def _traced(self, first: _Need) -> list[_Need]:
        finest: dict[Use, float] = {}
        pending = [first]
        while pending:
            use, step = pending.pop()
            # Paths that meet again ask for nearly the same, and there can be very many of them.
            if use not in finest or step < finest[use] / 2:
                finest[use] = step
                if step < self._span(use.tensor) / _INT8_STEPS:
                    pending += self._before(use.tensor, step)
        return [_Need(*each) for each in finest.items()]

    def _before(self, id: TensorId, step: float) -> Iterator[_Need]:
        """What the operands of a tensor's writer need, for the tensor to be good to a step."""
        graph, writer = self._graph, self._graph.writers.get(id)
        if writer is None or writer.kind in CARRIERS:
            return
        spec, powers = spec_for(writer), _powers(writer, graph)
        if spec.exponential or spec.states or (spec.weights and not self._is_filter(writer)):
            return
        small_share = step / _STEP_SHARE / self._span(id)
        for use in writer.uses():
            tensor, power = graph.tensors[use.tensor], abs(powers.get(use.slot, 1.0))
            is_signal = tensor.is_float or tensor.dtype == "complex64"
            if not is_signal or graph.stored_form(use.tensor).data or power == LOGARITHM:
                continue
            if spec.same_scale or spec.adds:
                yield _Need(use, step)
            else:
                yield _Need(use, _STEP_SHARE * small_share ** (1 / power) * self._span(use.tensor))

    def _span(self, id: TensorId) -> float:
        """A complex tensor has no range. Only shares of it are handed on, so any will do."""
        span = self._ranges[id].range.span if id in self._ranges else 1.0
        return span if 0 < span < math.inf else 1.0

    def _is_filter(self, layer: Operator) -> bool:
        """Whether quiet inputs make its small results, as in a Fourier transform or a filter bank.

        Deeper in a network they come from sums that happen to cancel, and following those would
        leave every layer float.
        """
        if self._features.isdisjoint(layer.inputs):
            return True
        weights = self._graph.tensors[str(layer.inputs[spec_for(layer).weights[0]])]
        return weights.has_values and constant_range(weights).low >= 0

    @cached_property
    def _features(self) -> Set[TensorId | None]:
        """The tensors that come after a layer and an activation function."""
        after_layer: set[TensorId | None] = set()
        features: set[TensorId | None] = set()
        for operator in self._graph.operators.values():
            spec = spec_for(operator)
            if spec.weights or not after_layer.isdisjoint(operator.inputs):
                after_layer.update(operator.outputs)
                bends = spec.activation or spec.states or operator.option("fusedActivationFunction")
                if bends or not features.isdisjoint(operator.inputs):
                    features.update(operator.outputs)
        return features


def _powers(operator: Operator, graph: Graph) -> dict[int, float]:
    powers = spec_for(operator).powers
    return dict(powers(operator, graph)) if powers else {}


def _rounding(draft: Draft, use: Use) -> Iterator[tuple[Operator, float]]:
    """The reader and the writer of a use, each with its step, if they have it as integers."""
    graph = draft.graph
    ends = (
        (graph.operators[use.reader], draft.reads.get(use)),
        (graph.writers.get(use.tensor), draft.written.get(use.tensor)),
    )
    for operator, decision in ends:
        if operator and decision and decision.encoding.params:
            yield operator, decision.encoding.params.largest_scale


def _object(draft: Draft, operator: Operator, steep: Operator, id: TensorId, scale: float) -> None:
    if operator is steep:
        stats = (draft.stats or {}).get(id)
        near_zero = stats.count_below(scale) - stats.count_below(-scale) if stats else 0
        share = float(near_zero) / stats.count if stats else 0.0
        reason = STEEP_NEAR_ZERO([id], operator=steep.label, share=share, scale=scale)
    else:
        reason = FEEDS_STEEP(steep.outputs, operator=operator.label, steep=steep.label)
    draft.objections.setdefault(operator.id, reason)


def _tolerated_step(draft: Draft, use: Use, power: float) -> float | None:
    """None if nothing is known of the operand's small values."""
    stats, own = (draft.stats or {}).get(use.tensor), draft.ranges.get(use.tensor)
    if stats is None:
        is_stored = own and power <= LOGARITHM and not draft.graph.stored_form(use.tensor).data
        return _STEP_SHARE * own.range.low if own and is_stored and own.range.low > 0 else None
    sizes, counts = _sizes(stats)
    if not counts.size:
        return None
    if power <= LOGARITHM:
        return _STEP_SHARE / math.sqrt(counts @ sizes**-2.0 / counts.sum())
    allowed = _ROOT_NOISE * (counts @ sizes ** (2 * power))
    step = float(sizes.max())
    while _root_noise(sizes, counts, power, step) > allowed:
        step /= math.sqrt(2)
    return step


def _sizes(stats: TensorStats) -> tuple[Array, Array]:
    """The magnitudes in a histogram and their counts. Zeros are left out, since they are exact."""
    lows, highs, counts = stats.histogram.bins
    sizes = np.abs(lows + highs) / 2
    return sizes[sizes > 0], counts[sizes > 0]


def _root_noise(sizes: Array, counts: Array, power: float, step: float) -> float:
    lost_whole = sizes ** (2 * power)
    rounded = (power * sizes ** (power - 1) * step) ** 2 / 12
    return float(counts @ np.where(sizes < step / 2, lost_whole, rounded))
