"""Why a tensor that is quantized is ruined all the same."""

from quantlens.reasons.reason import Cause

OUTLIER = Cause(
    "outlier_range",
    "Range set by outliers",
    "A few outliers stretch its range to {low} to {high}. {share:.1%} of its values lie within "
    "{bulk_low} to {bulk_high}, and get only {levels} of the {all_levels} levels.",
)
FEW_LEVELS = Cause(
    "few_levels",
    "Few levels in use",
    "Its values run from {low} to {high}, which at a scale of {scale} is only {levels} of the "
    "{all_levels} levels.",
)
FEW_LEVELS_A_CHANNEL = Cause(
    FEW_LEVELS.code,
    FEW_LEVELS.title,
    "Its channels share one scale, which leaves {narrow} of the {channels} with {levels} levels "
    "or fewer.",
)
