"""Why a constant is stored as it is, or a tensor left alone."""

from quantlens.reasons.reason import Cause

PER_CHANNEL = Cause(
    "weights_per_channel",
    "One scale a channel",
    "It is stored as {dtype} with a scale for each of its {channels} channels; the widest "
    "reaches ±{largest}.",
    "per_channel=false gives it one scale.",
    "per_channel",
)
PER_TENSOR = Cause(
    "weights_per_tensor",
    "One scale",
    "It is stored as {dtype} with one scale for {low} to {high}, because {why}.",
    setting="per_channel",
)
BLOCKWISE = Cause(
    "weights_blockwise",
    "One scale a block",
    "It is stored as int4 with a float16 scale for each block of {block_size}, {blocks} in all.",
    "block_size=0 gives it a scale for each channel.",
    "block_size",
)
HALF = Cause(
    "float16",
    "Stored as float16",
    "It is stored as float16, in {after} bytes instead of {before}, and restored on loading.",
)
BIAS = Cause(
    "bias_scale",
    "Follows its input's scale",
    "{operator} adds it to its products, so it is {dtype} at the scale of its input ({scale}) "
    "times that of its weights: {causes}.",
    "It changes only when one of those two scales does.",
)
CLIPPED_BY_HAND = Cause(
    "weights_clipped",
    "Clipped by hand",
    "Rule {rule} limits it to {low} to {high}.",
    "Remove that rule to keep its whole range.",
)
WIDENED = Cause(
    "widened_for_bias",
    "Scale widened for the bias",
    "The scale of {channels} of its channels was widened, or their bias in {causes} would "
    "overflow {dtype}.",
)
WIDENED_FOR_SUM = Cause(
    "widened_for_sum",
    "Scale widened for a long sum",
    "The scale of {channels} of its channels was widened, or the sum of {terms} products in "
    "{operator} could overflow 32 bits.",
    "mode=int16x8 sums in 64 bits.",
    "mode",
)
DEAD_CHANNELS = Cause(
    "dead_channels",
    "Channels of zeros",
    "{channels} of its channels hold only zeros; a scale of 0 is not allowed, so they borrow the "
    "smallest of the others.",
)
CLAMPED = Cause(
    "clamped_to_float16",
    "Clamped to float16",
    "It reaches {largest}, and was clamped to ±65,504, the most that float16 holds.",
)
KEPT_AT_8_BITS = Cause(
    "kept_at_8_bits",
    "Kept at 8 bits",
    "It stays at 8 bits: {operator} takes no 4-bit weights in {mode} mode.",
    setting="weight_bits",
)
NOT_4_BITS = Cause(
    "not_stored_as_floats",
    "Not 4 bits",
    "weight_bits=4 does not reach these weights of {operator}, because the tensor {how}.",
    setting="weight_bits",
)
NO_BLOCKS = Cause(
    "no_blocks",
    "Not blockwise",
    "block_size={block_size} does not apply to it, because {why}.",
    setting="block_size",
)
BIAS_ADDED = Cause(
    "bias_added",
    "Zero bias added",
    "{operator} gets a bias of zeros, since its kernel fails or overflows without one.",
)

TOO_FEW_ELEMENTS = Cause(
    "too_few_elements",
    "Under min_elements",
    "It has {elements} elements, and min_elements skips weights with fewer than {min_elements}.",
    "Lower min_elements to {elements:d}, for the model or in a rule for {operator}.",
    "min_elements",
)
SHARED = Cause(
    "shared_weights",
    "Shared weights",
    "{readers} operators read it, and skip_shared_weights is on.",
    "Turn skip_shared_weights off.",
    "skip_shared_weights",
)
NOT_FLOAT = Cause(
    "not_float",
    "Not float32",
    "It is stored as {dtype}, and only float32 weights are quantized.",
)
NOT_FLOAT_UNFOLDED = Cause(
    NOT_FLOAT.code,
    NOT_FLOAT.title,
    "It is stored as {dtype} and unpacked by {operator}, and only plain float32 weights are "
    "quantized.",
    "Turn fold_constants on.",
    "fold_constants",
)
COMPUTED_WEIGHTS = Cause(
    "computed_weights",
    "Weights are not constant",
    "It is computed as the model runs, so there is nothing stored to quantize.",
)
ALL_OR_NONE = Cause(
    "hybrid_all_or_none",
    "All or none in its operator",
    "{operator} takes all {weights} of its weights as int8, or none, and {causes} {verb} skipped.",
    "Mend the cause there, or give {operator} mode=weight_only, which judges each weight alone.",
)
WEIGHTS_NOT_FINITE = Cause(
    "weights_not_finite",
    "Holds NaN or infinity",
    "It holds NaN or infinity, which no scale can cover.",
)
BEYOND_FLOAT16 = Cause(
    "beyond_float16",
    "Does not fit float16",
    "Its largest value, {largest}, is outside the range that float16 holds well.",
)

INDEX = Cause(
    "not_a_real_value",
    "Not a real value",
    "It is {dtype}, such as indices, shapes or flags, which quantizing leaves alone.",
)
ALREADY_QUANTIZED = Cause(
    "already_quantized",
    "Already quantized",
    "The model already holds it as {dtype}, and nothing is quantized twice.",
)
CONVERSION = Cause(
    "existing_conversion",
    "The model's own conversion",
    "It is the float form of {causes}, made by the model's own {operator}.",
)
CONVERSION_DROPPED = Cause(
    "conversion_dropped",
    "Conversion no longer needed",
    "{operator} is dropped, since {causes} can be read as it is.",
)
FINAL_DEQUANTIZE = Cause(
    "final_dequantize_removed",
    "Final dequantize removed",
    "No operator reads it, so remove_final_dequantize drops {operator} and leaves {causes}.",
    "Turn remove_final_dequantize off.",
    "remove_final_dequantize",
)
INNER = Cause(
    "inner_value",
    "Inside its operator",
    "It is a value inside {operator}, which gets a scale only in the integer kernel.",
)
MOVED_INSIDE = Cause(
    "moved_inside",
    "Moved into its subgraph",
    "{operator} only handed this constant on, so fold_constants stored it where it is used.",
    "Turn fold_constants off to keep it as an argument.",
    "fold_constants",
)
UNUSED = Cause("unused", "Unused", "No operator computes with it.")
READ_AS_IT_IS = Cause("read_as_it_is", "Needs no conversion", "{operator} takes it in float.")
