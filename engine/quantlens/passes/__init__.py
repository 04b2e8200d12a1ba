"""Rewrites of the float graph. Each is one file, with a toggle in the settings."""

from typing import Any

from quantlens.passes.base import Pass
from quantlens.passes.cancel_transposes import CANCEL_TRANSPOSES
from quantlens.passes.conv_to_depthwise import CONV_TO_DEPTHWISE
from quantlens.passes.fold_constants import FOLD_CONSTANTS
from quantlens.passes.fuse_activations import FUSE_ACTIVATIONS
from quantlens.passes.fuse_lstm import FUSE_LSTM
from quantlens.passes.global_pool_to_mean import GLOBAL_POOL_TO_MEAN
from quantlens.passes.replace_custom_operators import REPLACE_CUSTOM_OPERATORS
from quantlens.passes.run import PassOutcome, PassRunner, Prepared
from quantlens.passes.split_lstm_weights import SPLIT_LSTM_WEIGHTS

# They remove what converters leave. Each activation that they keep or make has the values of one
# in the graph before them, so the statistics of that graph serve any choice among them.
CLEANING_PASSES: tuple[Pass[Any], ...] = (
    REPLACE_CUSTOM_OPERATORS,
    CANCEL_TRANSPOSES,
    FUSE_ACTIVATIONS,
)

# In running order. The accuracy methods' own passes follow them.
PASSES: tuple[Pass[Any], ...] = (
    FOLD_CONSTANTS,
    SPLIT_LSTM_WEIGHTS,
    FUSE_LSTM,
    *CLEANING_PASSES,
    CONV_TO_DEPTHWISE,
    GLOBAL_POOL_TO_MEAN,
)

__all__ = ["CLEANING_PASSES", "PASSES", "PassOutcome", "PassRunner", "Prepared"]
