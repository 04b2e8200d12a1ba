"""The rows of the recurrent operators. Their kernels take one scale for each weight tensor."""

from dataclasses import replace

from quantlens.graph import Graph, Operator
from quantlens.ops import lstm
from quantlens.ops.layers import asymmetric_inputs
from quantlens.ops.spec import HYBRID, Kernel, OpSpec, WeightType

_RELU = 1


def _hybrid(version: int, options: str) -> dict[str, Kernel]:
    return {HYBRID: Kernel(version, options=asymmetric_inputs(options))}


def _svdf_fault(operator: Operator, graph: Graph) -> str | None:
    has_relu = operator.option("fusedActivationFunction") == _RELU
    return None if has_relu else "its integer kernel takes only a fused RELU"


_INTEGER_LSTM = Kernel(
    slot_types={lstm.CELL_STATE: "int16"},
    # Outside these, or between them, the kernel computes garbage and reports no error.
    powers_of_two={lstm.CELL_STATE: (-15, -9)},
    weight_types=dict.fromkeys(
        (*lstm.PEEPHOLES.values(), *range(lstm.NORM_WEIGHTS, lstm.NORM_WEIGHTS + 4)),
        WeightType("int16", 32767),
    ),
    fault=lstm.integer_fault,
)
_LSTM = OpSpec(
    weights=(*range(lstm.INPUT_WEIGHTS, lstm.BIASES), lstm.PROJECTION),
    biases=(*range(lstm.BIASES, lstm.PROJECTION), lstm.PROJECTION_BIAS),
    states=(lstm.OUTPUT_STATE, lstm.CELL_STATE),
    output_state=lstm.OUTPUT_STATE,
    slot_names=lstm.SLOT_NAMES,
    bias_factors=lstm.bias_factors,
    inner=lstm.inner_values,
    observe=lstm.replay,
)
# `split_lstm_weights` turns this one into the other.
_BASIC_LSTM = OpSpec(weights=(2,), biases=(3,), states=(1, 4), weight_axis=0)
_RNN = OpSpec(weights=(1, 2), biases=(3,), states=(4,))

RECURRENT = {
    "LSTM": replace(
        _LSTM,
        kernels={"int8": _INTEGER_LSTM, **_hybrid(4, "LSTMOptions")},
        variant=lambda operator: _BASIC_LSTM if operator.option("kernelType") else None,
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": replace(
        _LSTM, kernels={"int8": _INTEGER_LSTM, **_hybrid(3, "UnidirectionalSequenceLSTMOptions")}
    ),
    "BIDIRECTIONAL_SEQUENCE_LSTM": OpSpec(
        _hybrid(3, "BidirectionalSequenceLSTMOptions"),
        weights=(*range(1, 12), 16, *range(18, 29), 33, *range(40, 48)),
        biases=(*range(12, 16), 17, *range(29, 33), 34),
        states=(35, 36, 37, 38),
    ),
    "RNN": replace(_RNN, kernels=_hybrid(3, "RNNOptions")),
    "UNIDIRECTIONAL_SEQUENCE_RNN": replace(_RNN, kernels=_hybrid(3, "SequenceRNNOptions")),
    "BIDIRECTIONAL_SEQUENCE_RNN": OpSpec(
        _hybrid(3, "BidirectionalSequenceRNNOptions"),
        weights=(1, 2, 5, 6, 10, 11),
        biases=(3, 7),
        states=(4, 8),
    ),
    "SVDF": replace(
        _RNN,
        kernels={
            "int8": Kernel(
                3,
                slot_types={4: "int16"},
                # Ten bits, so that their products with the state can be summed in 32.
                weight_types={2: WeightType("int16", 512)},
                fault=_svdf_fault,
            ),
            **_hybrid(4, "SVDFOptions"),
        },
        bias_factors=lambda operator, slot: (str(operator.inputs[4]), 2),
    ),
}
