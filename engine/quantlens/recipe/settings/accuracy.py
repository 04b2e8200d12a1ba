"""The search, and the accuracy methods."""

from dataclasses import dataclass

from quantlens.recipe.kinds import (
    Choice,
    Flag,
    Percentile,
)
from quantlens.recipe.settings.declare import (
    WITH_INTEGER_ACTIVATIONS,
    WITH_INTEGER_WEIGHTS,
    declare,
)
from quantlens.recipe.settings.task_kinds import Number


@dataclass(frozen=True)
class AccuracySettings:
    effort: str = declare(
        "auto",
        Choice(("auto", "fast", "best")),
        "Effort",
        "auto does as little as keeps the model's task: the plain plan, then the accuracy methods, "
        "then widening. fast is the plain plan. best uses every method that helps. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
    )
    min_agreement: float | str = declare(
        "auto",
        Number(0, 100, or_auto=True),
        "Least agreement",
        "The goal of the search. An export that misses a number is refused. With 0, nothing is "
        "widened or refused.",
        group="accuracy",
    )
    rotate_residual: bool = declare(
        False,
        Flag(),
        "Rotate the residual stream",
        "Fold a rotation into a transformer's weights, so that no channel stands out (QuaRot).",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        method=True,
    )
    smooth_activations: bool = declare(
        False,
        Flag(),
        "Smooth activations",
        "Move the outliers of each dense layer's input into its weights (SmoothQuant). Needs data.",
        group="accuracy",
        modes=(*WITH_INTEGER_ACTIVATIONS, "dynamic"),
        method=True,
    )
    scale_weights: bool = declare(
        False,
        Flag(),
        "Scale weights by inputs",
        "Scale the columns of 4-bit dense layers, so that those which matter most are rounded most "
        "finely (AWQ). Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        method=True,
    )
    rescale_channels: bool = declare(
        False,
        Flag(),
        "Rescale channels",
        "Scale each channel of the whole graph so that rounding costs the task the least, and undo "
        "that in the next weights. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_ACTIVATIONS,
        method=True,
    )
    task_ranges: bool = declare(
        False,
        Flag(),
        "Ranges by task",
        "Choose each range for the least loss in the task, weighing values by their gradients. It "
        "wins over range_method. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_ACTIVATIONS,
        per_operator=True,
        method=True,
    )
    range_method: str = declare(
        "minmax",
        Choice(("minmax", "percentile", "mse")),
        "Range method",
        "How an activation's histogram becomes its range: its extremes, a percentile, or the "
        "least squared error.",
        group="accuracy",
        modes=WITH_INTEGER_ACTIVATIONS,
        per_operator=True,
        method=True,
    )
    percentile: float = declare(
        99.99,
        Percentile(),
        "Percentile",
        "What range_method=percentile keeps at each end.",
        group="accuracy",
        modes=WITH_INTEGER_ACTIVATIONS,
        per_operator=True,
    )
    correct_bias: bool = declare(
        True,
        Flag(),
        "Correct biases",
        "Remove the mean error that rounded weights leave. Acts when there is data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    softmax_ranges: bool = declare(
        False,
        Flag(),
        "Logits by softmax",
        "Choose the range before a softmax by the error of its probabilities. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_ACTIVATIONS,
        per_operator=True,
        method=True,
    )
    refit_weights: bool = declare(
        False,
        Flag(),
        "Refit weights",
        "Fit each layer so that the inputs which the quantized layers before it give produce the "
        "float outputs. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    search_clipping: bool = declare(
        False,
        Flag(),
        "Search clipping",
        "Clip each channel's weights where a finer step gains more than the clipping loses. "
        "Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    compensate_rounding: bool = declare(
        False,
        Flag(),
        "Compensate rounding",
        "Round weights one input at a time, moving the rest to make up for each error (GPTQ). "
        "Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
    search_table_scales: bool = declare(
        False,
        Flag(),
        "Search table scales",
        "Give each block of a 4-bit embedding table the scale with the least rounding error. Acts "
        "when there is data.",
        group="accuracy",
        modes=("dynamic",),
        per_operator=True,
        method=True,
    )
