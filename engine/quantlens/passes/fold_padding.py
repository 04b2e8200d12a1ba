"""Remove a PAD before convolutions that can add the same zeros with SAME padding."""

from collections.abc import Iterator
from dataclasses import replace

from quantlens.graph import Array, Graph, Operator, Table
from quantlens.passes.edits import Edit, edit_pass
from quantlens.passes.operands import (
    FREE,
    SAME,
    VALID,
    integers,
    is_output,
    is_plain,
    keeps_stored_range,
    of_kind,
    sizes,
)
from quantlens.reasons.cleanup import PADDING_FOLDED


def _find(graph: Graph) -> Iterator[Edit]:
    for pad in of_kind(graph, "PAD"):
        input, output = str(pad.inputs[0]), pad.outputs[0]
        amounts, readers = integers(graph, pad.input(1)), graph.readers(output)
        if amounts is None or amounts.shape != (4, 2) or amounts[[0, 3]].any():
            continue
        if not is_plain(graph, input) or len(graph.tensors[input].shape) != 4:
            continue
        if not readers or is_output(graph, output) or not keeps_stored_range(graph, output, input):
            continue
        if all(_pads_alike(graph, each, pad, amounts) for each in readers):
            yield Edit(
                operators=(pad.id, *(each.id for each in readers)),
                reason=PADDING_FOLDED(pad=pad.label, operator=readers[0].label),
                added=tuple(_with_same_padding(each, input) for each in readers),
                merged={output: input},
            )


def _pads_alike(graph: Graph, conv: Operator, pad: Operator, amounts: Array) -> bool:
    if conv.kind not in ("CONV_2D", "DEPTHWISE_CONV_2D") or conv.option("padding") != VALID:
        return False
    window, shape = sizes(graph, conv.inputs[1]), sizes(graph, pad.inputs[0])
    if pad.outputs[0] in conv.inputs[1:] or len(window) != 4 or FREE in window:
        return False
    for axis, name in (1, "H"), (2, "W"):
        stride, size = conv.option(f"stride{name}"), shape[axis]
        reach = (window[axis] - 1) * conv.option(f"dilation{name}Factor", 1) + 1
        before, after = amounts[axis].tolist()
        if stride < 1 or (size == FREE and stride > 1):  # SAME would then depend on the size.
            return False
        size = reach if size == FREE else size
        steps = -(-size // stride)
        same_before = max((steps - 1) * stride + reach - size, 0) // 2
        # With the same start and as many steps, any further zeros at the end are never read.
        if before != same_before or (size + before + after - reach) // stride + 1 != steps:
            return False
    return True


def _with_same_padding(conv: Operator, input: str) -> Operator:
    assert conv.options is not None
    padded = conv.with_options(Table(conv.options.name, {"padding": SAME}))
    return replace(padded, inputs=(input, *conv.inputs[1:]))


FOLD_PADDING = edit_pass("fold_padding", _find)
