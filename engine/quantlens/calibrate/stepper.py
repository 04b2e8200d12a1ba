"""Stepping through a program in the child process, recording each value on the way."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

from quantlens.calibrate import Collector, TensorStats
from quantlens.calibrate.program import Probe, Program, Segment
from quantlens.data.sample import Carried, with_carried
from quantlens.graph import Array, Operator, TensorId
from quantlens.graph.values import decode
from quantlens.ops.control_flow import variable_name
from quantlens.runtime.model import LoadedModel, Streaming


class Stepper:
    def __init__(
        self, program: Program, streaming: Streaming, kernels: str, threads: int | None = None
    ) -> None:
        self._program, self._streaming = program, streaming
        self._load = partial(LoadedModel, kernels=kernels, threads=threads, keep_all_tensors=True)
        self._collector = Collector()
        self._models: dict[Segment, LoadedModel] = {}
        self._variables: dict[Hashable, Array] = {}
        self._initialized: set[int] = set()
        self._previous: dict[int, list[Array]] = {}
        self._last: list[Array] = []  # The outputs of the latest call, of any entry.

    def run(self, entry: int, inputs: Sequence[Array | Carried]) -> None:
        if not self._streaming.resource_variables:
            self._variables, self._initialized = {}, set()
        if not self._streaming.state_tensors:
            for model in self._models.values():
                model.reset_state()
        self._last = self._previous[entry] = self._call(entry, self._fed(entry, inputs))

    def _fed(self, entry: int, inputs: Sequence[Array | Carried]) -> list[Array]:
        given = with_carried(inputs, self._last)
        return self._streaming.fed_back(entry, given, self._previous.get(entry))

    def last_outputs(self) -> list[Array]:
        return self._last

    def forget_state(self) -> None:
        self._variables, self._initialized, self._previous = {}, set(), {}
        for model in self._models.values():
            model.reset_state()

    def finish(self) -> dict[TensorId, TensorStats]:
        return self._collector.finish()

    def _record(self, id: TensorId, value: Array) -> None:
        if id in self._program.wanted:
            params = self._program.wanted[id]
            self._collector.add(id, decode(value, params if value.dtype.kind in "iu" else None))

    def _call(self, subgraph: int, arguments: Sequence[Any]) -> list[Any]:
        routine = self._program.routines[subgraph]
        values = dict(zip(routine.inputs, arguments, strict=True))
        for id, value in values.items():
            self._record(id, value)
        values |= routine.constants
        for step in routine.steps:
            inputs = [values[id] for id in step.inputs if id]
            if isinstance(step, Segment):
                results = self._run_segment(step, inputs)
            else:
                results = self._step(step, inputs)
                for id, value in zip(step.outputs, results, strict=True):
                    self._record(id, value)
            values.update(zip(step.outputs, results, strict=True))
        return [values[id] for id in routine.outputs]

    def _run_segment(self, segment: Segment, inputs: Sequence[Array]) -> list[Array]:
        if segment not in self._models:
            self._models[segment] = self._load(segment.path)
        model = self._models[segment]
        model.set_inputs(inputs)
        if segment.probe:
            self._observe(segment.probe, model)
        results = model.invoke()
        for id, index in segment.watched.items():
            self._record(id, model.view(index))
        if segment.is_transient:
            del self._models[segment]
        return results

    def _observe(self, probe: Probe, model: LoadedModel) -> None:
        operands = {
            slot: decode(model.view(index), params) for slot, index, params in probe.operands
        }
        for id, value in probe.observe(probe.operator, operands):
            self._record(id, value)

    def _step(self, operator: Operator, inputs: list[Any]) -> list[Any]:
        match operator.kind, operator.callees:
            case "WHILE", (condition, body):
                while self._call(condition, inputs)[0].all():
                    inputs = self._call(body, inputs)
                return inputs
            case "IF", (yes, no):
                return self._call(yes if inputs[0].all() else no, inputs[1:])
            case "CALL_ONCE", (initializer,) if initializer not in self._initialized:
                self._initialized.add(initializer)
                self._call(initializer, [])
            case "VAR_HANDLE", _:
                return [variable_name(operator)]
            case "ASSIGN_VARIABLE", _:
                self._variables[inputs[0]] = inputs[1]
            case "READ_VARIABLE", _:
                if inputs[0] not in self._variables:
                    raise ValueError(f"{operator.label} reads a variable before it is assigned")
                return [self._variables[inputs[0]]]
        return []
