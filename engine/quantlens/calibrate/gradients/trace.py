"""The record of what ran, and the walk back through it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from quantlens.calibrate.gradients.call import Call, Rule
from quantlens.graph import Array, Operator, Params, Tensor, TensorId
from quantlens.graph.values import decode

# Takes a tensor's id, its value and its gradient. It must neither change nor keep the arrays.
Visit = Callable[[TensorId, Array, Array], None]


@dataclass(eq=False)
class Node:
    """One occurrence of a tensor."""

    value: Array  # As it is stored.
    params: Params | None = None
    continuous: bool = False  # Whether it takes a gradient.
    visit_as: TensorId | None = None
    gradient: Array | None = None
    owns_gradient: bool = False  # Nothing else refers to it, so it can be added to in place.

    def all(self) -> bool:
        """Lets `Stepper` test a condition as it would an array."""
        return bool(self.value.all())

    @property
    def real(self) -> Array:
        is_narrow = self.value.dtype == np.float16
        is_quantized = self.params is not None and self.value.dtype.kind in "iu"
        return decode(self.value, self.params) if is_narrow or is_quantized else self.value

    def add(self, gradient: Array, owned: bool = False) -> None:
        if not self.continuous:
            return
        gradient = np.asarray(gradient if self.value.dtype.kind == "c" else gradient.real)
        gradient = gradient.astype(self._gradient_type, copy=False).reshape(self.value.shape)
        if self.gradient is None:
            self.gradient, self.owns_gradient = gradient, owned
        elif self.owns_gradient:
            self.gradient += gradient
        else:
            total = np.add(self.gradient, gradient, out=gradient if owned else None)
            self.gradient, self.owns_gradient = np.asarray(total), True

    def finish(self, visit: Visit) -> Array:
        """Visit it, now that all its readers have added to its gradient, and give that up."""
        gradient, self.gradient = self.gradient, None
        if gradient is None:
            gradient = np.zeros(self.value.shape, self._gradient_type)
        if self.visit_as:
            visit(self.visit_as, self.value, gradient)
        return gradient

    @property
    def _gradient_type(self) -> type:
        return np.complex64 if self.value.dtype.kind == "c" else np.float32


class WeightsOnDisk(Node):
    """A float constant that is read each time that a rule needs it."""

    def __init__(self, tensor: Tensor) -> None:
        super().__init__(np.zeros(0, np.float32))
        self._tensor = tensor

    @property
    def real(self) -> Array:
        return self._tensor.values()


class Handed(NamedTuple):
    """A value that came unchanged from another node, or else from outside."""

    node: Node
    source: Node | None

    def undo(self, visit: Visit) -> None:
        reached = self.node.gradient is not None
        gradient = self.node.finish(visit)
        if reached and self.source:
            self.source.add(gradient)


class Computed(NamedTuple):
    """One run of an operator."""

    operator: Operator
    rule: Rule | None
    inputs: Mapping[int, Node]
    outputs: Sequence[Node]
    states: Mapping[int, Node]  # By slot, as the run left them.

    def undo(self, visit: Visit) -> None:
        reached = any(node.gradient is not None for node in self.outputs)
        gradients = [node.finish(visit) for node in self.outputs]
        # An operator with state runs its rule even on zeros, to report the states of its steps.
        if not self.rule or not (reached or self.states):
            return
        call = Call(
            self.operator,
            {slot: node.real for slot, node in self.inputs.items()},
            [node.real for node in self.outputs],
            gradients,
            {slot: node.finish(visit) for slot, node in self.states.items()},
        )
        for slot, node in self.inputs.items():
            if node.continuous and node.value.size and any(each.size for each in gradients):
                with np.errstate(all="ignore"):
                    gradient = self.rule(call, slot)
                if gradient is not None:
                    node.add(gradient, owned=_is_new(gradient, call))
        if self.outputs[0].visit_as:
            for hidden in call.hidden:
                visit(*hidden)


def _is_new(gradient: Array, call: Call) -> bool:
    if call.solved or not isinstance(gradient, np.ndarray) or not gradient.flags.writeable:
        return False
    return not any(np.may_share_memory(gradient, each) for each in (call.g, *call.gradients))
