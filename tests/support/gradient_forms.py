"""Operators with the options that their gradients depend on. Each builds on a `Net` of its own.

Weights are often inputs here, so that their gradients are checked too.
"""

import numpy as np

from quantlens.graph import Table
from support.operators import lstm_operands

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def _form(kind, operands, result, table="", **fields):
    """An operand is an input's shape as a tuple, constant indices, or a function of the net."""

    def operand(net, given):
        if isinstance(given, tuple):
            return net.input(given)
        return given(net) if callable(given) else net.indices(given)

    def build(net):
        options = Table(f"{table}Options", fields) if table else None
        return net.add(kind, [operand(net, each) for each in operands], result, options)

    return build


def _positive(shape):
    return lambda net: net.add("EXP", [net.times(net.input(shape), 0.5)])


def _wide(shape):
    return lambda net: net.times(net.input(shape), 4)


def _flags(*shape):
    return lambda net: net.constant(np.arange(np.prod(shape)).reshape(shape) % 2, dtype="bool")


def _with_zeros(net):
    """Rows with no zero, one and two, which still move with the input."""
    x = net.input((3, 3))
    return net.add("MUL", [x, net.constant([[1, 1, 1], [0, 1, 1], [0, 0, 1]])])


def _windows():
    for padding in SAME, VALID:
        for strides, dilations in ((1, 1), (1, 1)), ((2, 3), (1, 1)), ((1, 1), (3, 2)):
            fields = {"padding": padding, "strideH": strides[0], "strideW": strides[1]}
            dilated = fields | {"dilationHFactor": dilations[0], "dilationWFactor": dilations[1]}
            name, x = f"padding {padding} strides {strides} dilations {dilations}", (2, 10, 9, 4)
            reach = np.multiply((2, 1), dilations) * (padding == VALID)
            size = (-(-(np.array(x[1:3]) - reach) // strides)).tolist()
            for groups in 1, 2:
                operands = [x, (6, 3, 2, 4 // groups), (6,)]
                form = _form("CONV_2D", operands, (2, *size, 6), "Conv2D", **dilated)
                yield f"CONV_2D {name} groups {groups}", form
            for times in 1, 2:
                operands, y = [x, (1, 3, 2, 4 * times), (4 * times,)], (2, *size, 4 * times)
                options = dilated | {"depthMultiplier": times}
                form = _form("DEPTHWISE_CONV_2D", operands, y, "DepthwiseConv2D", **options)
                yield f"DEPTHWISE_CONV_2D {name} times {times}", form
            deep, y = (2, 1, *x[1:]), (2, 1, *size, 3)
            options = dilated | {"strideD": 1}
            operands = [deep, (1, 3, 2, 4, 3), (3,)]
            yield f"CONV_3D {name}", _form("CONV_3D", operands, y, "Conv3D", **options)
            operands = [list(deep), (1, 3, 2, 4, 3), y]
            form = _form("CONV_3D_TRANSPOSE", operands, deep, "Conv3D", **options)
            yield f"CONV_3D_TRANSPOSE {name}", form
            if dilations == (1, 1):
                operands = [list(x), (4, 3, 2, 5), (2, *size, 5), (4,)]
                form = _form("TRANSPOSE_CONV", operands, x, "TransposeConv", **fields)
                yield f"TRANSPOSE_CONV {name}", form
                options = fields | {"filterHeight": 3, "filterWidth": 2}
                for kind in "AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D":
                    yield f"{kind} {name}", _form(kind, [x], (2, *size, 4), "Pool2D", **options)


def _products():
    for adjoint_x in False, True:
        for adjoint_y in False, True:
            for batch in (), (3,):
                x = (2, 1, 5, 4) if adjoint_x else (2, 1, 4, 5)
                y = (*batch, 6, 5) if adjoint_y else (*batch, 5, 6)
                fields, result = {"adjX": adjoint_x, "adjY": adjoint_y}, (2, *(batch or [1]), 4, 6)
                form = _form("BATCH_MATMUL", [x, y], result, "BatchMatMul", **fields)
                yield f"BATCH_MATMUL {fields} {batch}", form
    for code in RELU, RELU_N1_TO_1, RELU6:
        fused, operands = {"fusedActivationFunction": code}, [_wide((2, 3, 8)), (5, 4), (5,)]
        form = _form("FULLY_CONNECTED", operands, (12, 5), "FullyConnected", **fused)
        yield f"FULLY_CONNECTED flattening, activation {code}", form
        yield f"ADD activation {code}", _form("ADD", [_wide((9, 9)), (9,)], None, "Add", **fused)


def _resizes():
    kinds = {
        "RESIZE_BILINEAR": "ResizeBilinear",
        "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighbor",
    }
    for kind, table in kinds.items():
        for fields in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
            for size in [3, 1], [5, 300]:
                form = _form(kind, [(2, 7, 11, 2), size], (2, *size, 2), table, **fields)
                yield f"{kind} to {size} {fields}", form


def _sliced(begin, end, strides, result, **masks):
    return _form("STRIDED_SLICE", [(4, 5, 6), begin, end, strides], result, "StridedSlice", **masks)


def _spectrum(part, lengths):
    def build(net):
        shape, x = (2, lengths[0], lengths[1] // 2 + 1), net.input((2, 3, 12))
        spectrum = net.add("RFFT2D", [x, net.indices(lengths)], shape, dtype="complex64")
        return net.add(part, [spectrum])

    return build


_UNARY = ("NEG", "SQUARE", "SIN", "COS", "HARD_SWISH", "RELU6")
_BINARY = ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")

FORMS = {
    **dict(_windows()),
    **dict(_products()),
    **dict(_resizes()),
    **{f"{kind} of wide values": _form(kind, [_wide((8, 9))], None) for kind in _UNARY},
    **{f"{kind} broadcast": _form(kind, [(3, 1, 5), (4, 1)], (3, 4, 5)) for kind in _BINARY},
    **{
        kind: _form(kind, [_positive((3, 4)), _positive((3, 4))], None)
        for kind in ("DIV", "POW", "FLOOR_MOD", "ATAN2")
    },
    **{
        f"{kind} keeping axes": _form(
            kind, [(3, 2, 2), [-1, 1, 2]], (3, 1, 1), "Reducer", keepDims=1
        )
        for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
    },
    **{
        f"CUMSUM {fields}": _form("CUMSUM", [(3, 5, 2), -2], None, "Cumsum", **fields)
        for fields in ({}, {"exclusive": True}, {"reverse": True}, {"exclusive": 1, "reverse": 1})
    },
    **{
        f"{part} of RFFT2D {lengths}": _spectrum(part, lengths)
        for part in ("COMPLEX_ABS", "REAL", "IMAG")
        for lengths in ([2, 16], [4, 8])
    },
    "CONV_2D 1x1": _form(
        "CONV_2D", [(1, 5, 5, 3), (4, 1, 1, 3), (4,)], (1, 5, 5, 4), "Conv2D", strideH=1, strideW=1
    ),
    "CONV_2D 1x1 strided": _form(
        "CONV_2D", [(1, 5, 5, 3), (4, 1, 1, 3), (4,)], (1, 3, 3, 4), "Conv2D", strideH=2, strideW=2
    ),
    "PRELU broadcast": _form("PRELU", [(3, 4, 5), (4, 1)], None),
    "ADD_N": _form("ADD_N", [(3, 4)] * 3, None),
    "MUL by a scalar": _form("MUL", [(3, 4), ()], None),
    "GELU approximate": _form("GELU", [_wide((9, 9))], None, "Gelu", approximate=True),
    "SOFTMAX with beta": _form("SOFTMAX", [(4, 5)], None, "Softmax", beta=0.4),
    "REDUCE_PROD with zeros": _form("REDUCE_PROD", [_with_zeros, [1]], (3,), "Reducer"),
    "SELECT of rows": _form("SELECT", [_flags(4), (4, 4), (4, 4)], (4, 4)),
    "SELECT_V2 broadcast": _form("SELECT_V2", [_flags(4), (4, 1), ()], (4, 4)),
    "PADV2 with an input": _form("PADV2", [(2, 3), [[1, 0], [2, 1]], ()], (3, 6)),
    "MIRROR_PAD symmetric": _form(
        "MIRROR_PAD", [(3, 4), [[2, 0], [1, 3]]], (5, 8), "MirrorPad", mode=1
    ),
    "PACK last": _form("PACK", [(3, 2), (3, 2)], (3, 2, 2), "Pack", valuesCount=2, axis=-1),
    "CONCATENATION inside": _form(
        "CONCATENATION", [(2, 1, 3), (2, 4, 3)], (2, 5, 3), "Concatenation", axis=-2
    ),
    "TILE twice": _form("TILE", [(2, 3), [3, 2]], (6, 6)),
    "SLICE to the end": _form("SLICE", [(4, 5), [1, 2], [-1, 2]], (3, 2)),
    "GATHER repeating": _form(
        "GATHER", [(2, 4, 3), [[0, 3], [3, 3]]], (2, 2, 2, 3), "Gather", axis=-2
    ),
    "GATHER batched": _form(
        "GATHER",
        [(2, 3, 4, 2), [[0, 3, 0], [1, 2, 2]]],
        (2, 3, 3, 2),
        "Gather",
        axis=2,
        batchDims=1,
    ),
    "EMBEDDING_LOOKUP of an input": _form("EMBEDDING_LOOKUP", [[2, 0, 2], (4, 3)], (3, 3)),
    "DYNAMIC_UPDATE_SLICE clamped": _form("DYNAMIC_UPDATE_SLICE", [(4, 5), (2, 3), [1, 4]], None),
    "SPACE_TO_BATCH_ND uneven": _form(
        "SPACE_TO_BATCH_ND", [(2, 5, 4, 2), [2, 3], [[1, 0], [0, 2]]], (12, 3, 2, 2)
    ),
    "SPACE_TO_BATCH_ND of 3 axes": _form(
        "SPACE_TO_BATCH_ND", [(2, 5, 3), [2], [[1, 0]]], (4, 3, 3)
    ),
    "BATCH_TO_SPACE_ND uneven": _form(
        "BATCH_TO_SPACE_ND", [(12, 3, 2, 2), [2, 3], [[1, 0], [0, 2]]], (2, 5, 4, 2)
    ),
    "BATCH_TO_SPACE_ND of 3 axes": _form(
        "BATCH_TO_SPACE_ND", [(4, 3, 3), [2], [[1, 0]]], (2, 5, 3)
    ),
    "STRIDED_SLICE backwards": _sliced([-1, 3, 1], [0, -9, 99], [-2, -1, 2], (2, 4, 3)),
    "STRIDED_SLICE shrinking": _sliced([-1, 1, 2], [0, 3, 3], [1, 1, 1], (2,), shrinkAxisMask=5),
    "STRIDED_SLICE ellipsis": _sliced([0, 1], [0, 4], [1, 1], (4, 5, 3), ellipsisMask=1),
    "STRIDED_SLICE new axis": _sliced([1, 0, 2], [3, 0, 4], [1, 1, 1], (2, 1, 2, 6), newAxisMask=2),
    "STRIDED_SLICE offset": _sliced([1, 2, 1], [2, 2, 3], [1, 1, 1], (2, 2, 3), offset=True),
}


def _lstm(kind="UNIDIRECTIONAL_SEQUENCE_LSTM", diagonal=False, parts=(), **fields):
    def build(net):
        steps = () if kind == "LSTM" else (3,)
        shape = (*steps, 2) if fields.get("timeMajor") else (2, *steps)
        operands = lstm_operands(net, 5, batch=2, **dict(parts))
        if diagonal:
            operands[4:8] = [net.weights((16,), scale=0.5) for _ in range(4)]
        table = "LSTMOptions" if kind == "LSTM" else "UnidirectionalSequenceLSTMOptions"
        options = Table(table, {"fusedActivationFunction": TANH, **fields})
        width = dict(parts).get("projection", 16)
        return net.add(kind, [net.input((*shape, 5)), *operands], (*shape, width), options)

    return build


def _basic_lstm(net):
    h, c = (net.tensor((2, 4), is_variable=True) for _ in range(2))
    inputs = [net.input((2, 5)), h, net.weights((16, 9)), net.weights((16,)), c]
    outputs = [net.tensor((2, width)) for width in (4, 4, 9, 16)]
    options = Table("LSTMOptions", {"fusedActivationFunction": TANH, "kernelType": 1})
    net.operator("LSTM", inputs, outputs, options, version=2)
    return outputs[:2]


def _rnn_operands(net):
    weights = [net.weights((16, 5)), net.weights((16, 16)), net.weights((16,), scale=0.1)]
    return [*weights, net.tensor((2, 16), is_variable=True)]


def _both_ways(cell, second_input, **fields):
    def build(net):
        shape = (3, 2) if fields["timeMajor"] else (2, 3)
        x, second = net.input((*shape, 5)), net.input((*shape, 5)) if second_input else None
        weights = [
            net.weights((16, 5)) if second_input == "weighted" else None
            for _ in range(8 if cell == "LSTM" else 2)
        ]
        if cell == "LSTM":
            one, other = (lstm_operands(net, 5, peepholes=True, batch=2) for _ in range(2))
            operands = [*one[:17], *other[:17], *one[17:19], *other[17:19]]
        else:
            operands = [*_rnn_operands(net), *_rnn_operands(net)]
        widths = [32] if fields["mergeOutputs"] else [16, 16]
        outputs = [net.tensor((*shape, width)) for width in widths]
        table = f"BidirectionalSequence{cell}Options"
        options = Table(table, {"fusedActivationFunction": TANH, **fields})
        inputs = [x, *operands, second, *weights]
        net.operator(f"BIDIRECTIONAL_SEQUENCE_{cell}", inputs, outputs, options)
        return outputs

    return build


def _rnn(kind, shape, table, **fields):
    def build(net):
        inputs = [net.input((*shape, 5)), *_rnn_operands(net)]
        return net.add(kind, inputs, (*shape, 16), Table(f"{table}Options", fields))

    return build


def _svdf(net):
    weights = [net.weights((8, 5)), net.weights((8, 3)), net.weights((4,), scale=0.1)]
    inputs = [net.input((2, 5)), *weights, net.tensor((2, 24), is_variable=True)]
    options = Table("SVDFOptions", {"rank": 2, "fusedActivationFunction": RELU})
    return net.add("SVDF", inputs, (2, 4), options)


_EVERYTHING = {"peepholes": True, "projection": 6, "norm": True}

STATEFUL = {
    "LSTM": _lstm("LSTM", parts=_EVERYTHING),
    "basic LSTM": _basic_lstm,
    "sequence LSTM": _lstm(),
    "sequence LSTM, time first": _lstm(timeMajor=True),
    "sequence LSTM with RELU": _lstm(fusedActivationFunction=RELU),
    "sequence LSTM, clipped": _lstm(parts=_EVERYTHING, cellClip=0.4, projClip=0.3),
    "sequence LSTM, coupled": _lstm(parts=_EVERYTHING | {"coupled": True}),
    "sequence LSTM, diagonal": _lstm(diagonal=True, diagonalRecurrentTensors=True),
    "RNN": _rnn("RNN", (2,), "RNN", fusedActivationFunction=RELU),
    "sequence RNN": _rnn("UNIDIRECTIONAL_SEQUENCE_RNN", (3, 2), "SequenceRNN", timeMajor=True),
    "SVDF": _svdf,
    **{
        f"two-way {cell}, second input {second}, merged {merged}": _both_ways(
            cell, second, mergeOutputs=merged, timeMajor=merged
        )
        for cell in ("LSTM", "RNN")
        for second in (None, "plain", "weighted")
        for merged in (False, True)
    },
}
