"""The values that a plan is made of."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from quantlens.graph import Constant, Encoding, Graph, OperatorId, Table, TensorId, Use
from quantlens.numerics.ranges import Range
from quantlens.reasons import Reason

INTEGER_KERNELS = ("int8", "uint8", "int16")
FLOAT_KERNEL = "float"
UNCHANGED = "unchanged"  # It computes with no float: indices, conversions, or already quantized.


class Status(StrEnum):
    QUANTIZED = "quantized"
    SKIPPED = "skipped"
    NOT_APPLICABLE = "not_applicable"  # Left alone by design.
    ALREADY_QUANTIZED = "already_quantized"
    REMOVED = "removed"


@dataclass(frozen=True)
class Fitted:
    """A constant's values after an accuracy method."""

    key: Hashable  # Equal keys mean equal values, without computing them.
    data: Constant = field(compare=False)  # float32, in the constant's shape.


class Decision(NamedTuple):
    status: Status
    encoding: Encoding
    reasons: tuple[Reason, ...]  # The main one first; then other obstacles and adjustments.
    range: Range | None = None  # What the scale was made to cover.
    restored: bool = False  # A constant that DEQUANTIZE turns back into float for its reader.
    fitted: Fitted | None = None  # Stored in place of a constant's own values.


class OperatorDecision(NamedTuple):
    mode: str
    kernel: str  # One of INTEGER_KERNELS, "hybrid", FLOAT_KERNEL or UNCHANGED.
    reasons: tuple[Reason, ...] = ()  # Why the kernel is not the one that the mode asks for.
    version: int = 1
    options: Table | None = None
    added_bias: Decision | None = None  # Zeros, unless it has fitted values.

    @property
    def is_integer(self) -> bool:
        return self.kernel in INTEGER_KERNELS


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    operators: Mapping[OperatorId, OperatorDecision]
    tensors: Mapping[TensorId, Decision]  # One for each tensor: what its row shows.
    reads: Mapping[Use, Decision]  # A use with none reads the tensor as the graph has it.
    written: Mapping[TensorId, Encoding]  # The activations that change type where they are made.
    dropped: frozenset[OperatorId]  # The model's own conversions that are no longer needed.

    def fitted(self, use: Use) -> Fitted | None:
        return self.reads[use].fitted if use in self.reads else None

    def as_written(self, tensor: TensorId) -> Encoding:
        return self.written.get(tensor) or self.graph.tensors[tensor].encoding

    def as_read(self, use: Use) -> Encoding:
        decision = self.reads.get(use)
        return decision.encoding if decision else self.graph.tensors[use.tensor].encoding
