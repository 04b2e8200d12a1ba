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
ACTIVATION_FUSED = _by_pass(
    "activation_fused",
    "Activation fused",
    "fuse_activations made {activation} part of {operator}, so only the clamped values need a "
    "range.",
    "fuse_activations",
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
