"""Operators whose kernels spend most of their time per pixel when an image has few channels."""

import numpy as np

from quantlens.graph import Array, Graph, Operator, Table
from quantlens.passes.faster.form import Form
from quantlens.passes.operands import (
    ACTIVATION,
    FREE,
    derived_constant,
    float_constant,
    integers,
    sizes,
)

_FEW_CHANNELS = 16
_MOST_GROWTH = 2  # Of the weights, where a window is filled up with zeros.


def padding(graph: Graph, old: Operator) -> Form | None:
    """Pad whole rows, with the width and the channels as one axis."""
    form, x = Form(graph, old), graph.tensors[str(old.inputs[0])]
    shape, amounts, y = sizes(graph, x.id), integers(graph, old.input(1)), form.output
    if len(shape) != 4 or FREE in shape or shape[3] > _FEW_CHANNELS:
        return None
    if amounts is None or amounts.shape != (4, 2) or amounts[3].any() or not amounts[2].any():
        return None
    before, after = ((*each.shape[:2], each.shape[2] * shape[3]) for each in (x, y))
    rows = form.within("rows", x, before)
    form.add("RESHAPE", (x, form.indices("shape_of_rows", before)), rows)
    scaled = form.indices("row_padding", [*amounts[:2], amounts[2] * shape[3]])
    padded = form.add("PAD", (rows, scaled), form.within("padded_rows", y, after))
    form.add("RESHAPE", (padded, form.indices("shape", y.shape)), y)
    return form


def upsampling(graph: Graph, old: Operator) -> Form | None:
    """Where its windows do not overlap, a TRANSPOSE_CONV makes each block from one pixel."""
    form, stride = Form(graph, old), old.option("strideW")
    weights, bias = (float_constant(graph, old.input(slot)) for slot in (1, 3))
    shape = sizes(graph, old.input(2))
    if not weights or (old.input(3) and not bias) or len(graph.uses(weights.id)) > 1:
        return None
    if len(shape) != 4 or FREE in shape or len(weights.shape) != 4:
        return None
    channels, height, width, depth = weights.shape
    upsampled = (shape[0], shape[1] * stride, shape[2] * stride, channels)
    if stride < 2 or stride != old.option("strideH") or sizes(graph, form.output.id) != upsampled:
        return None
    if max(height, width) > stride or stride**2 > _MOST_GROWTH * height * width:
        return None
    if channels > _FEW_CHANNELS:
        return None

    def filters() -> Array:
        filled = np.pad(
            weights.values(), [(0, 0), (0, stride - height), (0, stride - width), (0, 0)]
        )
        return filled.transpose(1, 2, 0, 3)

    def biases() -> Array:
        return np.tile(bias.values() if bias else np.zeros(channels), stride**2)

    count = stride**2 * channels
    operands = (
        graph.tensors[str(old.inputs[2])],
        form.constant(
            derived_constant(weights, "by_pixel", (count, 1, 1, depth), filters), weights
        ),
        form.constant(derived_constant(form.output, "bias", (count,), biases), bias),
    )
    options = Table(
        "Conv2DOptions", {"strideW": 1, "strideH": 1, ACTIVATION: old.option(ACTIVATION)}
    )
    blocks = form.within("blocks", form.output, (*shape[:3], count))
    form.add("CONV_2D", operands, blocks, options)
    form.add(
        "DEPTH_TO_SPACE", [blocks], form.output, Table("DepthToSpaceOptions", {"blockSize": stride})
    )
    return form
