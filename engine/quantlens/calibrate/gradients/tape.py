"""Recording samples on LiteRT in the child process, and carrying gradients back through them."""

from collections import ChainMap
from collections.abc import Hashable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from quantlens.calibrate.gradients.gain import MeasuredGain
from quantlens.calibrate.gradients.program import TapeProgram, as_set
from quantlens.calibrate.gradients.rules import RULES
from quantlens.calibrate.gradients.rules.recurrent import RECURRENT
from quantlens.calibrate.gradients.trace import Computed, Handed, Node, Visit, WeightsOnDisk
from quantlens.calibrate.program import Segment
from quantlens.calibrate.stepper import Stepper
from quantlens.data.sample import Carried
from quantlens.graph import Array, Operator, TensorId
from quantlens.runtime.model import LoadedModel, Streaming

Seeds = Mapping[TensorId, Array]

_UNSEEN = np.zeros(1, np.float32)  # Stands for a value that has no numbers, such as a list.


class Tape(Stepper):
    """`Stepper` moves values through loops, branches and variables; here they are `Node`s."""

    _variables: dict[Hashable, Any]

    def __init__(
        self, program: TapeProgram, streaming: Streaming, kernels: str, threads: int | None = None
    ) -> None:
        super().__init__(program.program, streaming, kernels, threads)
        self._tape = program
        self._constants = {id: Node(value) for id, value in program.constants.items()}
        self._constants |= {each.id: WeightsOnDisk(each) for each in program.on_disk}
        self._measured_gain = MeasuredGain(program.without_rule, self._load)
        self._events: list[Handed | Computed] = []
        self._samples: list[Mapping[TensorId, Any]] = []  # The nodes of each one's entry.
        self._last_outputs: dict[int, list[Node]] = {}
        self._latest: list[Node] = []
        self._states: dict[tuple[Segment, TensorId], Node] = {}
        # Nodes whose values are views of a model's memory. Most are used up before it runs again.
        self._borrowed: dict[Segment, list[Node]] = {}

    def run(self, entry: int, inputs: Sequence[Array | Carried]) -> None:
        """Move a stream on by a sample that is not to be differentiated."""
        self.forward(entry, inputs)
        self.forget()

    def forward(self, entry: int, inputs: Sequence[Array | Carried]) -> list[Array]:
        """Record one more sample, and give its outputs as they are stored."""
        if not self._streaming.resource_variables:
            self._variables, self._initialized = {}, set()
        if not self._streaming.state_tensors:
            self._states.clear()
            for model in self._models.values():
                model.reset_state()
        arguments = [Node(np.asarray(value)) for value in self._fed(entry, inputs)]
        for position, source in self._handed_on(entry, inputs):
            arguments[position].continuous = True
            self._events.append(Handed(arguments[position], source))
        nodes = self._nodes(entry, arguments)
        self._samples.append(nodes)
        self._latest = [nodes[id] for id in self._program.routines[entry].outputs]
        self._last_outputs[entry] = self._latest
        self._last = self._previous[entry] = [node.value for node in self._latest]
        return [value.copy() for value in self._last]

    def _handed_on(
        self, entry: int, inputs: Sequence[Array | Carried]
    ) -> Iterator[tuple[int, Node]]:
        """The inputs that are recorded outputs: state that is fed back, and a decoder's cache."""
        if last := self._last_outputs.get(entry):
            yield from (
                (at, last[source]) for at, source in self._streaming.feedback[entry].items()
            )
        for at, each in enumerate(inputs):
            if isinstance(each, Carried) and self._latest:
                yield at, self._latest[each.output]

    def value(self, id: TensorId) -> Array:
        """A tensor of the entry in the latest sample, as reals."""
        return np.array(self._samples[-1][id].real)

    def backward(self, seeds: Seeds | Sequence[Seeds], visit: Visit) -> None:
        """Visit every float activation of the recorded samples, last first, and forget them.

        Each sample has seeds: gradients of some of its entry's tensors. Gradients follow the state
        back as far as the first of these samples. What no seed depends on has a gradient of zero.
        """
        by_sample = [seeds] if isinstance(seeds, Mapping) else seeds
        if len(by_sample) != len(self._samples):
            raise ValueError(f"{len(self._samples)} samples have {len(by_sample)} sets of seeds.")
        for index, given in enumerate(by_sample):
            for id, seed in given.items():
                self._samples[index][id].add(seed)
        events = self._events
        self.forget()
        while events:
            events.pop().undo(visit)

    def forget(self) -> None:
        """Drop the recorded samples. A stream's state stays."""
        self._events, self._samples, self._borrowed = [], [], {}
        self._last_outputs, self._latest = {}, []
        self._states.clear()
        self._variables = {name: Node(node.value) for name, node in self._variables.items()}

    def _call(self, subgraph: int, arguments: Sequence[Any]) -> list[Any]:
        nodes = self._nodes(subgraph, arguments)
        return [nodes[id] for id in self._program.routines[subgraph].outputs]

    def _nodes(self, subgraph: int, arguments: Sequence[Any]) -> dict[TensorId, Any]:
        """Run a subgraph. The handle of a variable is its name, and every other value a node."""
        routine = self._program.routines[subgraph]
        nodes: dict[TensorId, Any] = {id: Node(value) for id, value in routine.constants.items()}
        self._hand_on(routine.inputs, arguments, nodes)
        for step in routine.steps:
            if isinstance(step, Segment):
                self._trace_segment(step, nodes)
            else:
                results = self._step(step, [nodes[id] for id in step.inputs if id])
                self._hand_on(step.outputs, results, nodes)
        return nodes

    def _hand_on(
        self, ids: Sequence[TensorId], sources: Sequence[Any], nodes: dict[TensorId, Any]
    ) -> None:
        for id, source in zip(ids, sources, strict=True):
            nodes[id] = source
            if isinstance(source, Node):
                nodes[id] = self._node(id, source.value)
                self._events.append(Handed(nodes[id], source))

    def _node(self, id: TensorId, value: Array, visited: bool = True) -> Node:
        visit_as = id if visited and id in self._tape.floats else None
        return Node(value, self._program.wanted.get(id), id in self._tape.continuous, visit_as)

    def _trace_segment(self, segment: Segment, nodes: dict[TensorId, Any]) -> None:
        model = self._released_model(segment)
        model.set_inputs([nodes[id].value for id in segment.inputs])
        states = [id for id in segment.watched if id in self._tape.states]
        for id in (id for id in states if id not in segment.inputs):
            start = self._node(id, model.view(segment.watched[id]).copy(), visited=False)
            nodes[id] = self._states.get((segment, id), start)
        results = dict(zip(segment.outputs, model.invoke(), strict=True))
        values = {id: model.view(index) for id, index in segment.watched.items()}
        values |= {id: values[id].copy() for id in states} | results
        for operator in self._tape.operators[segment]:
            self._trace_operator(operator, values, nodes)
        self._borrowed[segment] = [
            nodes[id] for id in segment.watched if id not in results and id not in states
        ]
        self._states |= {(segment, id): nodes[id] for id in states}

    def _released_model(self, segment: Segment) -> LoadedModel:
        """LiteRT refuses to run a model while there are views of its memory."""
        if segment not in self._models:
            self._models[segment] = self._load(segment.path)
        for node in self._borrowed.pop(segment, ()):
            node.value = node.value.copy()
        return self._models[segment]

    def _trace_operator(
        self, operator: Operator, values: Mapping[TensorId, Array], nodes: dict[TensorId, Any]
    ) -> None:
        known: MutableMapping[TensorId, Node] = ChainMap(self._constants, nodes)
        inputs = {use.slot: known[use.tensor] for use in operator.uses() if use.tensor in known}
        for id in operator.outputs:
            was_set = id in self._tape.states and as_set(id) in values
            value = values[as_set(id)].copy() if was_set else values.get(id, _UNSEEN)
            nodes[id] = self._node(id, value)
        states = {}
        for _, slot, id in operator.uses():
            if id in self._tape.states and operator.kind in RECURRENT:
                nodes[id] = states[slot] = self._node(id, values[id], visited=False)
        is_measured = operator.id in self._tape.without_rule
        rule = self._measured_gain if is_measured else RULES.get(operator.display_kind)
        outputs = [nodes[id] for id in operator.outputs]
        self._events.append(Computed(operator, rule, inputs, outputs, states))
