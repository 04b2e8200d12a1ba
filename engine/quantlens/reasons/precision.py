"""Why an operator stays float although it has an integer kernel: integers would ruin its values."""

from quantlens.reasons.reason import Cause

_OVERRIDE = "A rule that gives the operator an integer mode overrides this."

RANGES_DIFFER = Cause(
    "ranges_differ",
    "Ranges too far apart",
    "{operator} joins {causes}, whose ranges span {narrow} and {wide}. One scale would flatten "
    "the narrow one, and the result is needed in float anyway, so they are joined in float.",
    "A rule that gives the operator an integer mode joins them at one scale.",
)
NARROW_PART = Cause(
    "narrow_part",
    "Cuts out a narrow part",
    "{operator} takes a part that spans {narrow} out of {causes}, which spans {wide}. One scale "
    "would flatten that part, so it is cut in float.",
    "A rule that gives the operator an integer mode cuts it at one scale.",
)
MOVES_UNEVEN = Cause(
    "moves_uneven_ranges",
    "Moves very different ranges",
    "{operator} only moves {causes}, which holds very different ranges, so it stays float too.",
)
STEEP_NEAR_ZERO = Cause(
    "steep_near_zero",
    "Too steep near zero",
    "{operator} changes steeply near 0, and {share:.1%} of {causes} lies within a step "
    "({scale}) of 0, so integers would ruin its result.",
    "A rule that gives the operator an integer mode overrides this; int16x8 has finer steps.",
)
FEEDS_STEEP = Cause(
    "feeds_steep_operator",
    "Small values are needed",
    "{operator} stays float because {steep}, which makes {causes}, needs the small values that "
    "integers would round to 0.",
    _OVERRIDE,
)
MIXES_RANGES = Cause(
    "mixes_ranges",
    "Makes very different ranges",
    "{operator} keeps a float result, because that spans {wide} and holds a far narrower part "
    "which is read on its own. One scale would flatten that part.",
    _OVERRIDE,
)
ERROR_MAGNIFIED = Cause(
    "error_magnified",
    "Rounding error would be magnified",
    "{operator} stays float because the model rescales {causes}, which would magnify its rounding "
    "error to {steps:.0f} steps of the result.",
    "Standardize the values outside the model. " + _OVERRIDE,
)
COARSE_FOR_ITS_READERS = Cause(
    "coarse_for_its_readers",
    "Too coarse for its readers",
    "It has to be an integer, but the model rescales it, which magnifies its rounding error to "
    "{steps:.0f} steps of the result.",
    "Standardize the values outside the model, or let it be float32 and turn strict off.",
)
FIXED_STEP_TOO_COARSE = Cause(
    "fixed_step_too_coarse",
    "Fixed step too coarse",
    "{operator} stays float because its integer kernel always writes steps of {step}, and its "
    "results are so small that this would leave {sqnr:.0f} dB.",
    _OVERRIDE,
)
MORE_CLASSES_THAN_STEPS = Cause(
    "more_classes_than_steps",
    "More classes than steps",
    "{operator} stays float because its integer kernel always writes steps of {step}. An input "
    "that spreads the probability over its {classes} classes would be rounded away.",
    _OVERRIDE,
)
CLOSE_LOGITS = Cause(
    "close_logits",
    "Logits too close to round",
    "{operator} has integer weights and a float result, because the probabilities in {causes} are "
    "so alike that rounding its logits would often change the top class.",
    _OVERRIDE,
)
FIXED_RANGE_CLIPS = Cause(
    "fixed_range_clips",
    "Fixed range too narrow",
    "{operator} stays float because its results go down to {low}, and its integer kernel clips "
    "them at {limit}.",
    _OVERRIDE,
)
MOVES_FINE_VALUES = Cause(
    "moves_fine_values",
    "Moves values that need float",
    "{operator} only moves {causes}, which is needed in float, so it stays float too.",
    _OVERRIDE,
)
