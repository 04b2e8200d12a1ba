"""Rewrites of the float graph. Each is one file, with a toggle in the settings."""

from typing import Any

from quantlens.passes.base import Pass
from quantlens.passes.cancel_transposes import CANCEL_TRANSPOSES
from quantlens.passes.conv_to_depthwise import CONV_TO_DEPTHWISE
from quantlens.passes.div_to_mul import DIV_TO_MUL
from quantlens.passes.fold_arithmetic import FOLD_ARITHMETIC
from quantlens.passes.fold_constants import FOLD_CONSTANTS
from quantlens.passes.fold_padding import FOLD_PADDING
from quantlens.passes.fuse_activations import FUSE_ACTIVATIONS
from quantlens.passes.fuse_lstm import FUSE_LSTM
from quantlens.passes.fuse_prelu import FUSE_PRELU
from quantlens.passes.gather_to_lookup import GATHER_TO_LOOKUP
from quantlens.passes.global_pool_to_mean import GLOBAL_POOL_TO_MEAN
from quantlens.passes.merge_reshapes import MERGE_RESHAPES
from quantlens.passes.remove_redundant import REMOVE_REDUNDANT
from quantlens.passes.replace_custom_operators import REPLACE_CUSTOM_OPERATORS
from quantlens.passes.rewrite_for_speed import REWRITE_FOR_SPEED
from quantlens.passes.run import PassOutcome, PassRunner, Prepared
from quantlens.passes.share_weights import SHARE_WEIGHTS
from quantlens.passes.split_lstm_weights import SPLIT_LSTM_WEIGHTS

# They remove what converters leave. Each activation that they keep or make has the values of one
# in the graph before them, so the statistics of that graph serve any choice among them.
CLEANING_PASSES: tuple[Pass[Any], ...] = (
    REPLACE_CUSTOM_OPERATORS,
    CANCEL_TRANSPOSES,
    MERGE_RESHAPES,
    REMOVE_REDUNDANT,
    DIV_TO_MUL,
    FUSE_PRELU,
    FOLD_ARITHMETIC,
    FOLD_PADDING,
    FUSE_ACTIVATIONS,
)

# In running order. The accuracy methods' own passes follow them.
PASSES: tuple[Pass[Any], ...] = (
    FOLD_CONSTANTS,
    SHARE_WEIGHTS,
    GATHER_TO_LOOKUP,
    SPLIT_LSTM_WEIGHTS,
    FUSE_LSTM,
    *CLEANING_PASSES,
    CONV_TO_DEPTHWISE,
    GLOBAL_POOL_TO_MEAN,
    REWRITE_FOR_SPEED,
)

__all__ = ["CLEANING_PASSES", "PASSES", "PassOutcome", "PassRunner", "Prepared"]
