"""Dividing each input channel of some dense layers by a factor, which their weights take up."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from quantlens.blocks import find_blocks
from quantlens.calibrate import Stats
from quantlens.graph import Array, Graph, Operator, Table, Tensor, TensorId, Use
from quantlens.graph.union_find import UnionFind
from quantlens.methods.folding import operands
from quantlens.methods.folding.editor import Editor, multiplied
from quantlens.passes.base import Match, Rewritten
from quantlens.reasons import Reason

_MOST_FACTOR = 16.0  # Of the typical one, either way. Other samples use the channels differently.


@dataclass(frozen=True)
class Inputs:
    """The dense layers that read one tensor, with their twins in other signatures."""

    layers: dict[TensorId, list[Operator]]  # By the tensor that they read.
    weights: list[Tensor]  # One for each buffer.
    reach: Array  # The largest magnitude that each channel had.


@dataclass(frozen=True, eq=False, kw_only=True)
class InputScaling(Match):
    inputs: Inputs
    factors: Array


# The constants to divide, each with its axis of channels, and the activations that then change.
Fold = tuple[list[tuple[Use, int]], list[TensorId]]


def find_scalings(
    graph: Graph,
    stats: Stats,
    choose: Callable[[Inputs], Array | None],
    reason: Callable[..., Reason],
) -> list[InputScaling]:
    """`choose` gives the factors, or None where scaling would not help."""
    found = []
    for inputs in _all_inputs(graph, stats):
        if (factors := choose(inputs)) is not None:
            found.append(
                InputScaling(
                    operators=tuple(op.id for own in inputs.layers.values() for op in own),
                    reason=reason(least=float(factors.min()), most=float(factors.max())),
                    inputs=inputs,
                    factors=factors,
                )
            )
    return found


def bounded(values: Array) -> Array:
    """Factors around 1, from values that may be 0 or infinite for channels that are not used."""
    usable = values[np.isfinite(values) & (values > 0)]
    shares = np.nan_to_num(values / (np.median(usable) if usable.size else np.nan), nan=1.0)
    return np.asarray(np.clip(shares, 1 / _MOST_FACTOR, _MOST_FACTOR), np.float32)


def scale_inputs(graph: Graph, scalings: Sequence[InputScaling], label: str) -> Rewritten:
    editor = Editor(graph, label)
    for scaling in scalings:
        reason, inverse = scaling.reason, 1 / scaling.factors
        divisor = Tensor.constant("", "", inverse)
        for id, layers in scaling.inputs.layers.items():
            for layer in layers:
                editor.change(layer.use(1), multiplied(scaling.factors), reason)
            if fold := _fold(graph, id, len(layers)):
                for use, axis in fold[0]:
                    editor.change(use, multiplied(inverse, axis), reason)
                for each in fold[1]:
                    editor.rename(each, reason)
                continue
            inputs = id, editor.constant(id, f"{label}_factors", divisor)
            result, options = editor.changed_form(id, reason), Table("MulOptions", {})
            editor.add(Operator(editor.new_operator_id(id), "MUL", inputs, (result,), options))
            for layer in layers:
                editor.read(layer.use(0), result)
    return editor.result()


def _all_inputs(graph: Graph, stats: Stats) -> Iterator[Inputs]:
    joined, groups = UnionFind[Hashable](), defaultdict(list)
    layers = [each for each in graph.operators.values() if operands.is_dense(graph, each)]
    layers = [each for each in layers if not graph.stored_form(str(each.inputs[0])).data]
    for layer in layers:
        joined.join(layer.inputs[0], graph.operand(layer, 1).data)
    for layer in layers:
        groups[joined.find(layer.inputs[0])].append(layer)
    for group in groups.values():
        by_input = defaultdict(list)
        for layer in group:
            by_input[str(layer.inputs[0])].append(layer)
        weights = list({(own := graph.operand(each, 1)).data: own for each in group}.values())
        seen = [channels for id in by_input if id in stats and (channels := stats[id].channels)]
        widths = {operands.width_of(graph, id) for id in by_input} | {c.lows.size for c in seen}
        if seen and len(widths) == 1:
            reach = np.max([np.maximum(-each.lows, each.highs) for each in seen], axis=0)
            if np.isfinite(reach).all() and reach.any():
                yield Inputs(dict(by_input), weights, reach)


def _fold(graph: Graph, id: TensorId, readers: int = 1) -> Fold | None:
    """How to divide a tensor's channels with no new operator, if it has only so many readers."""
    writer = graph.writers.get(id)
    if not writer or len(graph.uses(id)) != readers or len(writer.outputs) != 1:
        return None
    width = operands.width_of(graph, id)
    if operands.is_dense(graph, writer) and writer.option(operands.ACTIVATION) in (0, 1):  # RELU
        return [(use, 0) for use in writer.uses() if use.slot], [id]
    if writer.composite_name:
        block = find_blocks(graph).innermost.get(writer.id)
        if not block or not block.gain or not operands.arithmetic_of(graph, block):
            return None
        uses = [use for use in writer.uses() if use.tensor in (block.gain, block.offset)]
        are_whole = all(
            operands.is_plain_constant(each := graph.tensors[use.tensor]) and each.shape == (width,)
            for use in uses
        )
        return ([(use, -1) for use in uses], [id]) if uses and are_whole else None
    own: list[tuple[Use, int]] = []
    if found := operands.channel_constant(graph, writer):
        own, sources = [(found[0], -1)], [found[1]]
        if writer.kind == "MUL":
            return own, [id]
    elif writer.kind == "MUL" and not writer.option(operands.ACTIVATION):
        sources = [str(each) for each in writer.inputs]  # Either factor of a gate will do.
    else:
        sources = [str(writer.inputs[0])] if writer.kind == "RESHAPE" else []
    for source in sources:
        if operands.width_of(graph, source) == width and (earlier := _fold(graph, source)):
            return [*earlier[0], *own], [*earlier[1], id]
    return None
