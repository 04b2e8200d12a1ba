"""The changes of basis that are folded into a transformer's weights."""

from quantlens.reasons.reason import Cause

SMOOTHED = Cause(
    "activations_smoothed",
    "Outliers moved into the weights",
    "The channels here are divided by {least} to {most}, and the weights that read them are "
    "multiplied, so that a few large channels no longer take most of the levels.",
    "effort=fast keeps the model's own channels.",
    "smooth_activations",
)
NOT_SMOOTHED = Cause(
    "activations_not_smoothed",
    "Outliers not moved",
    "The outliers of this layer's input stay where they are, because {why}.",
    setting="smooth_activations",
)
SCALED_BY_ACTIVATIONS = Cause(
    "weights_scaled",
    "Weights scaled by their inputs",
    "The columns of the weights here are multiplied by {least} to {most}, and their inputs are "
    "divided, so that the columns which matter most are rounded most finely.",
    "effort=fast keeps the model's own channels.",
    "scale_weights",
)
NOT_SCALED = Cause(
    "weights_not_scaled",
    "Weights not scaled",
    "This layer's weights are not scaled by their inputs, because {why}.",
    setting="scale_weights",
)
ROTATED = Cause(
    "residual_rotated",
    "Residual stream rotated",
    "The residual stream is rotated, so that no channel stands out. The weights that write and "
    "read it hold the rotation, and the gains of the norms.",
    "effort=fast keeps the model's own channels.",
    "rotate_residual",
)
NOT_ROTATED = Cause(
    "residual_not_rotated",
    "Residual stream not rotated",
    "The residual stream is not rotated, because {why}.",
    setting="rotate_residual",
)
