"""Remove operators whose result nothing reads, repeats another's, or equals their input."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

import numpy as np

from quantlens.graph import Graph, Operator, Subgraph, TensorId
from quantlens.ops import OPERATORS
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.layout.operators import ELEMENTWISE
from quantlens.passes.no_effect import unchanged_input
from quantlens.passes.operands import is_output, is_plain, keeps_stored_range
from quantlens.reasons.cleanup import NO_EFFECT, REPEATED, UNUSED

# They do nothing but compute their results, unless they are given a variable.
_PURE = frozenset((*OPERATORS, *ELEMENTWISE))
_MOST_VALUES_COMPARED = 64  # Larger constants count as equal only if they share their buffer.


def _find(graph: Graph) -> Iterator[Edit]:
    for subgraph in graph.subgraphs:
        if unused := _unused(graph, subgraph):
            reason = UNUSED(operator=graph.operators[unused[-1]].label)
            yield Edit(operators=unused, reason=reason)
        yield from _duplicates(graph, subgraph, set(unused))


def _is_pure(graph: Graph, operator: Operator) -> bool:
    if operator.kind not in _PURE or operator.option("kernelType") or not operator.outputs:
        return False
    return not any(
        graph.tensors[id].is_variable for id in (*operator.inputs, *operator.outputs) if id
    )


def _unused(graph: Graph, subgraph: Subgraph) -> tuple[str, ...]:
    needed: set[TensorId | None] = set(subgraph.outputs)
    unused = []
    for operator in reversed(subgraph.operators):
        if needed.isdisjoint(operator.outputs) and _is_pure(graph, operator):
            unused.append(operator.id)
        else:
            needed.update(operator.inputs)
    return tuple(unused)


def _duplicates(graph: Graph, subgraph: Subgraph, unused: set[str]) -> Iterator[Edit]:
    """The operators whose results the graph has already."""
    equal: dict[TensorId, TensorId] = {}  # For a result, the first tensor with its values.
    first_readers: dict[Hashable, Operator] = {}
    by_key: dict[Hashable, Operator] = {}
    for operator in subgraph.operators:
        if operator.id in unused or not _is_pure(graph, operator):
            continue
        if input := unchanged_input(graph, operator):
            equal[operator.outputs[0]] = equal.get(input, input)
            if edit := _bypassed(graph, operator, input):
                yield edit
            continue
        # Options and constants are compared only where kind and activations are the same.
        computed = (
            equal.get(id, id) for id in operator.inputs if id and not graph.tensors[id].data
        )
        similar = first_readers.setdefault((operator.kind, *computed), operator)
        if similar is operator:
            continue
        by_key.setdefault(_key(graph, similar, equal), similar)
        first = by_key.setdefault(_key(graph, operator, equal), operator)
        pairs = dict(zip(operator.outputs, first.outputs, strict=True))
        if first is not operator and all(_can_merge(graph, *pair) for pair in pairs.items()):
            equal |= pairs
            reason = REPEATED(operator=operator.label, first=first.label)
            yield Edit(operators=(operator.id,), reason=reason, merged=pairs, redirected=(*pairs,))


def _can_merge(graph: Graph, old: TensorId, heir: TensorId) -> bool:
    are_plain = is_plain(graph, old) and is_plain(graph, heir)
    return are_plain and not is_output(graph, old) and keeps_stored_range(graph, old, heir)


def _key(graph: Graph, operator: Operator, equal: dict[TensorId, TensorId]) -> Hashable:
    def operand(id: TensorId) -> Hashable:
        tensor = graph.tensors[id]
        if not tensor.has_values or tensor.is_quantized:
            return equal.get(id, id)
        is_small = tensor.size <= _MOST_VALUES_COMPARED
        return tensor.dtype, tensor.shape, tensor.values().tobytes() if is_small else tensor.data

    fields = operator.options.fields if operator.options else {}
    options = frozenset((name, *np.ravel(value).tolist()) for name, value in fields.items())
    operands = (id and operand(id) for id in operator.inputs)
    return operator.kind, options, len(operator.outputs), *operands


def _bypassed(graph: Graph, operator: Operator, input: TensorId) -> Edit | None:
    output, reason = operator.outputs[0], NO_EFFECT(operator=operator.label)
    if _can_merge(graph, output, input):
        merged = {output: input}
        return Edit(operators=(operator.id,), reason=reason, merged=merged, redirected=(output,))
    # The result must stay, so the operator before writes it instead.
    writer = graph.writers.get(input)
    if not writer or not _is_pure(graph, writer) or not _can_merge(graph, input, output):
        return None
    outputs = tuple(output if id == input else id for id in writer.outputs)
    return Edit(
        operators=(writer.id, operator.id),
        reason=reason,
        added=(replace(writer, outputs=outputs),),
        merged={input: output},
        redirected=(input,),
    )


REMOVE_REDUNDANT = edit_pass("remove_redundant", _find)
