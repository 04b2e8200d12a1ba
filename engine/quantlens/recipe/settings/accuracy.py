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


@dataclass(frozen=True)
class AccuracySettings:
    effort: str = declare(
        "fast",
        Choice(("fast", "best")),
        "Effort",
        "best also turns on every accuracy method that helps this model, judged on samples that "
        "it was not fitted to. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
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
        "Round weights one input at a time, moving the rest to make up for each error. Needs data.",
        group="accuracy",
        modes=WITH_INTEGER_WEIGHTS,
        per_operator=True,
        method=True,
    )
