"""Why an operator does not run on integers."""

from quantlens.reasons.reason import Cause

NO_KERNEL = Cause(
    "no_integer_kernel",
    "No integer kernel",
    "{operator} has no {dtype} kernel that gives right results, so it runs in float between "
    "conversions.",
    "Replace the operator in the model with one that has an integer kernel.",
)
OTHER_KERNEL = Cause(
    "no_kernel_for_mode",
    "No kernel in this mode",
    "{operator} has no {dtype} kernel, so it runs in float between conversions.",
    "A rule can give it mode={modes}.",
    "mode",
)
KERNEL_FAULT = Cause(
    "kernel_fault", "Kernel would be wrong", "{operator} stays float because {why}."
)
CUSTOM = Cause(
    "custom_operator",
    "Custom operator",
    "{operator} is a custom operator, and nothing says which types its kernel takes, so it stays "
    "float.",
)
MODE_KEEPS_FLOAT = Cause(
    "mode_keeps_float",
    "Float in this mode",
    "{operator} is in {mode} mode{by_rule}, which leaves {what} in float.",
    "An integer mode, such as mode=int8, quantizes it.",
    "mode",
)
NO_RANGE = Cause(
    "no_range",
    "No range",
    "{operator} stays float because there is no range for {causes}: {why}.",
    "Give data that reaches it, a range in a rule, or default_range.",
    "default_range",
)
NOT_FINITE = Cause(
    "not_finite",
    "Values beyond any scale",
    "{operator} stays float because {causes} holds {what}, which no scale can cover.",
    "Give that tensor a range in a rule; values outside it then saturate.",
)
MASK_READ = Cause(
    "mask_read_exactly",
    "Mask needed in float",
    "{operator} stays float because {causes} holds mask values that cannot saturate here, or can "
    "hold some that no sample showed. A scale that covered them would flatten the rest.",
    "Give that tensor a range in a rule; values outside it then saturate.",
)
NOT_FOLDED = Cause(
    "constant_not_folded",
    "Constant not folded",
    "{operator} stays float because {causes} is stored as float16 or sparse, and only unpacked "
    "when the model runs.",
    "Turn fold_constants on.",
    "fold_constants",
)
COMPUTED_OPERAND = Cause(
    "operand_not_constant",
    "Operand is not constant",
    "{operator} stays float because its integer kernel needs its {what} stored in the model, and "
    "{causes} is computed as the model runs.",
)
UNFIT_WEIGHTS = Cause(
    "unfit_integer_weights",
    "Weights do not fit the kernel",
    "{operator} stays as it is because {causes} is already stored as {stored}, {why}. Weights "
    "are never quantized twice.",
    "Start from the float model.",
)
SUM_OVERFLOWS = Cause(
    "sum_overflows",
    "Sum could overflow",
    "{operator} stays float because its sum of {terms} products could overflow 32 bits.",
    "mode=int16x8 sums in 64 bits.",
    "mode",
)
COMPARISON_SCALE = Cause(
    "comparison_scale",
    "Scale too large to compare",
    "{operator} would read integers at a scale of {scale}, and its kernel fails from 1 up, so it "
    "compares in float.",
)
NEEDED_EXACTLY = Cause(
    "needed_exactly",
    "Needed exactly",
    "{operator} stays float because it handles ids, sizes or counts, which {reader} needs exactly.",
    "A rule that gives the operator an integer mode overrides this.",
)
INSIDE_FLOAT_OPERATOR = Cause(
    "inside_float_operator",
    "Part of a float operator",
    "{operator} is part of the definition of {caller}, which a runtime may replace as a whole, so "
    "it stays float.",
)
READERS_FLOAT = Cause(
    "readers_float",
    "Only read in float",
    "Nothing reads it as an integer: {operator} stays float.",
)
CARRIED_IN_FLOAT = Cause(
    "carried_in_float",
    "Carried in float",
    "{operator} hands this value on unchanged, and it stays float because {why}.",
)
HYBRID_INSTEAD = Cause(
    "hybrid_instead",
    "Hybrid instead of integer",
    "{operator} keeps float activations with integer weights, because {why}.",
)
