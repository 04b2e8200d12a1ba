"""Why a pass that cleans the graph removed or changed a tensor, or left it alone."""

from quantlens.reasons.reason import Cause

MADE_BUILTIN = Cause(
    "made_builtin",
    "Made builtin",
    "{operator} is a custom operator with no integer kernel, so replace_custom_operators made it "
    "the equal {kind}.",
    "Turn replace_custom_operators off to keep it as it was.",
    "replace_custom_operators",
)
TRANSPOSES_CANCELLED = Cause(
    "transposes_cancelled",
    "Axes reordered",
    "cancel_transposes gave this part of the model another order of axes, which makes {operator} "
    "needless.",
    "Turn cancel_transposes off to keep it as it was.",
    "cancel_transposes",
)
RESHAPES_MERGED = Cause(
    "reshapes_merged",
    "Reshapes merged",
    "merge_reshapes made one RESHAPE of {operator} and the changes of shape just before it.",
    "Turn merge_reshapes off to keep it as it was.",
    "merge_reshapes",
)
UNUSED = Cause(
    "result_unused",
    "Unused",
    "No output depends on this part of the model, which starts at {operator}, so remove_redundant "
    "removed it.",
    "Turn remove_redundant off to keep it as it was.",
    "remove_redundant",
)
REPEATED = Cause(
    "operator_repeated",
    "Repeated",
    "{operator} computes the same as {first}, so remove_redundant removed it.",
    "Turn remove_redundant off to keep it as it was.",
    "remove_redundant",
)
NO_EFFECT = Cause(
    "operator_without_effect",
    "No effect",
    "{operator} hands on its input unchanged, so remove_redundant removed it.",
    "Turn remove_redundant off to keep it as it was.",
    "remove_redundant",
)
DIV_AS_MUL = Cause(
    "div_as_mul",
    "Made a MUL",
    "{operator} divides by a constant and would stay float, so div_to_mul made it a MUL by the "
    "reciprocal.",
    "Turn div_to_mul off to keep it as it was.",
    "div_to_mul",
)
PRELU_FUSED = Cause(
    "prelu_fused",
    "Made a PRELU",
    "fuse_prelu replaced the {operators} operators of this PReLU with PRELU.",
    "Turn fuse_prelu off to keep it as it was.",
    "fuse_prelu",
)
ARITHMETIC_FOLDED = Cause(
    "arithmetic_folded",
    "Folded into a layer",
    "fold_arithmetic moved the constant of {arithmetic} into the weights and bias of {operator}.",
    "Turn fold_arithmetic off to keep it as it was.",
    "fold_arithmetic",
)
PADDING_FOLDED = Cause(
    "padding_folded",
    "Padding folded",
    "{operator} adds the same zeros with SAME padding, so fold_padding removed {pad}.",
    "Turn fold_padding off to keep it as it was.",
    "fold_padding",
)
ACTIVATION_FUSED = Cause(
    "activation_fused",
    "Activation fused",
    "fuse_activations made {activation} part of {operator}, so only the clamped values need a "
    "range.",
    "Turn fuse_activations off to keep it as it was.",
    "fuse_activations",
)
MADE_FASTER = Cause(
    "made_faster",
    "Rewritten for speed",
    "LiteRT runs {operator} slowly in 8 bits, so rewrite_for_speed computes the same with {kinds}.",
    "Turn rewrite_for_speed off to keep it as it was.",
    "rewrite_for_speed",
)

RULE_KEEPS_TENSOR = Cause(
    "rule_keeps_tensor",
    "Kept for a rule",
    "{toggle} leaves this place alone: rule {rule} selects {causes}, which it would remove.",
    "Remove rule {rule}, or make it one for the tensor that replaces this one.",
)
RULE_KEEPS_OPERATOR = Cause(
    "rule_keeps_operator",
    "Operator kept for a rule",
    "{toggle} leaves {operator} alone: rule {rule} selects operators of that kind.",
    "Remove rule {rule} to have it rewritten.",
)
