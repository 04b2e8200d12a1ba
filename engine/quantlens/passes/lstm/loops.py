"""A WHILE that steps a cell through a series, forwards or backwards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.passes.base import Match
from quantlens.passes.lstm.affine import Unfit
from quantlens.passes.lstm.counters import Known, turns
from quantlens.passes.lstm.cuts import Cut, cut_of, unreshaped
from quantlens.passes.lstm.layer import Fusion, Layer, Series
from quantlens.passes.lstm.lookalikes import operands
from quantlens.passes.lstm.order import has_effects
from quantlens.passes.lstm.readings import Reading, readings
from quantlens.passes.lstm.steps import Step
from quantlens.reasons import passes as why


def find_loop(graph: Graph, subgraph: Subgraph, loop: Operator, steps: Sequence[Step]) -> Match:
    """`steps` are those of the loop's body."""
    condition, body = (graph.subgraphs[index] for index in loop.callees)
    inside = (*condition.operators, *body.operators)
    operators = (loop.id, *(operator.id for operator in inside))
    try:
        for operator in inside:
            if has_effects(graph, operator):
                raise Unfit(why.LSTM_LOOP_DOES_MORE(loop=loop.label, what=f"runs {operator.label}"))
        layers = _layers(_Loop(graph, loop, body, _turns(graph, loop)), steps)
    except Unfit as unfit:
        return Match(operators=operators, reason=unfit.reason, near_miss=True)
    reason = why.LSTM_FUSED(operators=len(operators))
    return Fusion(operators=operators, reason=reason, subgraph=subgraph.index, layers=layers)


def _turns(graph: Graph, loop: Operator) -> list[Known]:
    shapes = (graph.tensors[str(id)].shape for id in loop.inputs)
    longest = max((max(shape[:2]) for shape in shapes if len(shape) == 3), default=0)
    if found := turns(graph, loop, longest):
        return found
    raise Unfit(why.LSTM_LOOP_IRREGULAR(loop=loop.label))


def _layers(loop: "_Loop", steps: Sequence[Step]) -> tuple[Layer, ...]:
    layers: dict[TensorId, Layer] = {}
    for step in steps:
        layers[step.h] = loop.layer(step, layers)
    written = {id for layer in layers.values() for id in layer.results}
    label = loop.operator.label
    if others := [id for id in loop.operator.outputs if id not in written and loop.graph.uses(id)]:
        raise Unfit(why.LSTM_READ_INSIDE(others))
    if not written:
        raise Unfit(why.LSTM_LOOP_IRREGULAR(loop=label))
    return tuple(layers.values())


@dataclass
class _Loop:
    graph: Graph
    operator: Operator
    body: Subgraph
    turns: Sequence[Known]

    def layer(self, step: Step, beneath: dict[TensorId, Layer]) -> Layer:
        reading, h_slot, c_slot = self._states(step)
        x = unreshaped(self.graph, reading.x[0])
        input = beneath.get(x) or self._series(x)
        if input is None or len(reading.x) > 1 or reading.frame:
            raise Unfit(why.LSTM_LOOP_IRREGULAR(loop=self.operator.label))
        final_h, all_h = self._results(step.h), []
        for slot, id in enumerate(self.operator.outputs):
            axis, places = self._places(slot, step.h)
            if places and set(places) == {0} and self._shape(slot)[axis] == 1:
                final_h.append(id)
            elif places and (series := self._whole(id, self._shape(slot), axis, places)):
                all_h.append(series)
        return Layer(
            anchor=self.operator,
            stem=self.operator.outputs[h_slot],
            cell=reading.cell,
            steps=len(self.turns),
            input=input,
            initial_h=self.operator.inputs[h_slot],
            initial_c=self.operator.inputs[c_slot],
            final_h=tuple(final_h),
            final_c=tuple(self._results(step.c)),
            all_h=tuple(all_h),
            held_h=(step.h, self.body.inputs[h_slot]),
            held_c=(step.c, self.body.inputs[c_slot]),
        )

    def _shape(self, slot: int) -> tuple[int, ...]:
        """The caller's word for it: the body may have left the length free."""
        return self.graph.tensors[str(self.operator.inputs[slot])].free_shape

    def _states(self, step: Step) -> tuple[Reading, int, int]:
        """The reading whose states go round the loop, and their slots."""
        given = [unreshaped(self.graph, id) for id in self.body.outputs]
        h_slots, c_slots = (
            [s for s, id in enumerate(given) if id == own] for own in (step.h, step.c)
        )
        for reading, h, c in product(readings(self.graph, step), h_slots, c_slots):
            if reading.follows(self.graph, self.body.inputs[h], self.body.inputs[c]):
                return reading, h, c
        what = "sets the state that each step starts from, as a mask does"
        raise Unfit(why.LSTM_LOOP_DOES_MORE(loop=self.operator.label, what=what))

    def _results(self, state: TensorId) -> list[TensorId]:
        pairs = zip(self.operator.outputs, self.body.outputs, strict=False)
        return [id for id, inner in pairs if unreshaped(self.graph, inner) == state]

    def _whole(
        self, id: TensorId, shape: Sequence[int], axis: int, places: list[int]
    ) -> Series | None:
        """The series, if the turns visit each of its frames in order."""
        forwards = list(range(len(self.turns)))
        fits = len(shape) == 3 and axis < 2 and shape[axis] == len(forwards)
        in_order = places in (forwards, forwards[::-1])
        return Series(id, axis, places != forwards) if fits and in_order else None

    def _series(self, frame: TensorId) -> Series | None:
        picker = self.graph.writers.get(frame)
        source = picker.input(0) if picker else None
        slots = enumerate(zip(self.body.inputs, self.body.outputs, strict=False))
        if (slot := next((slot for slot, ends in slots if ends == (source, source)), None)) is None:
            return None
        shape = self._shape(slot)
        cuts = [cut_of(self.graph, frame, turn.get, shape) for turn in self.turns]
        axis = cuts[0].axis if cuts[0] else 0
        places = [c.start for c in cuts if c and (c.axis, c.stop) == (axis, c.start + 1)]
        return self._whole(str(self.operator.inputs[slot]), shape, axis, places)

    def _places(self, slot: int, h: TensorId) -> tuple[int, list[int]]:
        """The axis along which an accumulator takes each turn's h, and where it puts it."""
        taken, given = self.body.inputs[slot], self.body.outputs[slot]
        shape = self._shape(slot)
        update = operands(self.graph, given, "DYNAMIC_UPDATE_SLICE")
        joined = operands(self.graph, given, "CONCATENATION")
        parts = update or joined
        if len(parts) != 3 or len(shape) != 3 or unreshaped(self.graph, parts[1]) != h:
            return 0, []
        frame = self.graph.tensors[parts[1]].shape
        if joined:
            axis = self.graph.writers[given].option("axis") % 3
            return axis, list(self._splices(taken, joined, shape, axis)) if frame[axis] == 1 else []
        for axis in (each for each in (0, 1) if shape[each] > 0):
            covers = frame[axis] == 1 and (frame[1 - axis], frame[2]) == (
                abs(shape[1 - axis]),
                shape[2],
            )
            if covers and update[0] == taken and all(update[2] in turn for turn in self.turns):
                # The kernel clamps each start so that the frame fits.
                starts = (int(turn[update[2]][axis]) for turn in self.turns)
                return axis, [min(max(start, 0), shape[axis] - 1) for start in starts]
        return 0, []

    def _splices(
        self, taken: TensorId, parts: Sequence[TensorId], shape: Sequence[int], axis: int
    ) -> Iterator[int]:
        """Older converters join the frames before, the new frame, and the frames after."""
        for turn in self.turns:
            before, after = (cut_of(self.graph, id, turn.get, shape) for id in parts[::2])
            place = before.stop if before else 0
            wanted = Cut(taken, axis, 0, place), Cut(taken, axis, place + 1, shape[axis])
            yield place if (before, after) == wanted else -1
