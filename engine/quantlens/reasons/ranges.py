"""Where an activation's scale and zero point come from."""

from quantlens.reasons.reason import Cause

_BY_HAND = "A rule with a range sets it by hand."

MEASURED = Cause(
    "measured_range",
    "Measured range",
    "Its values ran from {low} to {high} on the data.",
    _BY_HAND,
)
STORED = Cause(
    "stored_range",
    "Range stored in the model",
    "The model stores a range of {low} to {high} for it.",
    "Data measures it afresh, and a rule with a range sets it by hand.",
)
CONSTANT = Cause(
    "constant_range",
    "Range of its values",
    "It is a constant with values from {low} to {high}, read like an activation.",
    _BY_HAND,
)
EXISTING = Cause(
    "existing_quantization",
    "Range of the model's own quantization",
    "The model already converts it to or from {causes}, which covers {low} to {high}.",
)
DERIVED = Cause(
    "derived_range",
    "Derived range",
    "It has no range of its own; through {operator} it takes {low} to {high} from {causes}.",
    "Data measures it, and a rule with a range sets it by hand.",
    "propagate_ranges",
)
OWN_RANGE_KEPT = Cause(
    "split_range_kept",
    "Range kept through a split",
    "An output of {operator} already has a range, so none was overwritten with that of {causes}. "
    "The kernel needs one scale for all of them, so they share the union.",
    setting="propagate_ranges",
)
DEFAULT = Cause(
    "default_range",
    "Default range",
    "Nothing gives it a range, so it takes default_range, {low} to {high}.",
    "Data measures it, and a rule with a range sets it by hand.",
    "default_range",
)
BY_HAND = Cause(
    "range_by_hand",
    "Range set by hand",
    "Rule {rule} sets its range to {low} to {high}.",
    "Remove that rule to go back to the automatic range.",
)
TIED = Cause(
    "tied",
    "Tied to another tensor",
    "{operator} keeps one scale, so it shares the range {low} to {high} with {causes}.",
    "A rule with a range on any of the tied tensors sets them all.",
)
FIXED = Cause(
    "fixed_by_kernel",
    "Fixed by the kernel",
    "The {dtype} kernel of {operator} always writes scale {scale} and zero point {zero_point}.",
    "A rule with mode=float keeps that operator's result in float.",
    "mode",
)
FROM_METADATA = Cause(
    "range_from_metadata",
    "Set by the model's metadata",
    "Applications pass raw pixels to a uint8 input, and the metadata says that a pixel p stands "
    "for (p − {mean}) / {std}. So it covers {low} to {high}.",
    "A rule with a range sets it by hand, for an application that quantizes its own input.",
)
HAND_RANGE_IGNORED = Cause(
    "range_locked",
    "Range is locked",
    "The range in rule {rule} has no effect on it, because {why}.",
)
REQUANTIZED = Cause(
    "requantized",
    "Rescaled for one reader",
    "{operator} needs it at another scale, so it reads a rescaled copy.",
)
DEAD = Cause(
    "dead_tensor",
    "Always zero",
    "It is 0 for every sample, so it has no range; a scale of 0 is not allowed, and it borrows "
    "{scale}.",
    "Check that the data is typical, or set a range in a rule.",
)
SATURATED = Cause(
    "filler_saturates",
    "Filler saturates",
    "It holds a filler of {filler}, which only has to lose in {operator}. The filler saturates, "
    "and the range is {low} to {high}.",
    _BY_HAND,
)
RAISED = Cause(
    "scale_raised",
    "Scale raised",
    "Its scale was raised from {before} to {after}, the least that the kernel of {operator} "
    "takes beside its other operands.",
)
POWER_OF_TWO = Cause(
    "power_of_two_scale",
    "Scale is a power of two",
    "An LSTM's cell state needs a power of two as its scale, so it has 2^{exponent}, which "
    "covers ±{covered}.",
)
POWER_OF_TWO_CLAMPED = Cause(
    "cell_state_saturates",
    "Cell state saturates",
    "The cell state reaches {needed}, but the kernel's largest scale is 2^{exponent}, so it "
    "saturates at ±{covered}.",
    "A rule that gives the LSTM mode=dynamic keeps its state in float.",
)
EDGE = Cause(
    "edge_type",
    "Integer input or output",
    "The application passes it as {dtype}, with scale {scale} and zero point {zero_point}.",
)
FORCED_TO_ONE_SCALE = Cause(
    "forced_to_one_scale",
    "Very different ranges at one scale",
    "{operator} joins {causes}, whose ranges span {narrow} and {wide}, at one scale, which "
    "flattens the narrow one.",
    "Where the result is an output, keep its type float32 and they are joined in float; or use "
    "mode=int16x8.",
    "output_type",
)
