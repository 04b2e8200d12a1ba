"""What XNNPACK does not run, and what is decided for the sake of speed."""

from quantlens.reasons.reason import Cause

_OVERRIDE = "strict, or a rule that gives the operator an integer mode, overrides this."

NOT_ON_XNNPACK = Cause(
    "not_on_xnnpack",
    "Left to the builtin kernels",
    "XNNPACK leaves {operator} to the builtin kernels: {why}.",
    "{fix}",
)
FLOAT_IS_FASTER = Cause(
    "float_is_faster",
    "Faster in float",
    "{operator} stays float because its {dtype} kernel takes about {ratio:.0f} times as long as "
    "float with its conversions.",
    _OVERRIDE,
    "strict",
)
SMALL_ISLAND = Cause(
    "small_island",
    "Not worth its conversions",
    "{operator} stays float because it is in an island of {operators} with no layer and float all "
    "around, whose conversions would cost more time than integers save.",
    _OVERRIDE,
    "strict",
)
HYBRID_IS_FASTER = Cause(
    "hybrid_is_faster",
    "Faster as a hybrid",
    "{operator} has integer weights and float activations, which is as small as the integer LSTM "
    "and about {ratio:.0f} times as fast.",
    "fuse_lstm=true gives the integer LSTM, as does strict.",
    "fuse_lstm",
)
UNPACKED_FOR_SPEED = Cause(
    "unpacked_for_speed",
    "Unpacked for speed",
    "XNNPACK unpacks it to float when the model is loaded, since the hybrid kernel of {operator} "
    "is several times as slow.",
    "A rule that gives the operator mode=dynamic keeps the hybrid kernel.",
)
CENTRED_FOR_SPEED = Cause(
    "centred_for_speed",
    "Centred for speed",
    "Its zero point is 0, so that XNNPACK takes {operator}.",
)
LSTM_NO_GAIN = Cause(
    "lstm_no_gain",
    "Nothing to gain",
    "This LSTM is not fused: for a single step in mode={mode}, the runtime's LSTM would be no "
    "smaller, and slower than these operators are on XNNPACK.",
    "Set fuse_lstm=true to fuse it all the same.",
    "fuse_lstm",
)
