"""A transformer's residual stream: the sums that its layers read through norms, and add to."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from quantlens.blocks import Block, find_blocks
from quantlens.graph import Graph, Operator, TensorId, Use
from quantlens.methods.folding import operands
from quantlens.ops.linear import as_linear, can_shift_bias

_NORMS = ("layer_norm", "rms_norm")


@dataclass
class Residual:
    """Tensors that can be rotated together, and all that writes or reads them."""

    width: int
    tensors: list[TensorId] = field(default_factory=list)
    constants: list[Use] = field(default_factory=list)  # Added or joined to it, or looked up.
    # Each layer, with the MUL that scales its channels before they are added, if there is one.
    writers: list[tuple[Operator, Operator | None]] = field(default_factory=list)
    readers: list[Operator] = field(default_factory=list)  # Layers that read it with no norm.
    norms: list[Block] = field(default_factory=list)  # Only layers read these.
    # What is written or read by an operator that cannot take the rotation into its constants.
    entries: list[TensorId] = field(default_factory=list)
    exits: list[Use] = field(default_factory=list)


def find_residuals(graph: Graph) -> Iterator[Residual]:
    norms = [each for each in find_blocks(graph) if each.kind in _NORMS and _can_pass(graph, each)]
    by_operator, seen = {id: norm for norm in norms for id in norm.operators}, set()
    for norm in norms:
        if norm.input not in seen:
            residual = _grown(graph, norm.input, by_operator)
            seen.update(residual.tensors)
            yield residual


def _grown(graph: Graph, start: TensorId, norms: dict[str, Block]) -> Residual:
    found = Residual(operands.width_of(graph, start), [start])
    carriers: set[Operator] = set()

    def follow(carrier: Operator) -> None:
        if carrier in carriers:
            return
        carriers.add(carrier)
        uses = _carried(graph, carrier)
        found.constants += [use for use in uses if graph.tensors[use.tensor].data]
        ids = [use.tensor for use in uses if not graph.tensors[use.tensor].data]
        found.tensors += [
            id for id in dict.fromkeys([*ids, *carrier.outputs]) if id not in found.tensors
        ]

    for id in found.tensors:  # It grows as it is read.
        writer = graph.writers.get(id)
        if writer and _carried(graph, writer):
            follow(writer)
        elif writer and writer.kind == "EMBEDDING_LOOKUP" and _has_own_table(graph, writer):
            found.constants.append(writer.use(1))
        elif writer and (layer := _writing_layer(graph, writer)):
            found.writers.append((layer, None if layer is writer else writer))
        else:
            found.entries.append(id)
        for use in graph.uses(id):
            reader, norm = graph.operators.get(use.reader), norms.get(use.reader)
            if norm and norm.input == id:
                found.norms += [] if norm in found.norms else [norm]
            elif reader and use in _carried(graph, reader):
                follow(reader)
            elif layer := operands.dense_reader(graph, use):
                found.readers.append(layer)
            else:
                found.exits.append(use)
    return found


def _carried(graph: Graph, operator: Operator) -> list[Use]:
    """The operands that must all be rotated for its result to be. None, if that cannot be."""
    block = find_blocks(graph).innermost.get(operator.id)
    if (block and block.kind in _NORMS) or operator.option(operands.ACTIVATION):
        return []
    uses = list(operator.uses())
    if operator.kind == "RESHAPE":
        uses = uses[:1]
    elif operator.kind == "MUL":  # By a scalar, as some models scale their embeddings.
        uses = [use for use in uses if graph.tensors[use.tensor].size > 1]
        uses = uses if len(uses) == 1 else []
    elif operator.kind not in ("ADD", "SUB", "CONCATENATION"):
        return []
    tensors = [graph.tensors[id] for id in (*(use.tensor for use in uses), *operator.outputs)]
    is_plain = all(
        operands.is_plain_constant(each) or (each.is_float and not graph.stored_form(each.id).data)
        for each in tensors
    )
    return uses if is_plain and len({operands.width_of(graph, t.id) for t in tensors}) == 1 else []


def _has_own_table(graph: Graph, lookup: Operator) -> bool:
    table = graph.operand(lookup, 1)
    is_matrix = operands.is_plain_constant(table) and len(table.shape) == 2
    return is_matrix and not operands.is_tied(graph, lookup)


def _writing_layer(graph: Graph, writer: Operator) -> Operator | None:
    """The layer whose output channels are those of this operator's result."""
    layer: Operator | None = writer
    if writer.kind == "MUL" and (scaling := operands.channel_constant(graph, writer)):
        before, after = graph.tensors[scaling[1]], graph.tensors[writer.outputs[0]]
        is_private = len(graph.uses(before.id)) == 1 and -1 not in after.free_shape
        layer = graph.writers.get(before.id) if is_private and before.size == after.size else None
    if not layer or layer.option(operands.ACTIVATION):
        return None
    if layer.kind == "CONV_2D":
        linear = as_linear(layer, graph)
        return layer if linear and linear.groups == 1 and can_shift_bias(layer, graph) else None
    return layer if operands.is_dense(graph, layer) else None


def _can_pass(graph: Graph, norm: Block) -> bool:
    """Whether it works along the last axis, and its gain and offset can move into layers."""
    width, inside = operands.width_of(graph, norm.input), set(norm.operators)
    operators = [graph.operators[id] for id in norm.operators]
    layers = [operands.dense_reader(graph, use) for use in graph.uses(norm.output)]
    if not layers or not all(each and (each.input(2) or not norm.offset) for each in layers):
        return False
    read = (graph.stored_form(id) for each in operators for id in each.inputs if id)
    vectors = {
        each.id: each for each in read if each.data and "float" in each.dtype and each.size > 1
    }
    are_known = vectors.keys() == {norm.gain, norm.offset} - {None} and all(
        operands.is_plain_constant(each) and each.size == each.shape[-1] == width
        for each in vectors.values()
    )
    inner = (id for each in operators for id in each.outputs if id != norm.output)
    is_closed = all(use.reader in inside for id in inner for use in graph.uses(id))
    arithmetic = operands.arithmetic_of(graph, norm)
    is_along_rows = arithmetic is not None and all(
        _keeps_rows(graph, op, width) for op in arithmetic
    )
    return (
        are_known and is_closed and is_along_rows and operands.width_of(graph, norm.output) == width
    )


def _keeps_rows(graph: Graph, operator: Operator, width: int) -> bool:
    if operator.kind in ("MEAN", "SUM"):
        input, axes = graph.operand(operator, 0), graph.operand(operator, 1)
        is_last = axes.has_values and np.isin(axes.values(), (-1, len(input.shape) - 1)).any()
        return bool(is_last) and operands.width_of(graph, input.id) == width
    subtracts_offset = (
        operator.kind == "SUB" and (own := graph.operand(operator, 1)).data and own.size > 1
    )
    return operator.kind != "TRANSPOSE" and not subtracts_offset
