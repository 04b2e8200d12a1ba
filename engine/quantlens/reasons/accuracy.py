"""What the accuracy methods changed."""

from quantlens.reasons.reason import Cause

_MINMAX = "range_method=minmax covers them all, and a rule with a range sets it by hand."

PERCENTILE = Cause(
    "percentile_range",
    "Range by percentile",
    "Its values ran from {seen_low} to {seen_high}; keeping the {percentile:g}th percentile at "
    "each end gives {low} to {high}.",
    _MINMAX,
    "range_method",
)
LEAST_SQUARES = Cause(
    "least_squares_range",
    "Range of least error",
    "Its values ran from {seen_low} to {seen_high}; clipping them to {low} to {high} gives the "
    "least squared error.",
    _MINMAX,
    "range_method",
)
LOGITS = Cause(
    "softmax_range",
    "Range chosen by its softmax",
    "Only {operator} reads it, and a range of {low} to {high} gives the least error in the "
    "probabilities: logits far below the best do not matter.",
    "Turn softmax_ranges off to cover every logit.",
    "softmax_ranges",
)
BIAS_CORRECTED = Cause(
    "bias_corrected",
    "Bias corrected",
    "Its values are shifted to cancel the mean error that rounding {causes} leaves on the data.",
    "Turn correct_bias off to keep the model's own values.",
    "correct_bias",
)
BIAS_FITTED = Cause(
    "bias_fitted",
    "Bias fitted",
    "Its values were fitted together with {causes}.",
)
REFITTED = Cause(
    "weights_refitted",
    "Weights refitted",
    "It was refitted, moving by {moved:.1%}, so that the inputs which the quantized layers "
    "before really give produce the float outputs.",
    "Turn refit_weights off to start from the model's own values.",
    "refit_weights",
)
CLIPPING_SEARCHED = Cause(
    "clipping_searched",
    "Clipping searched",
    "Its scales cover {kept:.0%} of its extremes on average, which gave the least error, "
    "weighted by each input's energy.",
    "Turn search_clipping off to cover the extremes.",
    "search_clipping",
)
TABLE_SCALES_SEARCHED = Cause(
    "table_scales_searched",
    "Scales searched",
    "Each block has the scale that gave the least rounding error, on average {kept:.0%} of the "
    "plain one.",
    "Turn search_table_scales off to cover the extremes.",
    "search_table_scales",
)
COMPENSATED = Cause(
    "rounding_compensated",
    "Rounding compensated",
    "Each rounding error was pushed onto the weights not yet rounded, which cut the layer's own "
    "error by {gain:.1f} dB.",
    "Turn compensate_rounding off to round each to its nearest.",
    "compensate_rounding",
)
EQUALIZED = Cause(
    "channels_equalized",
    "Channels equalized",
    "{channels} channels between {writer} and {reader} were raised, by up to {most:.1f} times, "
    "towards the range of their tensor; the second layer's weights undo it.",
    "Turn equalize_channels off to keep the model's own channels.",
    "equalize_channels",
)
NOT_EQUALIZED = Cause(
    "channels_not_equalized",
    "Channels not equalized",
    "The channels between {writer} and {reader} are left as they are, because {why}.",
    setting="equalize_channels",
)
POOL_AS_MEAN = Cause(
    "pool_as_mean",
    "Global pool as MEAN",
    "{operator} averages the whole image, so it became a MEAN, whose result has a scale of its "
    "own.",
    "Turn global_pool_to_mean off to keep the pool.",
    "global_pool_to_mean",
)
FOR_THE_TASK = Cause(
    "task_range",
    "Range chosen for the task",
    "Its values ran from {seen_low} to {seen_high}. Weighing each by what it does to the task, and "
    "allowing for other samples, {low} to {high} loses the least.",
    "effort=fast keeps the measured range, and a rule with a range sets it by hand.",
    "task_ranges",
)
RESCALED = Cause(
    "channels_rescaled",
    "Channels rescaled",
    "Its channels are multiplied by {least} to {most}, and the layers that read them undo that, so "
    "that the channels which matter to the task get more of the levels.",
    "effort=fast keeps the model's own channels.",
    "rescale_channels",
)
NOT_RESCALED = Cause(
    "channels_not_rescaled",
    "Channels not rescaled",
    "The channels here are not rescaled, because {why}.",
    setting="rescale_channels",
)
WIDENED_FOR_TASK = Cause(
    "widened_for_task",
    "Widened to keep the task",
    "{operator} is in {mode} mode, because the search found that rounding the values around it "
    "cost the task the most.",
    "A rule that gives it a mode overrides this, and min_agreement=0 widens nothing.",
    "min_agreement",
)
