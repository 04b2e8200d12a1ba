"""Keeping fillers out of ranges.

A mask adds -1e9 before a softmax, and a pad puts the lowest float before a max pool. Such a value
only has to lose, so it may saturate. Starting from each operator that ignores it, the limit that
the filler must still reach is carried back to where it is made.
"""

import math
from typing import NamedTuple

import numpy as np

from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.numerics.ranges import SMALLEST_SCALE, Range, union
from quantlens.ops import spec_for
from quantlens.plan.known_ranges import Ranges, known
from quantlens.reasons import Reason
from quantlens.reasons.operators import MASK_READ
from quantlens.reasons.ranges import SATURATED
from quantlens.stats import Stats, TensorStats, constant_stats

# A filler is at least this large, and this many times larger than every real value.
_LEAST_FILLER = 1000.0
_LEAST_GAP = 32.0
# With no operator to show that it is one, a mask is known by its size, and by holding nothing else.
_LEAST_MASK = 1e4


class _Values(NamedTuple):
    real: Range
    least: float  # The smallest real magnitude that is not 0.
    filler: float | None


def _split(stats: TensorStats) -> _Values:
    lows, highs, _ = stats.histogram.bins
    lows, highs = np.clip(lows, *stats.range), np.clip(highs, *stats.range)
    sizes = np.maximum(np.abs(lows), np.abs(highs))
    steps = np.unique([0.0, *sizes, stats.range.magnitude])
    gaps = steps[1:][(steps[1:] >= _LEAST_FILLER) & (steps[1:] >= _LEAST_GAP * steps[:-1])]
    is_real = sizes < (gaps[0] if gaps.size else np.inf)
    real = Range(lows[is_real].min(), highs[is_real].max()) if is_real.any() else Range(0.0, 0.0)
    least = min(sizes[is_real & (sizes > 0)], default=0.0)
    fillers = [each for each in stats.range if gaps.size and abs(each) >= gaps[0]]
    one_sided = fillers and min(fillers) * max(fillers) > 0
    return _Values(Range(*map(float, real)), float(least), fillers[0] if one_sided else None)


class Fillers:
    def __init__(self, graph: Graph, stats: Stats, ranges: Ranges) -> None:
        self._graph, self._stats, self._ranges = graph, stats, ranges
        self._limits: dict[TensorId, tuple[float, Operator]] = {}
        self._on_path: set[OperatorId] = set()

    def saturate(self) -> dict[OperatorId, Reason]:
        """Narrow the ranges. Returns the operators whose filler is needed exactly elsewhere."""
        graph = self._graph
        for operator in graph.operators.values():
            self._start_at(operator)
        refused = self._around_other_masks()
        for operator in reversed(list(graph.operators.values())):
            for id in self._limits.keys() & operator.outputs:
                if any(use.reader not in self._on_path for use in graph.uses(id)):
                    self._on_path.discard(operator.id)
                    refused[operator.id] = MASK_READ([id], operator=operator.label)
        for id, (limit, sink) in self._limits.items():
            for reader in graph.readers(id):
                if reader.id not in self._on_path:
                    refused.setdefault(reader.id, MASK_READ([id], operator=reader.label))
            real, _, filler = self._values(id)
            range = Range(min(real.low, limit), max(real.high, limit))
            self._ranges[id] = known(SATURATED, range, filler=filler or 0.0, operator=sink.label)
        return refused

    def _start_at(self, sink: Operator) -> None:
        limit_of = spec_for(sink).filler_limit
        if not limit_of or any(self._filler(id) for id in sink.outputs):
            return
        inputs = self._activations(sink).values()
        for id in inputs:
            if filler := self._filler(id):
                length = (self._graph.tensors[id].shape or (1,))[-1]
                real = union(self._values(each).real for each in inputs)
                if (limit := limit_of(sink, length, real, filler)) is not None:
                    self._on_path.add(sink.id)
                    on_its_side = math.copysign(SMALLEST_SCALE, filler)
                    self._carry_back(id, limit if limit * filler > 0 else on_its_side, sink)

    def _around_other_masks(self) -> dict[OperatorId, Reason]:
        """Where a mask has met real values and nothing ignores it, no scale serves both."""
        graph, refused = self._graph, {}
        masked = {
            id
            for id in self._ranges
            if id not in graph.writers
            and abs(self._filler(id) or 0) >= _LEAST_MASK
            and not self._values(id).least
        }
        for operator in graph.operators.values() if masked else ():
            if spec_for(operator).weights or masked.isdisjoint(operator.inputs):
                continue
            masked.update(filter(self._filler, operator.outputs))
            for id in filter(None, (*operator.inputs, *operator.outputs)):
                if id in masked and id not in self._limits and self._values(id).least:
                    self._on_path.discard(operator.id)
                    refused[operator.id] = MASK_READ([id], operator=operator.label)
        return refused

    def _carry_back(self, start: TensorId, limit: float, sink: Operator) -> None:
        pending = [(start, limit)]
        while pending:
            id, limit = pending.pop()
            sources = self._sources(id, limit)
            if sources is None and not self._graph.tensors[id].data:
                # QUANTIZE overflows on a huge value; with a zero point on its side it saturates.
                limit = math.copysign(max(abs(limit), self._values(id).real.magnitude), limit)
            if id not in self._limits or abs(limit) > abs(self._limits[id][0]):
                self._limits[id] = limit, sink
                pending += sources or []

    def _sources(self, id: TensorId, limit: float) -> list[tuple[TensorId, float]] | None:
        """The operands that the filler comes from, or None if that is not understood."""
        writer = self._graph.writers.get(id)
        if writer is None:
            return None
        spec, inputs = spec_for(writer), self._activations(writer)
        masked = {slot: id for slot, id in inputs.items() if self._filler(id) is not None}
        sources = []
        for slot, source in masked.items():
            needed: float | None = limit if spec.same_scale else None
            if spec.unmask:
                real, least, _ = self._values(inputs[1 - slot])
                needed = spec.unmask(slot, limit, real, least)
            if needed is None or needed * (self._filler(source) or 0) <= 0:
                return None
            sources.append((source, needed))
        if sources:
            self._on_path.add(writer.id)
        return sources or None

    def _activations(self, operator: Operator) -> dict[int, TensorId]:
        slots = spec_for(operator).activation_slots(operator)
        return {slot: str(operator.inputs[slot]) for slot in slots}

    def _filler(self, id: TensorId) -> float | None:
        own = self._ranges.get(id)
        return self._values(id).filler if own and own.range.magnitude >= _LEAST_FILLER else None

    def _values(self, id: TensorId) -> _Values:
        stats = self._stats.get(id) or constant_stats(self._graph.tensors[id])
        if stats is None or stats.nans:
            return _Values(self._ranges[id].range if id in self._ranges else Range(0, 0), 0.0, None)
        return _split(stats)
