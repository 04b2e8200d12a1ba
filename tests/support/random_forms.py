"""Operators in forms drawn at random. Each function builds on a `Net`, and returns its output."""

import numpy as np

from quantlens.graph import Table
from support.forms import SAME, VALID
from support.operators import lstm_operands

_ACTIVATIONS = (0, 0, 1, 2, 3)


def _pick(net, *choices):
    return choices[net.random.integers(len(choices))]


def _sizes(net, rank, most=4):
    return tuple(net.random.integers(1, most + 1, rank).tolist())


def _window(net, dilates=True):
    """The input's and the output's height and width, the filter's, and the options."""
    is_row, padding = net.random.random() < 0.3, _pick(net, SAME, VALID)
    fields = {"padding": padding, "fusedActivationFunction": _pick(net, *_ACTIVATIONS)}
    axes = []
    for name in "HW":
        taps, stride = _pick(net, 1, 1, 2, 3, 3, 3, 4, 5, 7), _pick(net, 1, 1, 2, 2, 3, 4)
        dilation = _pick(net, 1, 1, 1, 2, 3) if dilates else 1
        if is_row and name == "H":
            taps = stride = dilation = 1
        reach = (taps - 1) * dilation if padding == VALID else 0
        steps = 1 if is_row and name == "H" else _pick(net, 1, 2, 3, 6, 7, 8, 9, 12)
        axes.append((reach + steps, -(-steps // stride), taps))
        fields[f"stride{name}"] = stride
        fields |= {f"dilation{name}Factor": dilation} if dilates else {}
    return *zip(*axes, strict=True), fields


def _bias(net, size):
    return net.weights((size,), scale=0.2)


def convolution(net):
    before, after, taps, fields = _window(net)
    batch, groups = _pick(net, 1, 1, 2, 3), _pick(net, 1, 1, 1, 2, 3, 12)
    depth, filters = _pick(net, 1, 2, 3, 4, 5, 8), groups * _pick(net, 1, 2, 3, 4, 5, 9)
    x = net.input((batch, *before, groups * depth), "x")
    inputs = [x, net.weights((filters, *taps, depth)), _bias(net, filters)]
    return net.add("CONV_2D", inputs, (batch, *after, filters), Table("Conv2DOptions", fields))


def depthwise(net):
    before, after, taps, fields = _window(net)
    batch, depth, times = _pick(net, 1, 1, 2), _pick(net, 1, 3, 4, 9), _pick(net, 1, 1, 2, 3, 4, 8)
    weights = net.weights((1, *taps, depth * times), scale=np.prod(taps) ** -0.5)
    inputs = [net.input((batch, *before, depth), "x"), weights, _bias(net, depth * times)]
    fields["depthMultiplier"] = _pick(net, times, times, times, 0)
    options = Table("DepthwiseConv2DOptions", fields)
    return net.add("DEPTHWISE_CONV_2D", inputs, (batch, *after, depth * times), options)


def transposed(net):
    after, before, taps, fields = _window(net, dilates=False)
    batch, depth, filters = _pick(net, 1, 1, 2), _pick(net, 1, 3, 8, 16, 17), _pick(net, 1, 3, 4)
    if net.random.random() < 0.7:  # As Keras sizes it.
        strides = fields["strideH"], fields["strideW"]
        after = [
            size * stride + (max(each - stride, 0) if fields["padding"] == VALID else 0)
            for size, stride, each in zip(before, strides, taps, strict=True)
        ]
    shape, x = (batch, *after, filters), net.input((batch, *before, depth), "x")
    inputs = [net.indices(shape), net.weights((filters, *taps, depth)), x, _bias(net, filters)]
    options = Table("TransposeConvOptions", fields)
    return net.add("TRANSPOSE_CONV", inputs[: _pick(net, 3, 4)], shape, options, version=4)


def pool(net):
    before, after, (height, width), fields = _window(net, dilates=False)
    batch, depth = _pick(net, 1, 2), _pick(net, 1, 3, 8)
    options = Table("Pool2DOptions", fields | {"filterHeight": height, "filterWidth": width})
    kind, x = _pick(net, "AVERAGE_POOL_2D", "MAX_POOL_2D"), net.input((batch, *before, depth), "x")
    return net.add(kind, [x], (batch, *after, depth), options)


def dense(net):
    x = net.input((*_sizes(net, _pick(net, 1, 1, 2, 3, 4), 3), _pick(net, 1, 5, 8, 31, 32)), "x")
    units, activation = _pick(net, 1, 2, 3, 7, 16), _pick(net, *_ACTIVATIONS)
    return net.dense(x, units, activation=activation, bias=_pick(net, True, False))


def _broadcast(net, shape, least_rank=0):
    own = tuple(_pick(net, size, size, 1) for size in shape)
    return _pick(net, shape, own, own[net.random.integers(len(shape) - least_rank + 1) :])


def matmul(net):
    batch, (rows, depth, columns) = _sizes(net, _pick(net, 0, 1, 2, 2, 3), 3), _sizes(net, 3, 7)
    left, right = _broadcast(net, batch), _broadcast(net, batch)
    swaps_x, swaps_y = _pick(net, False, False, True), _pick(net, False, True)
    x = net.input((*left, *((depth, rows) if swaps_x else (rows, depth))), "x")
    shape = (*right, *((columns, depth) if swaps_y else (depth, columns)))
    y = net.input(shape, "y") if _pick(net, True, False) else net.weights(shape, scale=0.4)
    options = Table("BatchMatMulOptions", {"adjX": swaps_x, "adjY": swaps_y})
    result = (*np.broadcast_shapes(left, right), rows, columns)
    return net.add("BATCH_MATMUL", [x, y], result, options)


def elementwise(net):
    kind = _pick(net, "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "PRELU")
    shape = _sizes(net, _pick(net, 1, 2, 3, 4, 4, 5, 5, 6))
    other = _broadcast(net, shape)
    is_constant = kind == "PRELU" or _pick(net, True, False)
    y = net.constant(net.random.normal(0, 0.5, other)) if is_constant else net.input(other, "y")
    inputs, options = [net.input(shape, "x"), y], None
    if kind in ("ADD", "SUB", "MUL"):
        fields = {"fusedActivationFunction": _pick(net, *_ACTIVATIONS)}
        options = Table(f"{kind.title()}Options", fields)
    return net.add(kind, inputs[:: 1 if kind == "PRELU" else _pick(net, 1, -1)], shape, options)


def _any_input(net, most_axes=6):
    shape = _sizes(net, min(_pick(net, 1, 2, 3, 4, 5, 5, 6), most_axes))
    return net.input(shape, "x"), np.array(shape), int(net.random.integers(len(shape)))


def transpose(net):
    x, shape, _ = _any_input(net)
    order = net.random.permutation(len(shape))
    stored = order - _pick(net, 0, 0, 0, len(shape))
    return net.add("TRANSPOSE", [x, net.indices(stored)], shape[order].tolist())


def pad(net):
    x, shape, _ = _any_input(net, 5)
    kind = _pick(net, "PAD", "PAD", "PADV2", "MIRROR_PAD")
    widths = net.random.choice([0, 0, 1, 2], (len(shape), 2))
    inputs, options = [x], None
    if kind == "MIRROR_PAD":
        widths = np.minimum(widths, shape[:, None] - 1)
        options = Table("MirrorPadOptions", {"mode": _pick(net, 0, 1)})
    inputs += [net.indices(widths), *([net.constant(-1.5)] if kind == "PADV2" else [])]
    return net.add(kind, inputs, (shape + widths.sum(axis=1)).tolist(), options)


def cut(net):
    x, shape, _ = _any_input(net)
    start = net.random.integers(shape)
    if _pick(net, True, False):
        inputs = [x, net.indices(start), net.indices(shape - start)]
        return net.add("SLICE", inputs, (shape - start).tolist())
    strides = net.random.choice([1, 1, 2], len(shape))
    inputs = [x, *map(net.indices, (start, shape, strides))]
    after = (-((start - shape) // strides)).tolist()
    return net.add("STRIDED_SLICE", inputs, after, Table("StridedSliceOptions", {}))


def join(net):
    x, shape, axis = _any_input(net)
    count, y = _pick(net, 2, 3, 11, 23), net.input(net.shape(x), "y")
    inputs = [_pick(net, x, y) for _ in range(count - 2)] + [x, y]
    if _pick(net, True, False):
        options = Table("PackOptions", {"valuesCount": count, "axis": axis})
        return net.add("PACK", inputs, np.insert(shape, axis, count).tolist(), options)
    shape[axis] *= count
    options = Table("ConcatenationOptions", {"axis": axis - _pick(net, 0, len(shape))})
    return net.add("CONCATENATION", inputs, shape.tolist(), options)


def reduction(net):
    x, shape, axis = _any_input(net)
    axes, keeps = sorted({axis, *net.random.choice(len(shape), 2)}), _pick(net, True, False)
    axes = _pick(net, axes, [axis])
    after = np.zeros(shape).sum(tuple(axes), keepdims=keeps).shape
    kind = _pick(net, "MEAN", "MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
    options = Table("ReducerOptions", {"keepDims": keeps})
    return net.add(kind, [x, net.indices(axes)], after, options)


def unary(net):
    x, _, axis = _any_input(net)
    kinds = "ABS ELU HARD_SWISH L2_NORMALIZATION LOGISTIC RELU RELU6 REVERSE_V2 TANH"
    kind = _pick(net, *kinds.split())
    options = Table("L2NormOptions", {}) if kind == "L2_NORMALIZATION" else None
    return net.add(kind, [x, net.indices([axis])] if kind == "REVERSE_V2" else [x], None, options)


def softmax(net):
    length = _pick(net, 1, 3, 10, 255, 511, 512, 1000, 5000)
    x = net.input((*_sizes(net, _pick(net, 0, 1, 2, 4), 2), length), "x")
    logits = net.times(x, _pick(net, 1.0, 0.001))
    return net.softmax(logits) if _pick(net, True, False) else net.add("LOG_SOFTMAX", [logits])


def sequence_lstm(net):
    batch, steps, width = _pick(net, 1, 2, 3), _pick(net, 1, 2, 5), _pick(net, 3, 8)
    is_time_major = _pick(net, True, False)
    outer = (steps, batch) if is_time_major else (batch, steps)
    inputs = [net.input((*outer, width), "x"), *lstm_operands(net, width, batch=batch)]
    fields = {"timeMajor": is_time_major, "cellClip": _pick(net, 0.0, 0.5, 10.0)}
    fields["fusedActivationFunction"] = _pick(net, 4, 4, 4, 1)
    options = Table("UnidirectionalSequenceLSTMOptions", fields)
    return net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (*outer, 16), options)


LAYERS = (convolution, depthwise, transposed, dense, matmul, sequence_lstm)
OTHERS = (pool, elementwise, transpose, pad, cut, join, reduction, unary, softmax)
