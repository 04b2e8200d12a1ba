"""Operators in forms on either side of a device's limits. Each builds on a `Net` of its own."""

import numpy as np

from quantlens.graph import Table
from support.operators import lstm_operands

SAME, VALID = 0, 1


def _size(size, taps, stride, padding):
    return -(-(size if padding == SAME else size - taps + 1) // stride)


def _window(kind, taps, stride, padding):
    def build(net):
        x, size = net.input((1, 20, 20, 4), "x"), _size(20, taps, stride, padding)
        fields = {"strideW": stride, "strideH": stride, "padding": padding}
        if "POOL" in kind:
            options = Table("Pool2DOptions", fields | {"filterWidth": taps, "filterHeight": taps})
            return net.add(kind, [x], (1, size, size, 4), options)
        options, rows = Table("Conv2DOptions", fields), 4
        if kind != "CONV_2D":
            options, rows = Table("DepthwiseConv2DOptions", fields | {"depthMultiplier": 1}), 1
        inputs = [x, net.weights((rows, taps, taps, 4)), net.weights((4,), scale=0.1)]
        return net.add(kind, inputs, (1, size, size, 4), options)

    return build


def _transposed(stride, padding):
    def build(net):
        size = 4 * stride + (max(3 - stride, 0) if padding == VALID else 0)
        shape, x = (1, size, size, 4), net.input((1, 4, 4, 4), "x")
        fields = {"strideW": stride, "strideH": stride, "padding": padding}
        inputs = [net.indices(shape), net.weights((4, 3, 3, 4)), x]
        return net.add("TRANSPOSE_CONV", inputs, shape, Table("TransposeConvOptions", fields))

    return build


def _with(kind, before, after, *indices, dtype="float32", table="", **fields):
    def build(net):
        inputs = [net.input(before, "x"), *map(net.indices, indices)]
        options = Table(f"{table}Options", fields) if table else None
        return net.add(kind, inputs, after, options, dtype=dtype)

    return build


def _resize(table, height, width, **fields):
    kind = "RESIZE_BILINEAR" if table == "ResizeBilinear" else "RESIZE_NEAREST_NEIGHBOR"
    return _with(kind, (1, 4, 4, 2), (1, height, width, 2), [height, width], table=table, **fields)


def _reduce(kind, shape, axes):
    after = [size for axis, size in enumerate(shape) if axis not in axes]
    return _with(kind, shape, after, axes, table="Reducer")


def _arg_max(shape, axis):
    after = np.delete(shape, axis).tolist()
    return _with("ARG_MAX", shape, after, axis, dtype="int32", table="ArgMax", outputType=2)


def _stepped(*strides):
    shape = (2, 4, 4, 4)
    after = [size // abs(stride) for size, stride in zip(shape, strides, strict=True)]
    fields = {"table": "StridedSlice", "beginMask": 15, "endMask": 15}
    return _with("STRIDED_SLICE", shape, after, [0] * 4, [0] * 4, strides, **fields)


def _lstm(inputs=24, **parts):
    def build(net):
        operands = [net.input((1, 4, 8), "x"), *lstm_operands(net, 8, **parts)][:inputs]
        options = Table("UnidirectionalSequenceLSTMOptions", {"fusedActivationFunction": 4})
        shape = (1, 4, parts.get("projection", 16))
        return net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, shape, options)

    return build


def _product(net):
    x = net.input((1, 8, 8), "x")
    return net.add("BATCH_MATMUL", [x, net.add("TANH", [x])], None, Table("BatchMatMulOptions", {}))


FORMS = {
    **{
        f"{kind} {taps}x{taps} stride {stride} {name}": _window(kind, taps, stride, padding)
        for kind in ("CONV_2D", "DEPTHWISE_CONV_2D", "AVERAGE_POOL_2D", "MAX_POOL_2D")
        for taps, stride in ((3, 3), (5, 4), (9, 1))
        for padding, name in ((SAME, "same"), (VALID, "valid"))
    },
    **{
        f"TRANSPOSE_CONV stride {stride} {name}": _transposed(stride, padding)
        for stride in (1, 2, 3)
        for padding, name in ((SAME, "same"), (VALID, "valid"))
    },
    **{
        f"{table} to {height}x{width} {' '.join(fields)}": _resize(table, height, width, **fields)
        for table in ("ResizeBilinear", "ResizeNearestNeighbor")
        for height, width, fields in (
            (12, 12, {}),
            (8, 16, {}),
            (16, 16, {}),
            (7, 7, {"alignCorners": True}),
            (8, 8, {"alignCorners": True}),
            (8, 8, {"halfPixelCenters": True}),
            (16, 16, {"halfPixelCenters": True}),
        )
    },
    **{
        f"{kind} of {shape} over {axes}": _reduce(kind, shape, axes)
        for kind in ("MEAN", "SUM", "REDUCE_MAX")
        for shape, axes in (
            ((1, 4, 4, 8), [3]),
            ((2, 4, 4, 8), [1, 2]),
            ((1, 4, 8), [2]),
            ((3, 4, 8), [2]),
            ((3, 4, 8), [1]),
            ((4, 8), [1]),
            ((4, 8), [0, 1]),
            ((1, 5000, 2), [1]),
        )
    },
    **{
        f"ARG_MAX of {shape} over {axis}": _arg_max(shape, axis)
        for shape, axis in (((1, 127), 1), ((1, 128), 1), ((1, 4, 4, 8), 3), ((1, 4, 8), 1))
    },
    **{
        f"REVERSE_V2 of {rank} axes over {axis}": _with(
            "REVERSE_V2", (2, 3, 4, 5)[-rank:], None, [axis]
        )
        for rank in (2, 4)
        for axis in range(rank)
    },
    **{
        f"STRIDED_SLICE by {strides}": _stepped(*strides)
        for strides in ((1, 1, 2, 1), (1, 1, 1, 2), (2, 1, 1, 1), (1, -1, 1, 1))
    },
    "TRANSPOSE of five axes": _with("TRANSPOSE", (2, 3, 4, 5, 6), (6, 4, 2, 3, 5), [4, 2, 0, 1, 3]),
    "PAD of channels": _with("PAD", (1, 4, 4, 2), (1, 4, 4, 5), [[0, 0]] * 3 + [[1, 2]]),
    "MIRROR_PAD of channels": _with(
        "MIRROR_PAD", (1, 4, 4, 4), (1, 4, 4, 6), [[0, 0]] * 3 + [[1, 1]], table="MirrorPad"
    ),
    "BATCH_MATMUL of activations": _product,
    "LSTM with peepholes": _lstm(peepholes=True),
    "LSTM with a projection": _lstm(projection=8),
    "LSTM with layer norm": _lstm(norm=True),
    "LSTM with coupled gates": _lstm(coupled=True),
    "LSTM of 20 inputs": _lstm(20),
}
