"""What `explain` and the edits return. The attributes are keys of the report's JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from quantlens import explain

T = TypeVar("T", "Reason", "Fix", "Flag", "Change")


def _copy(public: type[T], source: object, **converted: Any) -> T:
    """A public value whose fields are the engine's attributes of the same names."""
    values = {each.name: getattr(source, each.name) for each in fields(public)}
    return public(**values | converted)


@dataclass(frozen=True, kw_only=True)
class Reason:
    """Why a tensor is as it is."""

    code: str
    """Stable, where the wording is not."""
    message: str
    caused_by: Sequence[str]
    """The names of tensors."""
    remedy: str | None


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A whole recipe to hand to `Session.apply`, and what planning it showed."""

    label: str
    recipe: str = field(repr=False)
    """As TOML."""
    effect: str
    quantizes: int
    """How many tensors it quantizes that were not."""
    unquantizes: int
    bytes: int
    """The change in the size of the export."""
    agreement: float | None
    """With the float model, from 0 to 100. None where the fix has not been run."""


@dataclass(frozen=True, kw_only=True)
class Flag:
    """A problem with a quantized tensor, such as an outlier that takes up its range."""

    code: str
    message: str
    fixes: Sequence[Fix]


@dataclass(frozen=True, kw_only=True)
class Block:
    """A part of a transformer, such as attention, and the kernels that the plan gives it."""

    name: str
    """What a rule's `block` takes to select it."""
    kind: str
    composite: bool
    operators: Sequence[str]
    """Their ids. `input` and `output` are the ids of tensors."""
    input: str
    output: str
    kernels: Mapping[str, int]
    """How many of its operators run on each kernel."""


class Row:
    """What happens to one tensor under one recipe, and why. Later edits do not change it.

    `flags`, `fixes` and `causes` plan other recipes when they are first read.
    """

    def __init__(self, row: explain.AdvisedRow) -> None:
        self._row = row

    def __repr__(self) -> str:
        return f"<Row {self.name!r}: {self.status}, {self.type}, {self.reason.code}>"

    @property
    def id(self) -> str:
        return self._row.id

    @property
    def name(self) -> str:
        return self._row.name

    @property
    def shape(self) -> Sequence[int]:
        return self._row.shape

    @property
    def status(self) -> str:
        return self._row.status

    @property
    def type(self) -> str:
        return self._row.type

    @property
    def scale(self) -> Sequence[float] | None:
        return self._row.scale

    @property
    def zero_point(self) -> Sequence[int] | None:
        return self._row.zero_point

    @property
    def range(self) -> Sequence[float] | None:
        """What the scale was made to cover."""
        return self._row.range

    @property
    def reason(self) -> Reason:
        return _copy(Reason, self._row.reason)

    @property
    def notes(self) -> Sequence[Reason]:
        """Further obstacles, and adjustments."""
        return [_copy(Reason, each) for each in self._row.notes]

    @property
    def causes(self) -> Sequence[dict[str, Any]]:
        """For a skipped tensor, every obstacle as a tree that ends at the root causes."""
        return list(self._row.to_json()["causes"])

    @property
    def uses(self) -> Sequence[dict[str, Any]]:
        """How each operator reads it, where any of them needs other parameters than the row's."""
        return self._row.uses

    @property
    def became(self) -> Sequence[str]:
        """The names of the tensors that a pass put in its place."""
        return self._row.became

    @property
    def block(self) -> str | None:
        """The name of the smallest block that it belongs to."""
        return self._row.block

    @property
    def flags(self) -> Sequence[Flag]:
        return [
            _copy(Flag, flag, fixes=[_copy(Fix, fix) for fix in flag.fixes])
            for flag in self._row.flags
        ]

    @property
    def fixes(self) -> Sequence[Fix]:
        """Each leaves the tensor quantized. The narrowest comes first."""
        return [_copy(Fix, each) for each in self._row.fixes]


@dataclass(frozen=True, kw_only=True)
class Change:
    """What an edit did to one tensor."""

    id: str
    name: str
    before: Row | None
    """None, here or in `after`, on the side that lacks a tensor which a pass makes."""
    after: Row | None
    follows: str | None
    """For a knock-on change, the id of the change that caused it."""
    cause: str
    bytes: int
    """The change in the size of its values and scales."""
    ratio: float | None
    """Of the largest scale after to the largest before."""
    rewrite: str | None
    """The setting of the pass that made or removed it."""

    @classmethod
    def _of(
        cls, change: explain.Change, before: explain.Advisor, after: explain.Advisor
    ) -> "Change":
        old = Row(before.row(change.id)) if change.before else None
        new = Row(after.row(change.id)) if change.after else None
        return _copy(Change, change, before=old, after=new)
