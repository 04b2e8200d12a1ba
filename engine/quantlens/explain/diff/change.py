"""The entries of a diff."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens.explain.row import Row
from quantlens.graph import OperatorId
from quantlens.recipe import SETTINGS


class Difference(NamedTuple):
    """A property that differs, such as an operator's option or a model's signature."""

    name: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.name}: {self.before} → {self.after}"


@dataclass(frozen=True)
class Change:
    """One tensor's change. A tensor that a pass makes is None on the side that lacks it."""

    id: str
    name: str
    before: Row | None
    after: Row | None
    follows: str | None = None  # For a knock-on change, the id of the change that caused it.
    cause: str = ""  # In a few words.
    bytes: int = 0  # The change in the size of its values and scales.
    rewrite: str | None = None  # The setting of the pass that made or removed it.

    @property
    def ratio(self) -> float | None:
        """The largest scale after the change, divided by the largest before it."""
        old, new = (row and row.encoding.params for row in (self.before, self.after))
        return new.largest_scale / old.largest_scale if old and new and old.largest_scale else None

    @property
    def outcome(self) -> str:
        """A word or two, to count changes by."""
        before, after = self.before, self.after
        if after is None or after.status == "removed":
            return "removed"
        if before is None or before.status == "removed":
            return "added"
        if after.status == "skipped" and before.status != "skipped":
            return "newly skipped"
        if before.type != after.type:
            if "float32" in (before.type, after.type):
                return "back in float" if after.type == "float32" else "newly quantized"
            return "retyped"
        if before.encoding != after.encoding:
            return "rescaled"
        if before.shape != after.shape:
            return "reshaped"
        return "no longer skipped" if before.status != after.status else "adjusted"

    def to_json(self) -> dict[str, Any]:
        sides = {"before": _side_json(self.before), "after": _side_json(self.after)}
        ratio = None if self.ratio is None else text.finite(self.ratio)
        return {"kind": "tensor", **vars(self), **sides, "ratio": ratio}


def _side_json(row: Row | None) -> dict[str, Any] | None:
    if row is None:
        return None
    return {"id": row.id, "status": row.status, "shape": row.shape, **row.encoding.to_json()}


@dataclass(frozen=True)
class OperatorChange:
    """Each side says what it computes in, or is None where the operator is absent."""

    id: OperatorId
    name: str
    before: str | None
    after: str | None
    rewrite: str | None = None
    differences: tuple[Difference, ...] = ()  # In its options, its version and what it reads.

    def to_json(self) -> dict[str, Any]:
        differences = [each._asdict() for each in self.differences]
        return {"kind": "operator", **vars(self), "differences": differences}


@dataclass(frozen=True)
class Rewrite:
    """All that one pass did differently."""

    setting: str
    operators_before: int
    operators_after: int
    changes: tuple[Change, ...] = field(repr=False)

    @property
    def title(self) -> str:
        return SETTINGS[self.setting].label

    @property
    def summary(self) -> str:
        before = text.count(self.operators_before, "operator")
        if not self.operators_before:
            added = text.count(self.operators_after, "operator")
            return f"{added} put back" if self.operators_after else "constants moved"
        if not self.operators_after:
            return f"{before} removed"
        return f"{before} became {self.operators_after:,}"

    def to_json(self) -> dict[str, Any]:
        keys = "setting", "summary", "operators_before", "operators_after"
        return {key: getattr(self, key) for key in keys}
