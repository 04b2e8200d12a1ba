"""Compiling a graph, in the parent process, into all that a `Tape` needs in the child."""

import struct
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import numpy as np

from quantlens.calibrate.gradients.rules import RULES
from quantlens.calibrate.gradients.rules.layers import TRANSPOSE_CONV_WITH_BIAS
from quantlens.calibrate.program import Program, Segment, compile_program
from quantlens.graph import Array, Graph, Operator, OperatorId, Subgraph, Table, Tensor, TensorId
from quantlens.graph.constant import FileConstant
from quantlens.graph.encoding import NUMPY_TYPES
from quantlens.graph.sparse import dense_values
from quantlens.graph.values import decode
from quantlens.runtime import Scratch

_COPY = "/as_set"


@dataclass(frozen=True)
class Alone:
    """An operator as a model of its own, with the slots that are the model's inputs."""

    path: Path
    slots: tuple[int, ...]


@dataclass(frozen=True)
class TapeProgram:
    program: Program
    operators: Mapping[Segment, tuple[Operator, ...]]  # In running order.
    constants: Mapping[TensorId, Array]  # Unpacked, and as reals if they stand for reals.
    on_disk: tuple[Tensor, ...]  # The other constants: the weights of a large model.
    floats: Set[TensorId]  # The activations to visit.
    continuous: Set[TensorId]  # Those that have a gradient: also complex and quantized ones.
    states: Set[TensorId]
    # Each operator that passes a gradient on but has no rule. With None it cannot run alone, as it
    # handles a list or a resource, and its gain is taken to be 1.
    without_rule: Mapping[OperatorId, Alone | None]


def compile_tape(graph: Graph, scratch: Scratch) -> TapeProgram:
    if any(_needs_rewriting(graph, operator) for operator in graph.operators.values()):
        graph = graph.with_subgraphs(_rewritten(graph, subgraph) for subgraph in graph.subgraphs)
    computed = [each for id, each in graph.tensors.items() if not graph.stored_form(id).data]
    numeric = {
        each.id for each in computed if each.dtype in NUMPY_TYPES
    } - graph.inner_owners.keys()
    continuous = {each.id for each in computed if _is_continuous(each)}
    program = compile_program(graph, numeric, scratch)
    segments = dict(_segments(graph, program))
    operators = [operator for run in segments.values() for operator in run]
    read = {id for operator in operators for id in operator.inputs if id}
    on_disk = tuple(_left_on_disk(graph, read)) if graph.is_large else ()
    return TapeProgram(
        program,
        {segment: tuple(map(_portable, run)) for segment, run in segments.items()},
        constants=dict(_constants(graph, read - {each.id for each in on_disk})),
        on_disk=on_disk,
        floats={each.id for each in computed if each.is_float and not each.id.endswith(_COPY)},
        continuous=continuous,
        states={id for id in read if graph.tensors[id].is_variable and id in numeric},
        without_rule={
            operator.id: _alone(graph, operator, scratch)
            for operator in operators
            if operator.display_kind not in RULES
            and not continuous.isdisjoint(operator.inputs)
            and not continuous.isdisjoint(operator.outputs)
        },
    )


def as_set(id: TensorId) -> TensorId:
    """The tensor that keeps what an operator wrote to a state, which its reader overwrites."""
    return id + _COPY


def _is_continuous(tensor: Tensor) -> bool:
    is_inexact = "float" in tensor.dtype or "complex" in tensor.dtype
    return is_inexact or tensor.is_quantized or tensor.dtype == "variant"


def _sets_state(graph: Graph, operator: Operator) -> bool:
    sets = any(graph.tensors[id].is_variable for id in operator.outputs)
    return sets and operator.kind in RULES


def _needs_rewriting(graph: Graph, operator: Operator) -> bool:
    return operator.kind == "STABLEHLO_COMPOSITE" or _sets_state(graph, operator)


def _rewritten(graph: Graph, subgraph: Subgraph) -> Subgraph:
    """A composite becomes a branch that is always taken, so that it is stepped through."""
    operators, tensors = [], []
    for operator in subgraph.operators:
        if operator.kind == "STABLEHLO_COMPOSITE":
            always = Tensor.constant(f"{operator.id}/always", "always", np.ones(1, np.bool_))
            fields = dict.fromkeys(("thenSubgraphIndex", "elseSubgraphIndex"), operator.callees[0])
            inputs, options = (always.id, *operator.inputs), Table("IfOptions", fields)
            operator = Operator(operator.id, "IF", inputs, operator.outputs, options)
            tensors.append(always)
        elif _sets_state(graph, operator):
            copies = [
                replace(graph.tensors[id], id=as_set(id), is_variable=False)
                for id in operator.outputs
            ]
            outputs = tuple(copy.id for copy in copies)
            operators.append(replace(operator, id=operator.id + _COPY, outputs=outputs))
            tensors += copies
        operators.append(operator)
    return subgraph.rewritten(operators, tensors)


def _unpacks(graph: Graph, operator: Operator) -> bool:
    return any(graph.stored_form(id).id != id for id in operator.outputs)


def _segments(graph: Graph, program: Program) -> Iterator[tuple[Segment, list[Operator]]]:
    """No inner value is wanted, so a segment is all that lies between two stepped operators."""
    for index, routine in program.routines.items():
        stepped = {step.id for step in routine.steps if isinstance(step, Operator)}
        computing = (each for each in graph.subgraphs[index].operators if not _unpacks(graph, each))
        groups = groupby(computing, lambda operator: operator.id in stepped)  # noqa: B023
        runs = [list(run) for is_stepped, run in groups if not is_stepped]
        segments = (step for step in routine.steps if isinstance(step, Segment))
        yield from zip(segments, runs, strict=True)


def _left_on_disk(graph: Graph, ids: Set[TensorId]) -> Iterator[Tensor]:
    for tensor in map(graph.tensors.__getitem__, ids):
        is_plain = tensor.is_float and tensor.has_values and isinstance(tensor.data, FileConstant)
        if is_plain and len(tensor.shape) > 1:
            yield tensor


def _constants(graph: Graph, ids: Set[TensorId]) -> Iterator[tuple[TensorId, Array]]:
    for id in ids:
        stored = graph.stored_form(id)
        if stored.has_values or (stored.data and stored.sparsity):
            values = dense_values(stored)
            is_real = stored.is_quantized or values.dtype.kind == "f"
            yield id, decode(values, stored.encoding.params) if is_real else values


def _portable(operator: Operator) -> Operator:
    """Custom options stay in the model's file, so those that a rule needs become a table."""
    options = operator.options
    if operator.custom_name == TRANSPOSE_CONV_WITH_BIAS and operator.custom_options:
        _, width, height = struct.unpack_from("<3i", operator.custom_options.read().tobytes())
        options = Table("TransposeConvOptions", {"strideW": width, "strideH": height})
    return replace(operator, options=options, custom_options=None)


def _alone(graph: Graph, operator: Operator, scratch: Scratch) -> Alone | None:
    edges = [graph.tensors[id] for id in (*operator.inputs, *operator.outputs) if id]
    if any(tensor.dtype not in NUMPY_TYPES and not tensor.data for tensor in edges):
        return None
    slots = {use.tensor: use.slot for use in operator.uses() if not graph.tensors[use.tensor].data}
    subgraph = next(each for each in graph.subgraphs if operator.outputs[0] in each.tensors)
    part = subgraph.rewritten([operator], inputs=tuple(slots), outputs=operator.outputs, index=0)
    return Alone(scratch.runnable(graph.running_only(part)), tuple(slots.values()))
