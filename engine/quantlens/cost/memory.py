"""The arena that TFLite Micro needs for a model, by following the steps of its allocator.

The head of the arena holds activations and scratch buffers, which share memory where their
lifetimes do not overlap. The tail holds what lasts: records, kernels' tables and states.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens.graph import Array, Graph, Operator, OperatorId, Subgraph, Tensor, TensorId
from quantlens.ops.control_flow import callees, carried_values
from quantlens.targets import TARGETS
from quantlens.targets.micro.memory import (
    Build,
    aligned,
    persistent_bytes,
    scratch_buffers,
    tensor_bytes,
)

# The sizes of the interpreter's records on a 64-bit host. A 32-bit device has smaller ones.
_ALLOCATOR = 288
_SUBGRAPH, _TENSOR, _OPERATOR, _SCRATCH_HANDLE = 16, 24, 64, 8
_PORT, _PORT_PARAMS = 72, 32
_VARIABLE, _VARIABLES_ALLOWED = 40, 64
# Until the model is loaded, the head holds these instead.
_LIFETIME, _PLACEMENT, _REQUEST, _SPARE_REQUESTS = 32, 40, 16, 12
_PREPARED_OPERAND = 96  # A kernel's view of an operand, to which each zero point adds 4 bytes.
_RECORDING = 512  # What an allocator that records its allocations adds, as in the Python package.
_UNUSED = -1


@dataclass(frozen=True)
class Arena:
    bytes: int  # With CMSIS-NN's plain C kernels.
    any_build_bytes: int  # Enough also for its DSP and Helium kernels, and for the reference ones.
    persistent_bytes: int  # The tail.
    peak_operator: Operator | None  # Where the most of the head is in use.
    peak_tensors: Sequence[Tensor]  # Those that are live there, the largest first.
    peak_scratch_bytes: int
    live_bytes: Mapping[OperatorId, int]  # Of the head, while each operator runs, in that order.

    @property
    def description(self) -> str:
        usual = f"an arena of {self.bytes:,} bytes"
        if self.any_build_bytes == self.bytes:
            return usual
        return f"{usual}, or up to {self.any_build_bytes:,} with Helium, DSP or reference kernels"


class _Buffer(NamedTuple):
    size: int
    first: int  # The steps between which it is live.
    last: int
    tensor: Tensor | None = None  # None for a scratch buffer.


def arena(graph: Graph, target_name: str) -> Arena | None:
    """None for a target that does not run the model on TFLite Micro as it is."""
    firmware = TARGETS[target_name].firmware
    if not firmware or not firmware.runs_on_micro:
        return None
    layouts = {build: _Layout(graph, build) for build in Build}
    plain = layouts[Build.CMSIS_NN]
    # Firmware that allows resource variables pays for their table, whether or not they are used.
    tail = plain.tail(max(plain.variables, _VARIABLES_ALLOWED))
    needed = max(plain.head + tail, plain.least_arena)
    operator, live = plain.peak()
    tensors = [each.tensor for each in sorted(live, key=lambda each: -each.size) if each.tensor]
    return Arena(
        needed,
        max(needed, *(each.least_arena for each in layouts.values())),
        tail,
        operator,
        tensors,
        sum(each.size for each in live if not each.tensor),
        plain.live_bytes(),
    )


class _Layout:
    def __init__(self, graph: Graph, build: Build) -> None:
        self._graph, self._build = graph, build
        self._step = 0
        self._first: dict[TensorId, int] = {}
        self._last: dict[TensorId, int] = {}
        self._running: dict[int, Operator] = {}
        self._scratch: list[_Buffer] = []
        self._walk(graph.subgraphs[0])
        self._buffers = [
            _Buffer(aligned(size), self._first.get(id, _UNUSED), self._last.get(id, _UNUSED), each)
            for id, each in graph.tensors.items()
            if not each.data and not each.is_variable and (size := tensor_bytes(each))
        ] + self._scratch
        self.head = _greedy_extent(self._buffers)
        self.variables = sum(each.kind == "VAR_HANDLE" for each in graph.operators.values())

    def _walk(self, subgraph: Subgraph) -> None:
        """A called subgraph's steps come within the step of its caller."""
        self._mark(subgraph.inputs)
        for operator in subgraph.operators:
            self._step += 1
            start, self._running[self._step] = self._step, operator
            self._mark(operator.outputs)
            for callee in callees(self._graph, operator):
                self._step += 1
                self._walk(callee)
            self._mark([*filter(None, operator.inputs), *operator.outputs])
            sizes = scratch_buffers(operator, self._graph, self._build)
            self._scratch += (_Buffer(aligned(size), start, self._step) for size in sizes)
        self._mark(subgraph.outputs)

    def _mark(self, ids: Sequence[TensorId]) -> None:
        for id in ids:
            self._first.setdefault(id, self._step)
            self._last[id] = self._step

    def tail(self, variables: int) -> int:
        graph, main = self._graph, self._graph.subgraphs[0]
        ports = [graph.tensors[id] for id in (*main.inputs, *main.outputs)]
        states = [each for each in graph.tensors.values() if each.is_variable]
        states += (
            graph.tensors[value.reads[0].tensor]
            for value in carried_values(graph)
            if value.reads and value.operators[0].kind.endswith("_VARIABLE")
        )
        parts = [
            _ALLOCATOR + _VARIABLE * variables + _SUBGRAPH * len(graph.subgraphs),
            _TENSOR * len(graph.tensors) + _OPERATOR * len(graph.operators),
            sum(persistent_bytes(each, graph, self._build) for each in graph.operators.values()),
            _SCRATCH_HANDLE * len(self._scratch),
            sum(_PORT + (_PORT_PARAMS if each.params else 0) for each in ports),
            *map(tensor_bytes, states),
        ]
        return sum(map(aligned, parts))

    @property
    def least_arena(self) -> int:
        """Loading can take more of the head than running does, which Micro does not report."""
        graph, requests = self._graph, len(self._scratch)
        planning = _LIFETIME * (len(graph.tensors) + requests) + _PLACEMENT * len(self._buffers)
        preparing = max(map(self._bytes_to_prepare, graph.operators.values()), default=0)
        loading = _REQUEST * (requests + _SPARE_REQUESTS) + max(planning, preparing)
        return max(self.head, aligned(loading)) + self.tail(self.variables) + _RECORDING

    def _bytes_to_prepare(self, operator: Operator) -> int:
        ids = filter(None, (*operator.inputs, *operator.outputs, *operator.intermediates))
        params = (self._graph.tensors[id].params for id in ids)
        views = sum(_PREPARED_OPERAND + (4 * each.scale.size if each else 0) for each in params)
        return views * (2 if "CONV" in operator.kind else 1)  # Convolutions ask for them twice.

    def _in_use(self) -> Array:
        """The bytes that are live at each step."""
        changes = np.zeros(self._step + 2, np.int64)
        for size, first, last, _ in self._buffers:
            if first != _UNUSED:
                changes[first] += size
                changes[last + 1] -= size
        return changes.cumsum()

    def live_bytes(self) -> dict[OperatorId, int]:
        in_use = self._in_use()
        return {operator.id: int(in_use[step]) for step, operator in self._running.items()}

    def peak(self) -> tuple[Operator | None, list[_Buffer]]:
        in_use = self._in_use()
        step = max(self._running, key=lambda step: in_use[step], default=0)
        live = [each for each in self._buffers if each.first <= step <= each.last]
        return self._running.get(step), live


def _greedy_extent(buffers: Sequence[_Buffer]) -> int:
    """Each takes the lowest gap that is free for its lifetime, the largest and latest first."""
    ordered = sorted(buffers, key=lambda each: each.size)[::-1]
    sizes, firsts, lasts = np.array([each[:3] for each in ordered], np.int64).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for at, (size, first, last, _) in enumerate(ordered):
        (others,) = np.nonzero((firsts[:at] <= last) & (lasts[:at] >= first))
        offset = 0
        for start, length in sorted(zip(offsets[others], sizes[others], strict=True)):
            if start - offset >= size:
                break
            offset = max(offset, start + length)
        offsets[at] = offset
    return int((offsets + sizes).max(initial=0))
