"""What a rule is given: one run of an operator, and the gradients of its outputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from quantlens.graph import Array, Operator, TensorId

# By the code of a fused activation: RELU, RELU_N1_TO_1 and RELU6.
CLAMPS = {1: (0.0, np.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}


@dataclass(eq=False)
class Call:
    """Values are reals, even where they are stored as integers. A rule must not change any."""

    operator: Operator
    inputs: Mapping[int, Array]  # By slot. A state has the value from before the run.
    outputs: Sequence[Array]
    gradients: Sequence[Array]  # One for each output.
    state_gradients: Mapping[int, Array]  # By slot, of the states as the run left them.
    # Filled by the rule: the id, values and gradients of what the operator computes but hides.
    hidden: list[tuple[TensorId, Array, Array]] = field(default_factory=list)
    solved: Mapping[int, Array] | None = None  # Kept for `all_at_once`.

    @property
    def x(self) -> Array:
        return self.inputs[0]

    @property
    def y(self) -> Array:
        return self.outputs[0]

    @cached_property
    def g(self) -> Array:
        """The gradient of the first output, from before any fused clamp."""
        limits = CLAMPS.get(self.option("fusedActivationFunction"))
        return self.gradients[0] * within(self.y, *limits) if limits else self.gradients[0]

    def option(self, name: str, default: Any = 0) -> Any:
        return self.operator.option(name, default)

    def integers(self, slot: int) -> list[int]:
        return [int(each) for each in self.inputs[slot].ravel()]


# The vector-Jacobian product: the gradient of the input in a slot, or None if it is zero. It may
# have any shape of the input's size, and may be a view of the outputs' gradients.
Rule = Callable[[Call, int], Array | None]


def all_at_once(solve: Callable[[Call], Mapping[int, Array]]) -> Rule:
    """A rule from a function that finds the gradients of all the inputs together."""

    def rule(call: Call, slot: int) -> Array | None:
        if call.solved is None:
            call.solved = solve(call)
        return call.solved.get(slot)

    return rule


def within(values: Array, low: float, high: float) -> Array:
    return values > low if high == np.inf else (values > low) & (values < high)


def summed_to(gradient: Array, shape: tuple[int, ...]) -> Array:
    """The gradient of a value of this shape, from that of its broadcast form."""
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != gradient.shape[axis])
    return np.asarray(gradient.sum(axes)).reshape(shape) if axes else gradient


def finite(gradient: Array) -> Array:
    """Zero at a pole, such as that of SQRT at 0, which would spoil every gradient before it."""
    return np.where(np.isfinite(gradient), gradient, 0)
