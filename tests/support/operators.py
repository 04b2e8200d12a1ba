"""One use of each operator in the table, on an activation of the shape `SHAPE`."""

from quantlens.graph import Params, Table

SHAPE = (1, 4, 4, 32)
_CELLS = 16


def _options(table, **fields):
    return Table(f"{table}Options", fields)


def _other(net, x):
    """A second activation, with another range."""
    return net.add("MUL", [net.add("REVERSE_V2", [x, net.indices([3])]), net.constant(0.7)])


def _positive(net, x):
    return net.add("ADD", [net.add("LOGISTIC", [x]), net.constant(0.5)])


def _mask(net):
    return net.constant(net.random.random(SHAPE) < 0.5, dtype="bool")


def _with(shape=SHAPE, *indices, options=None, dtype="float32"):
    """The activation, then constant indices."""

    def build(net, kind, x):
        return net.add(kind, [x, *map(net.indices, indices)], shape, options, dtype=dtype)

    return build


def _binary(options=None, dtype="float32"):
    return lambda net, kind, x: net.add(kind, [x, _other(net, x)], SHAPE, options, dtype=dtype)


def _parts(net, kind, inputs, shapes, options):
    outputs = [net.tensor(shape) for shape in shapes]
    net.operator(kind, inputs, outputs, options)
    return outputs


def _depthwise(net, kind, x):
    inputs = [x, net.weights((1, 3, 3, 32), scale=0.3), net.weights((32,), scale=0.2)]
    options = _options("DepthwiseConv2D", strideW=1, strideH=1, depthMultiplier=1)
    return net.add(kind, inputs, SHAPE, options)


def _transpose_conv(net, kind, x):
    shape = (1, 8, 8, 8)
    inputs = [net.indices(shape), net.weights((8, 3, 3, 32)), x, net.weights((8,), scale=0.2)]
    return net.add(kind, inputs, shape, _options("TransposeConv", strideW=2, strideH=2), version=3)


def _conv_3d(net, kind, x):
    shape, x = (1, 1, 4, 4, 32), net.reshape(x, (1, 1, 4, 4, 32))
    weights = net.weights((1, 3, 3, 32, 32), scale=0.06)
    inputs = [x, weights] if kind == "CONV_3D" else [net.indices(shape), weights, x]
    return net.add(kind, inputs, shape, _options("Conv3D", strideD=1, strideW=1, strideH=1))


def _lookup(net, kind, x):
    ids = net.indices(net.random.integers(0, 40, 16))
    table = net.weights((40, 32), scale=1)
    rows = net.add(kind, [table, ids] if kind == "GATHER" else [ids, table], (16, 32))
    return net.add("ADD", [x, net.reshape(rows, SHAPE)])


def lstm_operands(net, width, peepholes=False, projection=0, norm=False, coupled=False, batch=1):
    """Slots 1 to 23."""
    outputs = projection or _CELLS

    def gates(make, count=4):
        return [None if coupled and gate == 0 else make() for gate in range(count)]

    def vector(mean=0.0):
        return lambda: net.constant(net.random.normal(mean, 0.2, _CELLS))

    return [
        *gates(lambda: net.weights((_CELLS, width))),
        *gates(lambda: net.weights((_CELLS, outputs))),
        *(gates(vector(), 3) if peepholes else [None] * 3),
        *gates(vector()),
        net.weights((outputs, _CELLS)) if projection else None,
        net.weights((outputs,), scale=0.1) if projection else None,
        net.tensor((batch, outputs), is_variable=True),
        net.tensor((batch, _CELLS), is_variable=True),
        *(gates(vector(1.0)) if norm else [None] * 4),
    ]


def _lstm(net, kind, x):
    if kind == "LSTM":
        inputs = [net.reshape(x, (16, 32)), *lstm_operands(net, 32, batch=16)]
        return net.add(kind, inputs, (16, _CELLS), _options("LSTM", fusedActivationFunction=4))
    inputs = [net.reshape(x, (1, 16, 32)), *lstm_operands(net, 32)]
    options = _options("UnidirectionalSequenceLSTM", fusedActivationFunction=4)
    return net.add(kind, inputs, (1, 16, _CELLS), options)


def _bidirectional_lstm(net, kind, x):
    forward, backward = lstm_operands(net, 32), lstm_operands(net, 32)
    inputs = [net.reshape(x, (1, 16, 32)), *forward[:17], *backward[:17]]
    inputs += [*forward[17:19], *backward[17:19], *[None] * 9]
    options = _options("BidirectionalSequenceLSTM", fusedActivationFunction=4, timeMajor=False)
    return _parts(net, kind, inputs, [(1, 16, _CELLS)] * 2, options)


def _rnn(net, kind, x):
    def cell(batch=1):
        weights = [net.weights((_CELLS, 32)), net.weights((_CELLS, _CELLS), scale=0.1)]
        return [
            *weights,
            net.weights((_CELLS,), scale=0.1),
            net.tensor((batch, _CELLS), is_variable=True),
        ]

    if kind == "RNN":
        options = _options("RNN", fusedActivationFunction=4)
        return net.add(kind, [net.reshape(x, (16, 32)), *cell(16)], (16, _CELLS), options)
    x, shape = net.reshape(x, (1, 16, 32)), (1, 16, _CELLS)
    if kind.startswith("UNI"):
        return net.add(
            kind, [x, *cell()], shape, _options("SequenceRNN", fusedActivationFunction=4)
        )
    options = _options("BidirectionalSequenceRNN", fusedActivationFunction=4)
    return _parts(net, kind, [x, *cell(), *cell(), None, None, None], [shape] * 2, options)


def svdf(net, kind, x, activation=1):
    weights = [net.weights((32, 32)), net.weights((32, 4)), net.weights((16,), scale=0.1)]
    inputs = [net.reshape(x, (16, 32)), *weights, net.tensor((16, 128), is_variable=True)]
    return net.add(
        kind, inputs, (16, 16), _options("SVDF", rank=2, fusedActivationFunction=activation)
    )


def _fill(net, kind, x):
    top = net.add("REDUCE_MAX", [x, net.indices([0, 1, 2, 3])], (), _options("Reducer"))
    return net.add(kind, [net.indices([2, 3]), top], (2, 3))


def _top_k(net, kind, x):
    values = net.tensor((1, 4, 4, 3))
    net.operator(kind, [x, net.indices(3)], [values, net.tensor((1, 4, 4, 3), dtype="int32")])
    return values


def _scatter(net, kind, x):
    inputs = [net.indices([[1]]), x, net.indices((3, 4, 4, 32))]
    return net.add(kind, inputs, (3, 4, 4, 32))


def _where(net, kind, x):
    switches = net.add("RELU", [net.add("ROUND", [x])])
    return net.add(kind, [switches], (-1, 4), dtype="int64")


def _quantize(net, kind, x):
    stored = net.tensor(SHAPE, dtype="int8", params=Params.of(0.04, 3))
    net.operator(kind, [net.add("MUL", [x, net.constant(0.9)])], [stored])
    return net.add("DEQUANTIZE", [stored], version=2)


def _reshaped(shape, build):
    return lambda net, kind, x: build(net, kind, net.reshape(x, shape))


_PADDING, _PADDED = [[0, 0], [1, 1], [1, 1], [0, 0]], (1, 6, 6, 32)
_REDUCES = _with((1, 32), [1, 2], options=_options("Reducer"))

BUILDERS = {
    "CONV_2D": lambda net, kind, x: net.conv(x, 32),
    "DEPTHWISE_CONV_2D": _depthwise,
    "FULLY_CONNECTED": lambda net, kind, x: net.dense(x, 32),
    "TRANSPOSE_CONV": _transpose_conv,
    "BATCH_MATMUL": lambda net, kind, x: net.add(
        kind, [x, net.weights((32, 32))], SHAPE, _options("BatchMatMul")
    ),
    **dict.fromkeys(("CONV_3D", "CONV_3D_TRANSPOSE"), _conv_3d),
    **dict.fromkeys(("EMBEDDING_LOOKUP", "GATHER"), _lookup),
    **dict.fromkeys(("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"), _lstm),
    "BIDIRECTIONAL_SEQUENCE_LSTM": _bidirectional_lstm,
    **dict.fromkeys(("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN"), _rnn),
    "SVDF": svdf,
    **dict.fromkeys(("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM"), _binary()),
    "PRELU": lambda net, kind, x: net.add(kind, [x, net.weights((1, 1, 32), scale=0.3)]),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), _REDUCES),
    "REDUCE_PROD": lambda net, kind, x: _with((1, 4, 32), [1], options=_options("Reducer"))(
        net, kind, _positive(net, x)
    ),
    **dict.fromkeys(("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "HARD_SWISH", "ELU"), _with()),
    **dict.fromkeys(("GELU", "ABS", "LOGISTIC", "TANH", "LOG_SOFTMAX"), _with()),
    **dict.fromkeys(
        ("EXP", "LOG", "SQRT", "RSQRT"), lambda net, kind, x: net.add(kind, [_positive(net, x)])
    ),
    "LEAKY_RELU": _with(options=_options("LeakyRelu", alpha=0.2)),
    "SOFTMAX": _reshaped((128, 4), lambda net, kind, x: net.softmax(x)),
    "L2_NORMALIZATION": _with(options=_options("L2Norm")),
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), lambda net, kind, x: net.pool(x, kind)),
    "TOPK_V2": _top_k,
    "RESHAPE": _with((16, 32), [16, 32]),
    "SQUEEZE": _with((4, 4, 32), options=_options("Squeeze", squeezeDims=[0])),
    "EXPAND_DIMS": _with((1, 1, 4, 4, 32), 0),
    "TRANSPOSE": _with(SHAPE, [0, 2, 1, 3]),
    "BROADCAST_TO": lambda net, kind, x: net.add(
        kind, [x, net.indices((2, 4, 4, 32))], (2, 4, 4, 32), version=2
    ),
    "REVERSE_V2": _with(SHAPE, [1]),
    "TILE": _with((1, 8, 4, 32), [1, 2, 1, 1]),
    "SLICE": _with((1, 2, 4, 32), [0, 1, 0, 0], [1, 2, 4, 32]),
    "STRIDED_SLICE": _with(
        (1, 2, 4, 32), [0] * 4, SHAPE, [1, 2, 1, 1], options=_options("StridedSlice")
    ),
    "SPLIT": lambda net, kind, x: _parts(
        net, kind, [net.indices(3), x], [(1, 4, 4, 16)] * 2, _options("Split", numSplits=2)
    ),
    "SPLIT_V": lambda net, kind, x: _parts(
        net,
        kind,
        [x, net.indices([8, 24]), net.indices(3)],
        [(1, 4, 4, 8), (1, 4, 4, 24)],
        _options("SplitV", numSplits=2),
    ),
    "UNPACK": lambda net, kind, x: _parts(
        net, kind, [x], [(1, 4, 32)] * 4, _options("Unpack", num=4, axis=1)
    ),
    "PACK": lambda net, kind, x: net.add(
        kind, [x, _other(net, x)], (2, *SHAPE), _options("Pack", valuesCount=2)
    ),
    "CONCATENATION": lambda net, kind, x: net.concat([x, _other(net, x)]),
    "PAD": _with(_PADDED, _PADDING),
    "PADV2": lambda net, kind, x: net.add(
        kind, [x, net.indices(_PADDING), net.constant(-1.5)], _PADDED
    ),
    "MIRROR_PAD": _with(_PADDED, _PADDING, options=_options("MirrorPad")),
    "FILL": _fill,
    "GATHER_ND": _with((2, 4, 32), [[0, 3], [0, 1]]),
    "SCATTER_ND": _scatter,
    **dict.fromkeys(
        ("SELECT", "SELECT_V2"),
        lambda net, kind, x: net.add(kind, [_mask(net), x, _other(net, x)], SHAPE),
    ),
    "DYNAMIC_UPDATE_SLICE": lambda net, kind, x: net.add(
        kind, [x, net.weights((1, 2, 4, 32), scale=1), net.indices([0, 1, 0, 0])]
    ),
    "RESIZE_BILINEAR": _with((1, 8, 8, 32), [8, 8], options=_options("ResizeBilinear")),
    "RESIZE_NEAREST_NEIGHBOR": _with(
        (1, 8, 8, 32), [8, 8], options=_options("ResizeNearestNeighbor")
    ),
    "SPACE_TO_BATCH_ND": _with((4, 3, 3, 32), [2, 2], [[1, 1], [1, 1]]),
    "BATCH_TO_SPACE_ND": _reshaped((4, 2, 2, 32), _with(SHAPE, [2, 2], [[0, 0], [0, 0]])),
    "SPACE_TO_DEPTH": _with((1, 2, 2, 128), options=_options("SpaceToDepth", blockSize=2)),
    "DEPTH_TO_SPACE": _with((1, 8, 8, 8), options=_options("DepthToSpace", blockSize=2)),
    **dict.fromkeys(
        ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"),
        _binary(dtype="bool"),
    ),
    "ARG_MAX": _with((1, 4, 32), 1, options=_options("ArgMax", outputType=2), dtype="int32"),
    "ARG_MIN": _with((1, 4, 32), 1, options=_options("ArgMin", outputType=2), dtype="int32"),
    "WHERE": _where,
    "SHAPE": lambda net, kind, x: net.add(
        kind, [_other(net, x)], (4,), _options("Shape", outType=2), dtype="int32"
    ),
    "RANK": lambda net, kind, x: net.add(kind, [_other(net, x)], (), dtype="int32"),
    "QUANTIZE": _quantize,
}


def build(net, kind, x):
    """The operator's outputs."""
    outputs = BUILDERS[kind](net, kind, x)
    return outputs if isinstance(outputs, list) else [outputs]
