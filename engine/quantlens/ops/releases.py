"""The first runtime release with each operator version that quantizing can introduce."""

from quantlens.graph import Operator

# Integer kernels of all other versions came with the first of these.
_BY_RELEASE = {
    (1, 14, 0): "",
    (1, 15, 0): "DEQUANTIZE:3 MUL:3 QUANTIZE:2 SUM:2",
    (2, 1, 0): "RELU:2",
    (2, 2, 0): "DEQUANTIZE:4 SVDF:3 TRANSPOSE_CONV:2",
    (2, 3, 0): "AVERAGE_POOL_2D:3 BATCH_MATMUL:2 BIDIRECTIONAL_SEQUENCE_RNN:3 CONCATENATION:3 "
    "CONV_2D:4 DEPTHWISE_CONV_2D:5 DEPTHWISE_CONV_2D:6 FULLY_CONNECTED:7 FULLY_CONNECTED:9 "
    "LEAKY_RELU:2 LOGISTIC:3 LSTM:4 MAX_POOL_2D:3 MAXIMUM:4 MINIMUM:4 MIRROR_PAD:2 MUL:4 PACK:3 "
    "RNN:3 SOFTMAX:3 SPLIT:4 SPLIT_V:2 SVDF:4 TANH:3 TRANSPOSE_CONV:3 UNPACK:4 "
    "UNIDIRECTIONAL_SEQUENCE_LSTM:3 UNIDIRECTIONAL_SEQUENCE_RNN:3",
    (2, 4, 0): "ABS:2 ADD:3 BATCH_MATMUL:3 CONV_2D:5 GATHER:4 MEAN:3 PAD:3 PADV2:3 SLICE:4 SUB:5 "
    "RESIZE_NEAREST_NEIGHBOR:4 TRANSPOSE:5",
    (2, 5, 0): "ABS:3 BATCH_MATMUL:4 BROADCAST_TO:2 BROADCAST_TO:3 DEPTH_TO_SPACE:2 FILL:3 "
    "GATHER_ND:3 REDUCE_MAX:3 REDUCE_MIN:3 RELU:3 RELU6:3 RESIZE_BILINEAR:4 REVERSE_V2:3 RSQRT:2 "
    "SQUARED_DIFFERENCE:2",
    (2, 6, 0): "REDUCE_PROD:2",
    (2, 7, 0): "DEQUANTIZE:5",
    (2, 8, 0): "TILE:3 WHERE:2",
    (2, 9, 0): "GELU:2",
    (2, 11, 0): "CONV_2D:7 FULLY_CONNECTED:10",
    (2, 12, 0): "BATCH_TO_SPACE_ND:4 EXP:2 MIRROR_PAD:3 SPACE_TO_BATCH_ND:4",
    (2, 13, 0): "GREATER_EQUAL:3 LESS:3 TOPK_V2:3",
    (2, 15, 0): "LOG:2 RSQRT:3",
    (2, 17, 0): "FULLY_CONNECTED:12",
    (2, 18, 0): "DEQUANTIZE:6 EMBEDDING_LOOKUP:4 FULLY_CONNECTED:13",
    (2, 20, 0): "DYNAMIC_UPDATE_SLICE:4",
    (2, 21, 0): "EQUAL:5 NOT_EQUAL:4 SQRT:2",
}
_RELEASES = {entry: release for release, line in _BY_RELEASE.items() for entry in line.split()}


def first_release(operator: Operator) -> tuple[int, ...]:
    return _RELEASES.get(f"{operator.kind}:{operator.version}", min(_BY_RELEASE))
