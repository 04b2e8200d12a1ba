"""The values that a plan is made of."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

from quantlens.graph import Constant, Encoding, Graph, OperatorId, Table, TensorId, Use
from quantlens.graph.ranges import Range
from quantlens.reasons import Cause, Reason

T = TypeVar("T")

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
    # The forms of weights that a layer which shares them cannot read, each with the cause.
    lacks: tuple[tuple[str, str], ...] = ()

    @property
    def is_integer(self) -> bool:
        return self.kernel in INTEGER_KERNELS


class Touched(NamedTuple):
    """The only places where two plans can differ."""

    tensors: Set[TensorId] = frozenset()
    operators: Set[OperatorId] = frozenset()

    def joined(self, other: "Touched") -> "Touched":
        return Touched(self.tensors | other.tensors, self.operators | other.operators)


class Layout:
    """Shared by plans whose results differ only in their values, as most range edits leave them."""

    def __init__(self) -> None:
        self._memo: dict[Hashable, Any] = {}

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Keeps a result that takes a whole `apply_plan` to find, and depends on no value."""
        if key not in self._memo:
            self._memo[key] = compute()
        return cast(T, self._memo[key])


@dataclass(frozen=True, eq=False)
class Plan:
    graph: Graph
    operators: Mapping[OperatorId, OperatorDecision]
    tensors: Mapping[TensorId, Decision]  # One for each tensor: what its row shows.
    reads: Mapping[Use, Decision]  # A use with none reads the tensor as the graph has it.
    written: Mapping[TensorId, Decision]  # The activations that change type where they are made.
    dropped: frozenset[OperatorId]  # The model's own conversions that are no longer needed.
    origin: "Plan | None" = None  # The plan made afresh that this one revises.
    revised: Touched = Touched()  # noqa: RUF009  Immutable. Since then.
    layout: Layout = field(default_factory=Layout)

    def in_order(self, ids: Iterable[TensorId | OperatorId]) -> list[str]:
        return sorted(ids, key=(self.origin or self)._positions.__getitem__)

    def tensors_with(self, cause: Cause) -> list[TensorId]:
        """The tensors that have this cause among their reasons."""
        if self.origin is None:
            return list(self._by_cause.get(cause, ()))
        candidates = {*self.origin.tensors_with(cause), *self.revised.tensors}
        return self.in_order(
            id for id in candidates if any(r.cause is cause for r in self.tensors[id].reasons)
        )

    @cached_property
    def _positions(self) -> dict[TensorId | OperatorId, int]:
        return {id: position for position, id in enumerate((*self.tensors, *self.operators))}

    @cached_property
    def _by_cause(self) -> Mapping[Cause, dict[TensorId, None]]:
        found: dict[Cause, dict[TensorId, None]] = {}
        for id, decision in self.tensors.items():
            for reason in decision.reasons:
                found.setdefault(reason.cause, {})[id] = None
        return found

    def fitted(self, use: Use) -> Fitted | None:
        return self.reads[use].fitted if use in self.reads else None

    def as_written(self, tensor: TensorId) -> Encoding:
        return (self.written.get(tensor) or self.graph.tensors[tensor]).encoding

    def as_read(self, use: Use) -> Encoding:
        decision = self.reads.get(use)
        return decision.encoding if decision else self.graph.tensors[use.tensor].encoding


def touched(before: Plan, after: Plan) -> Touched | None:
    """Where two plans can differ. None unless they are revisions of one plan."""
    if (before.origin or before) is not (after.origin or after):
        return None
    return before.revised.joined(after.revised)
