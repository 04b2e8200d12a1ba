"""The rows of the recurrent operators. Their kernels take one scale for each weight tensor."""

from dataclasses import replace

from quantlens.ops.layers import asymmetric_inputs
from quantlens.ops.spec import HYBRID, Kernel, OpSpec

_GATES = ("Input-gate", "Forget-gate", "Cell-gate", "Output-gate")
_PEEPHOLE_GATES = ("Input-gate", "Forget-gate", "Output-gate")
_LSTM_SLOTS = [
    "Input",
    *(f"{gate} input weights" for gate in _GATES),
    *(f"{gate} recurrent weights" for gate in _GATES),
    *(f"{gate} peephole weights" for gate in _PEEPHOLE_GATES),
    *(f"{gate} bias" for gate in _GATES),
    *("Projection weights", "Projection bias", "Output state", "Cell state"),
    *(f"{gate} layer-norm weights" for gate in _GATES),
]


def _hybrid(version: int, options: str) -> dict[str, Kernel]:
    return {HYBRID: Kernel(version, options=asymmetric_inputs(options))}


_LSTM = OpSpec(
    weights=(*range(1, 12), 16),
    biases=(*range(12, 16), 17),
    states=(18, 19),
    slot_names=dict(enumerate(_LSTM_SLOTS)),
)
_BASIC_LSTM = OpSpec(weights=(2,), biases=(3,), states=(1, 4), weight_axis=0)
_RNN = OpSpec(weights=(1, 2), biases=(3,), states=(4,))

RECURRENT = {
    "LSTM": replace(
        _LSTM,
        kernels=_hybrid(4, "LSTMOptions"),
        variant=lambda operator: _BASIC_LSTM if operator.option("kernelType") else None,
    ),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": replace(
        _LSTM, kernels=_hybrid(3, "UnidirectionalSequenceLSTMOptions")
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
    "SVDF": replace(_RNN, kernels=_hybrid(4, "SVDFOptions")),
}
