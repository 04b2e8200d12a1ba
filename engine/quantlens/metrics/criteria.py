"""What a judge needs for a verdict, beyond the error of each output."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from quantlens.metrics.own_metric import Metric
from quantlens.metrics.recognize import Tasks
from quantlens.metrics.runner import Runner


@dataclass(frozen=True)
class Criteria:
    tasks: Callable[[Runner], Tasks]
    are_held_out: bool | None = False
    metric: Metric | None = None
    labels_are_presumed: bool = False  # Class names were numbered in sorted order, on trust.
    # Also watch the tensors before an output that has no smooth reading, such as an ARG_MAX.
    smooth: bool = False
    class_names: Mapping[int, str] = field(default_factory=dict)  # As the labels give them.
