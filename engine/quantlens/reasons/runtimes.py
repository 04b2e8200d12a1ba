"""What ONE's runtime does not run."""

from quantlens.reasons.reason import Cause

LSTM_IN_CIRCLE = Cause(
    "lstm_in_circle",
    "No fused kernel on ONE",
    "This LSTM is not fused: ONE's runtime has no quantized kernel for the fused operator.",
)
