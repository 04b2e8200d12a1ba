"""Keeping fillers out of ranges.

A mask adds -1e9 before a softmax, and a pad puts the lowest float before a max pool. Such a value
only has to lose, so it may saturate. Starting from each operator that ignores it, the limit that
the filler must still reach is carried back to where it is made.
"""

import math

from quantlens.calibrate import Stats
from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.graph.ranges import SMALLEST_SCALE, Range, union
from quantlens.ops import spec_for
from quantlens.plan.filled import Filled
from quantlens.plan.known_ranges import Ranges, tensor_range
from quantlens.plan.masks import around_masks
from quantlens.reasons import Reason
from quantlens.reasons.operators import MASK_READ
from quantlens.reasons.ranges import SATURATED


class Fillers:
    def __init__(self, graph: Graph, stats: Stats, ranges: Ranges) -> None:
        self._graph, self._ranges = graph, ranges
        self._values = Filled(graph, stats, dict(ranges))
        self._limits: dict[TensorId, tuple[float, Operator]] = {}
        self._on_path: set[OperatorId] = set()

    def saturate(self) -> dict[OperatorId, Reason]:
        """Narrow the ranges. Returns the operators whose filler is needed exactly elsewhere."""
        graph = self._graph
        for operator in graph.operators.values():
            self._start_at(operator)
        refused = {}
        for operator, id in around_masks(graph, self._values, self._limits):
            self._on_path.discard(operator.id)
            refused[operator.id] = MASK_READ([id], operator=operator.label)
        for id in self._ranges.keys() - self._limits.keys():
            if graph.tensors[id].data:
                self._narrow_bound(id)
        for operator in reversed(list(graph.operators.values())):
            for id in self._limits.keys() & operator.outputs:
                if any(use.reader not in self._on_path for use in graph.uses(id)):
                    self._on_path.discard(operator.id)
                    refused[operator.id] = MASK_READ([id], operator=operator.label)
        for id, (limit, sink) in self._limits.items():
            for reader in graph.readers(id):
                if reader.id not in self._on_path:
                    refused.setdefault(reader.id, MASK_READ([id], operator=reader.label))
            real, _, filler = self._values.split(id)
            range = Range(min(real.low, limit), max(real.high, limit))
            self._ranges[id] = tensor_range(
                SATURATED, range, filler=filler or 0.0, operator=sink.label
            )
        return refused

    def _start_at(self, sink: Operator) -> None:
        limit_of = spec_for(sink).filler_limit
        if not limit_of or any(self._values.filler(id) for id in sink.outputs):
            return
        inputs = self._activations(sink).values()
        for id in inputs:
            if filler := self._values.filler(id):
                length = (self._graph.tensors[id].shape or (1,))[-1]
                real = union(self._values.split(each).real for each in inputs)
                if (limit := limit_of(sink, length, real, filler)) is not None:
                    self._on_path.add(sink.id)
                    on_its_side = math.copysign(SMALLEST_SCALE, filler)
                    self._carry_back(id, limit if limit * filler > 0 else on_its_side, sink)

    def _narrow_bound(self, id: TensorId) -> None:
        """A constant that only clips, as in min(x, 500), need reach no further than the results."""
        own, results = self._ranges[id].range, []
        for use in self._graph.uses(id):
            reader = self._graph.operators.get(use.reader)
            clips = reader and spec_for(reader).same_scale and spec_for(reader).filler_limit
            if not reader or not clips or reader.outputs[0] not in self._ranges:
                return
            results.append(self._ranges[reader.outputs[0]].range)
        reached = union(results or [own])
        if own.low > max(reached.high, 0) or own.high < min(reached.low, 0):
            label = self._graph.readers(id)[0].label
            self._ranges[id] = tensor_range(
                SATURATED, reached, filler=max(own, key=abs), operator=label
            )

    def _carry_back(self, start: TensorId, limit: float, sink: Operator) -> None:
        pending = [(start, limit)]
        while pending:
            id, limit = pending.pop()
            sources = self._sources(id, limit)
            if sources is None and not self._graph.tensors[id].data:
                # QUANTIZE overflows on a huge value; with a zero point on its side it saturates.
                limit = math.copysign(max(abs(limit), self._values.split(id).real.magnitude), limit)
            if id not in self._limits or abs(limit) > abs(self._limits[id][0]):
                self._limits[id] = limit, sink
                pending += sources or []

    def _sources(self, id: TensorId, limit: float) -> list[tuple[TensorId, float]] | None:
        """The operands that the filler comes from, or None if that is not understood."""
        writer = self._graph.writers.get(id)
        if writer is None:
            return None
        spec, inputs = spec_for(writer), self._activations(writer)
        masked = {slot: id for slot, id in inputs.items() if self._values.filler(id) is not None}
        sources = []
        for slot, source in masked.items():
            needed: float | None = limit if spec.same_scale else None
            if spec.unmask:
                real, least, _ = self._values.split(inputs[1 - slot])
                needed = spec.unmask(slot, limit, real, least)
            if needed is None or needed * (self._values.filler(source) or 0) <= 0:
                return None
            sources.append((source, needed))
        if sources:
            self._on_path.add(writer.id)
        return sources or None

    def _activations(self, operator: Operator) -> dict[int, TensorId]:
        slots = spec_for(operator).activation_slots(operator)
        return {slot: str(operator.inputs[slot]) for slot in slots}
