"""Cutting a graph into straight runs of operators, with its control flow between them.

Inside LiteRT a loop shows only its last iteration, and a branch that did not run shows leftover
memory. So LiteRT runs each straight segment as a model of its own, and loops, branches and
resource variables are stepped through from outside, where every value can be seen.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from quantlens.graph import Array, Graph, Operator, Params, Subgraph, TensorId
from quantlens.graph.sparse import densified
from quantlens.numerics.values import decode
from quantlens.ops.control_flow import CARRIERS
from quantlens.runtime import Scratch

_STEPPED = CARRIERS | {"VAR_HANDLE", "CALL_ONCE"}


@dataclass(frozen=True, eq=False)
class Segment:
    path: Path
    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]
    watched: Mapping[TensorId, int]  # With their indices in the file.


@dataclass(frozen=True)
class Routine:
    """One subgraph."""

    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]
    steps: tuple[Segment | Operator, ...]
    constants: Mapping[TensorId, Array]  # Those that the stepped operators read.


@dataclass(frozen=True)
class Program:
    routines: Mapping[int, Routine]
    wanted: Mapping[TensorId, Params | None]


def compile_program(graph: Graph, wanted: Set[TensorId], scratch: Scratch) -> Program:
    # Hash tables and tensor lists live inside one interpreter, so they cannot cross a cut.
    whole = any(tensor.dtype == "variant" for tensor in graph.tensors.values()) or any(
        operator.kind == "HASHTABLE" for operator in graph.operators.values()
    )
    compiler = _Compiler(graph, wanted, scratch, frozenset() if whole else _STEPPED)
    routines: dict[int, Routine] = {}
    pending = [entry.index for entry in graph.entries]
    while pending:
        if (index := pending.pop()) not in routines:
            routines[index] = compiler.routine(graph.subgraphs[index])
            steps = routines[index].steps
            pending += [
                each for step in steps if isinstance(step, Operator) for each in step.callees
            ]
    return Program(routines, {id: graph.tensors[id].encoding.params for id in wanted})


@dataclass
class _Compiler:
    graph: Graph
    wanted: Set[TensorId]
    scratch: Scratch
    stepped: Set[str]

    def routine(self, subgraph: Subgraph) -> Routine:
        running = [operator for operator in subgraph.operators if not self._unpacks(operator)]
        steps: list[Segment | Operator] = []
        for is_stepped, group in groupby(running, lambda operator: operator.kind in self.stepped):
            run = list(group)
            steps += run if is_stepped else [self._segment(subgraph, run)]
        read = [id for step in steps if isinstance(step, Operator) for id in step.inputs if id]
        constants = {
            id: self._constant(id)
            for id in (*read, *subgraph.outputs)
            if self.graph.stored_form(id).data
        }
        return Routine(subgraph.inputs, subgraph.outputs, tuple(steps), constants)

    def _unpacks(self, operator: Operator) -> bool:
        return any(self.graph.stored_form(id).id != id for id in operator.outputs)

    def _constant(self, id: TensorId) -> Array:
        stored = self.graph.stored_form(id)
        values = densified(stored) if stored.sparsity else stored.values()
        return decode(values, stored.encoding.params) if self.graph.tensors[id].is_float else values

    def _unpackers(self, id: TensorId | None) -> Iterator[Operator]:
        if id and (writer := self.graph.writers.get(id)) and self._unpacks(writer):
            yield from self._unpackers(writer.inputs[0])
            yield writer

    def _segment(self, subgraph: Subgraph, run: Sequence[Operator]) -> Segment:
        graph = self.graph
        unpackers = dict.fromkeys(
            each for op in run for id in op.inputs for each in self._unpackers(id)
        )
        own = {operator.id for operator in run}
        made = dict.fromkeys(id for operator in run for id in operator.outputs)
        read = dict.fromkeys(id for operator in run for id in operator.inputs if id)
        given = {*subgraph.inputs, *graph.writers}
        inputs = tuple(
            id for id in read if id not in made and id in given and not graph.stored_form(id).data
        )
        # XNNPACK leaves a tensor that nothing reads unfilled, unless it is an output.
        outputs = tuple(
            id
            for id in made
            if any(use.reader not in own for use in graph.uses(id))
            or (not graph.uses(id) and id in self.wanted and graph.writers[id].kind != "WHILE")
        )
        same_edges = set(inputs) == set(subgraph.inputs) and set(outputs) == set(subgraph.outputs)
        if (
            subgraph.index == 0
            and same_edges
            and len(run) + len(unpackers) == len(subgraph.operators)
        ):
            part, model = subgraph, graph
        else:
            part = subgraph.rewritten([*unpackers, *run], inputs=inputs, outputs=outputs, index=0)
            callees = graph.subgraphs[1:] if any(operator.callees for operator in run) else ()
            model = replace(graph, subgraphs=(part, *callees), signatures=(), metadata=())
        states = (id for id in read if graph.tensors[id].is_variable)
        visible = {*(id for id in made if graph.uses(id) or id in outputs), *states}
        watched = {
            id: i for i, id in enumerate(part.tensors) if id in visible and id in self.wanted
        }
        return Segment(self.scratch.runnable(model), part.inputs, part.outputs, watched)
