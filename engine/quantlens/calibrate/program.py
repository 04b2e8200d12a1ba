"""Cutting a graph into straight runs of operators, with its control flow between them.

Inside LiteRT a loop shows only its last iteration, and a branch that did not run shows leftover
memory. So LiteRT runs each straight segment as a model of its own, and loops, branches and
resource variables are stepped through from outside, where every value can be seen.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from quantlens.graph import Array, Graph, Operator, Params, Subgraph, TensorId
from quantlens.graph.sparse import dense_values
from quantlens.graph.values import decode
from quantlens.ops import spec_for
from quantlens.ops.control_flow import CARRIERS
from quantlens.ops.spec import Observe
from quantlens.runtime import Scratch

_STEPPED = CARRIERS | {"VAR_HANDLE", "CALL_ONCE"}


@dataclass(frozen=True)
class Probe:
    """How to compute the inner values of a segment's first operator, such as an LSTM's gates."""

    operator: Operator
    observe: Observe
    operands: tuple[tuple[int, int, Params | None], ...]  # Slot, index in the file, parameters.


@dataclass(frozen=True, eq=False)
class Segment:
    path: Path
    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]
    watched: Mapping[TensorId, int]  # With their indices in the file.
    probe: Probe | None
    is_transient: bool  # It is loaded anew for each run, as part of a subgraph too large to hold.


@dataclass(frozen=True)
class Routine:
    """One subgraph, as segments and the control flow operators between them."""

    inputs: tuple[TensorId, ...]
    outputs: tuple[TensorId, ...]
    steps: tuple[Segment | Operator, ...]
    constants: Mapping[TensorId, Array]  # Those that the stepped operators read.


@dataclass(frozen=True)
class Program:
    routines: Mapping[int, Routine]
    wanted: Mapping[TensorId, Params | None]


def compile_program(
    graph: Graph, wanted: Set[TensorId], scratch: Scratch, most_values: float = math.inf
) -> Program:
    """A subgraph that computes more than `most_values` is cut into parts that compute less."""
    # Hash tables and tensor lists live inside one interpreter, so they cannot cross a cut.
    whole = any(tensor.dtype == "variant" for tensor in graph.tensors.values()) or any(
        operator.kind == "HASHTABLE" for operator in graph.operators.values()
    )
    compiler = _Compiler(graph, wanted, scratch, frozenset() if whole else _STEPPED, most_values)
    routines: dict[int, Routine] = {}
    pending = [entry.index for entry in graph.entries]
    while pending:
        if (index := pending.pop()) not in routines:
            routines[index] = compiler.routine(graph.subgraphs[index])
            for step in routines[index].steps:
                if isinstance(step, Operator):
                    pending += step.callees
    return Program(routines, {id: graph.tensors[id].encoding.params for id in wanted})


@dataclass
class _Compiler:
    graph: Graph
    wanted: Set[TensorId]
    scratch: Scratch
    stepped: Set[str]
    most_values: float

    def routine(self, subgraph: Subgraph) -> Routine:
        steps: list[Segment | Operator] = []
        given = set(subgraph.inputs)
        is_large = self._is_too_large(subgraph)
        for run in self._runs(subgraph, self.most_values if is_large else math.inf):
            is_stepped = run[0].kind in self.stepped
            steps.append(run[0] if is_stepped else self._segment(subgraph, run, given, is_large))
            given.update(steps[-1].outputs)
        read = [id for step in steps if isinstance(step, Operator) for id in step.inputs if id]
        constants = {
            id: self._constant(id)
            for id in (*read, *subgraph.outputs)
            if self.graph.stored_form(id).data
        }
        return Routine(subgraph.inputs, subgraph.outputs, tuple(steps), constants)

    def _is_too_large(self, subgraph: Subgraph) -> bool:
        """State that lives inside an interpreter rules out unloading it."""
        has_state = not self.stepped or any(each.is_variable for each in subgraph.tensors.values())
        return not has_state and sum(map(self._values, subgraph.operators)) > self.most_values

    def _values(self, operator: Operator) -> int:
        """How many values LiteRT keeps for an operator, with those inside a composite."""
        if self._unpacks(operator):
            return 0
        is_composite = operator.kind == "STABLEHLO_COMPOSITE"
        inner = self.graph.subgraphs[operator.callees[0]].operators if is_composite else ()
        own = sum(self.graph.tensors[id].size for id in operator.outputs)
        return own + sum(map(self._values, inner))

    def _unpacks(self, operator: Operator) -> bool:
        return any(self.graph.stored_form(id).id != id for id in operator.outputs)

    def _constant(self, id: TensorId) -> Array:
        stored = self.graph.stored_form(id)
        values = dense_values(stored)
        return decode(values, stored.encoding.params) if self.graph.tensors[id].is_float else values

    def _unpackers(self, id: TensorId | None) -> Iterator[Operator]:
        if id and (writer := self.graph.writers.get(id)) and self._unpacks(writer):
            yield from self._unpackers(writer.inputs[0])
            yield writer

    def _runs(self, subgraph: Subgraph, most_values: float) -> list[list[Operator]]:
        """Cut the subgraph around each stepped operator, and before each observed one."""
        runs: list[list[Operator]] = []
        values = 0
        for operator in (each for each in subgraph.operators if not self._unpacks(each)):
            follows_step = not runs or runs[-1][0].kind in self.stepped
            is_cut = follows_step or operator.kind in self.stepped or self._is_observed(operator)
            if is_cut or values + self._values(operator) > most_values:
                runs.append([])
                values = 0
            values += self._values(operator)
            runs[-1].append(operator)
        return runs

    def _is_observed(self, operator: Operator) -> bool:
        plain = all(self.graph.stored_form(id).id == id for id in operator.inputs if id)
        is_float = any(self.graph.tensors[id].is_float for id in operator.outputs)
        can = bool(self.stepped) and plain and is_float and spec_for(operator).observe is not None
        return can and not self.wanted.isdisjoint(operator.intermediates)

    def _segment(
        self, subgraph: Subgraph, run: Sequence[Operator], given: Set[TensorId], is_transient: bool
    ) -> Segment:
        graph = self.graph
        own = {operator.id for operator in run}
        made = dict.fromkeys(id for operator in run for id in operator.outputs)
        read = dict.fromkeys(id for operator in run for id in operator.inputs if id)
        states = [id for id in read if graph.tensors[id].is_variable]
        inputs = tuple(id for id in read if id in given and id not in made)
        # XNNPACK leaves a tensor that nothing reads unfilled, unless it is an output.
        outputs = tuple(
            id
            for id in dict.fromkeys([*made, *states])
            if any(use.reader not in own for use in graph.uses(id))
            or (not graph.uses(id) and id in self.wanted and graph.writers[id].kind != "WHILE")
        )
        model = self._model(subgraph, run, inputs, outputs)
        part = model.subgraphs[0]
        indices = {id: index for index, id in enumerate(part.tensors)}
        probe = self._probe(run[0], indices)
        # A state that is only set here is recorded where its operator has used it.
        visible = [
            id
            for id in made
            if (graph.uses(id) or id in outputs) and not graph.tensors[id].is_variable
        ]
        visible += [id for id in states if not (probe and id in run[0].inputs)]
        watched = {id: indices[id] for id in visible if id in self.wanted}
        return Segment(
            self.scratch.runnable(model), part.inputs, part.outputs, watched, probe, is_transient
        )

    def _model(
        self,
        subgraph: Subgraph,
        run: Sequence[Operator],
        inputs: tuple[TensorId, ...],
        outputs: tuple[TensorId, ...],
    ) -> Graph:
        unpackers = dict.fromkeys(
            each for op in run for id in op.inputs for each in self._unpackers(id)
        )
        same_edges = set(inputs) == set(subgraph.inputs) and set(outputs) == set(subgraph.outputs)
        same_operators = len(run) + len(unpackers) == len(subgraph.operators)
        if self.graph.entries == (subgraph,) and same_edges and same_operators:
            return self.graph  # So that a model which is its file need not be written again.
        part = subgraph.rewritten([*unpackers, *run], inputs=inputs, outputs=outputs, index=0)
        return self.graph.running_only(part)

    def _probe(self, operator: Operator, indices: Mapping[TensorId, int]) -> Probe | None:
        observe = spec_for(operator).observe
        if not observe or not self._is_observed(operator):
            return None
        operands = (
            (use.slot, indices[use.tensor], self.graph.tensors[use.tensor].encoding.params)
            for use in operator.uses()
        )
        return Probe(operator, observe, tuple(operands))
