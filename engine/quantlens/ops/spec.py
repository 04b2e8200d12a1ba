"""The columns of the operator table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple, Self

from quantlens.graph import Array, Graph, Operator, Params, Table, TensorId
from quantlens.graph.ranges import Range
from quantlens.reasons import Reason

# Kernels are named by the type of their activations, or this: integer weights, float activations.
HYBRID = "hybrid"
# No kernel of the operator's own: DEQUANTIZE turns its stored weights back into float on each run.
RESTORED = "restored"


class Role(StrEnum):
    ACTIVATION = "input"
    WEIGHTS = "weights"
    BIAS = "bias"
    STATE = "state"
    OTHER = "other"  # Shapes, axes and indices.


class Operand(NamedTuple):
    """An activation as an integer kernel would read it."""

    dtype: str
    params: Params


class Inner(NamedTuple):
    """A value inside an operator, whose scale its integer kernel reads from an intermediate."""

    name: str
    dtype: str
    fixed: Params | None = None
    is_output: bool = False  # It must have the output's parameters; if not, its zero point is 0.


class WeightType(NamedTuple):
    dtype: str
    largest: int  # The integer that the largest weight becomes.


# The least output scale, from the scales of the activations and then the weights.
Floor = Callable[[Sequence[float]], float]
# Why the operator must stay float with these activations, if it must.
Guard = Callable[[Operator, Sequence[Operand]], Reason | None]
# For each slot where it is not 1, the power of that operand which the result varies as.
Powers = Callable[[Operator, Graph], Mapping[int, float]]
# What a filler must reach to be ignored, given the length of the last axis and the real values.
FillerLimit = Callable[[Operator, int, Range, float], float | None]
# What a filler in this slot must reach for the output's to reach `limit`, given the other operand.
Unmask = Callable[[int, float, Range, float], float | None]
# Works out hidden values in NumPy, from the operator's inputs by slot as they are before it runs.
Observe = Callable[[Operator, dict[int, Array]], Iterable[tuple[TensorId, Array]]]
# For a bias slot, the activation (or a constant) and the weight slot whose scales multiply to its.
BiasFactors = Callable[[Operator, int], tuple[TensorId | float, int]]


@dataclass(frozen=True)
class Kernel:
    """Each number is the operator version that the form needs; None means that it does not run."""

    version: int = 1
    per_channel: int | None = None
    int4: int | None = None
    blockwise: bool = False
    # Whether a single weight scale has to be repeated for each channel.
    repeats_scale: Callable[[Operator, Graph], bool] | None = None
    # Up to release 2.20, it takes scales that are all equal for a single one, and then finds none.
    needs_unequal_scales: bool = False
    needs_bias: bool = False
    options: Table | None = None
    slot_types: Mapping[int, str] = field(default_factory=dict)  # Activations of another type.
    weight_types: Mapping[int, WeightType] = field(default_factory=dict)  # Weights likewise.
    powers_of_two: Mapping[int, tuple[int, int]] = field(default_factory=dict)  # Scale exponents.
    fault: Callable[[Operator, Graph], str | None] | None = None  # Where it is known to be wrong.
    floor: Floor | None = None
    least_input_scale: float = 0.0
    output: Params | None = None  # Fixed, whatever the data.
    upscaling_version: int = 0  # When the inputs' scales multiply to the output's or more.
    # The rest is set by a target or an older runtime. Each text is a clause that gives the cause.
    obstacle: str | None = None  # Why this kernel cannot be used there at all.
    lacks: Mapping[str, str] = field(default_factory=dict)  # The forms that `without` took away.

    def refused(self, why: str) -> Self:
        return replace(self, obstacle=self.obstacle or why)

    def without(self, form: str, why: str) -> Self:
        """`form` is "per_channel", "int4" or "blockwise"."""
        if not getattr(self, form):
            return self
        absent = False if form == "blockwise" else None
        return replace(self, **{form: absent}, lacks={**self.lacks, form: why})  # type: ignore[arg-type]


@dataclass(frozen=True)
class OpSpec:
    kernels: Mapping[str, Kernel] = field(default_factory=dict)
    activations: tuple[int, ...] | None = (0,)  # Input slots; None is all of them.
    weights: tuple[int, ...] = ()
    biases: tuple[int, ...] = ()
    states: tuple[int, ...] = ()
    output_state: int | None = None  # The state that has the output's parameters.
    bias_factors: BiasFactors | None = None  # Unless they are the input and the first weights.
    inner: Callable[[Operator], tuple[Inner, ...]] = lambda operator: ()
    observe: Observe | None = None
    slot_names: Mapping[int, str] = field(default_factory=dict)
    weight_axis: int | Callable[[Operator, Graph], int] | None = None  # Of the output channels.
    any_operand_as_weights: bool = False  # Computed weights may have any zero point.
    table: bool = False  # Its first activation, when constant, is an embedding table.
    same_scale: bool = False  # All activations and outputs share their parameters.
    cuts: bool = False  # Its outputs are parts of its input.
    shares_memory: bool = False  # Its output is its input under another shape.
    overwrites_input: bool = False  # Where LiteRT believes that nothing else needs it.
    zero_centred: bool = False  # The kernel ignores zero points.
    takes_any_type: bool = False  # It reads its input as that was written.
    guard: Guard | None = None  # Against a failure of the kernel.
    powers: Powers | None = None  # See `ops.powers`.
    adds: bool = False  # An error in an operand is the same error in the result.
    scales: bool = False  # It multiplies its operands, or divides the first by the second.
    activation: bool = False  # It is one of the functions that follow a layer.
    sums_to_one: bool = False  # Along its last axis.
    exponential: bool = False  # Its small results come from operands far below 0, not small ones.
    jumps: bool = False  # Its result can jump at the least error in an operand.
    filler_limit: FillerLimit | None = None  # See `ops.fillers`.
    unmask: Unmask | None = None
    variant: "Callable[[Operator], OpSpec | None] | None" = None  # Where options change the row.

    @property
    def takes_int4(self) -> bool:
        """Whether its weights can be stored in 4 bits, for any kernel."""
        return self.table or any(kernel.int4 for kernel in self.kernels.values())

    def activation_slots(self, operator: Operator) -> list[int]:
        slots = range(len(operator.inputs)) if self.activations is None else self.activations
        return present(operator, slots)

    def role(self, operator: Operator, slot: int, graph: Graph) -> Role:
        tensor = graph.operand(operator, slot)
        only_integer = any(slot in kernel.weight_types for kernel in self.kernels.values())
        if only_integer or slot in self.weight_slots(operator, graph):
            return Role.WEIGHTS
        if slot in self.biases:
            return Role.BIAS
        if slot in self.states:
            return Role.STATE
        real = "float" in tensor.dtype or tensor.is_quantized
        return Role.ACTIVATION if real else Role.OTHER

    def weight_slots(self, operator: Operator, graph: Graph) -> list[int]:
        """The input slots that hold weights. An operator that has any is called a layer."""
        if not self.table:
            return present(operator, self.weights)
        slots = self.activation_slots(operator)[:1]
        tables = {slot: graph.stored_form(str(operator.inputs[slot])) for slot in slots}
        return [
            slot
            for slot, table in tables.items()
            if table.data and ("float" in table.dtype or table.is_quantized)
        ]

    def channel_axis(self, operator: Operator, graph: Graph) -> int | None:
        return self.weight_axis(operator, graph) if callable(self.weight_axis) else self.weight_axis


def present(operator: Operator, slots: Iterable[int]) -> list[int]:
    return [slot for slot in slots if operator.input(slot) is not None]
