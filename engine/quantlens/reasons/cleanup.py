"""Why a pass that cleans the graph removed or changed a tensor, or left it alone."""

from quantlens.reasons.reason import Cause


def _by_pass(code: str, title: str, template: str, setting: str) -> Cause:
    return Cause(code, title, template, f"Turn {setting} off to keep it as it was.", setting)


MADE_BUILTIN = _by_pass(
    "made_builtin",
    "Made builtin",
    "{operator} is a custom operator with no integer kernel, so replace_custom_operators made it "
    "the equal {kind}.",
    "replace_custom_operators",
)
TRANSPOSES_CANCELLED = _by_pass(
    "transposes_cancelled",
    "Axes reordered",
    "cancel_transposes gave this part of the model another order of axes, which makes {operator} "
    "needless.",
    "cancel_transposes",
)
RESHAPES_MERGED = _by_pass(
    "reshapes_merged",
    "Reshapes merged",
    "merge_reshapes made one RESHAPE of {operator} and the changes of shape just before it.",
    "merge_reshapes",
)
UNUSED = _by_pass(
    "result_unused",
    "Unused",
    "No output depends on this part of the model, which starts at {operator}, so remove_redundant "
    "removed it.",
    "remove_redundant",
)
REPEATED = _by_pass(
    "operator_repeated",
    "Repeated",
    "{operator} computes the same as {first}, so remove_redundant removed it.",
    "remove_redundant",
)
NO_EFFECT = _by_pass(
    "operator_without_effect",
    "No effect",
    "{operator} hands on its input unchanged, so remove_redundant removed it.",
    "remove_redundant",
)
DIV_AS_MUL = _by_pass(
    "div_as_mul",
    "Made a MUL",
    "{operator} divides by a constant and would stay float, so div_to_mul made it a MUL by the "
    "reciprocal.",
    "div_to_mul",
)
PRELU_FUSED = _by_pass(
    "prelu_fused",
    "Made a PRELU",
    "fuse_prelu replaced the {operators} operators of this PReLU with PRELU.",
    "fuse_prelu",
)
ARITHMETIC_FOLDED = _by_pass(
    "arithmetic_folded",
    "Folded into a layer",
    "fold_arithmetic moved the constant of {arithmetic} into the weights and bias of {operator}.",
    "fold_arithmetic",
)
PADDING_FOLDED = _by_pass(
    "padding_folded",
    "Padding folded",
    "{operator} adds the same zeros with SAME padding, so fold_padding removed {pad}.",
    "fold_padding",
)
ACTIVATION_FUSED = _by_pass(
    "activation_fused",
    "Activation fused",
    "fuse_activations made {activation} part of {operator}, so only the clamped values need a "
    "range.",
    "fuse_activations",
)
MADE_FASTER = _by_pass(
    "made_faster",
    "Rewritten for speed",
    "LiteRT runs {operator} slowly in 8 bits, so rewrite_for_speed computes the same with {kinds}.",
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
