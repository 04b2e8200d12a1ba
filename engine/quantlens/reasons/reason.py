"""A cause is a kind of reason; a reason is a cause with its facts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens.graph import TensorId

Fact = int | float | str


@dataclass(frozen=True, eq=False)
class Cause:
    code: str  # Stable: reports and scripts match on it, never on the wording.
    title: str  # A few words, for a heading or a cell.
    template: str  # Takes the facts by name, and `causes`, the names of the causing tensors.
    remedy: str = ""  # What would change the decision; also a template.
    setting: str | None = None  # The setting that the remedy is about.

    def __call__(self, caused_by: Iterable[TensorId] = (), **facts: Fact) -> "Reason":
        return Reason(self, facts, tuple(caused_by))


class Reason(NamedTuple):
    cause: Cause
    facts: Mapping[str, Fact]  # Kept as numbers so that views can sort them.
    caused_by: tuple[TensorId, ...] = ()  # Empty when the cause is the tensor itself.
    has_remedy: bool = True  # False where something else would overrule the cause's remedy.

    def message(self, name_of: Callable[[TensorId], str]) -> str:
        return self._render(self.cause.template, name_of)

    def remedy(self, name_of: Callable[[TensorId], str]) -> str:
        return self._render(self.cause.remedy, name_of) if self.has_remedy else ""

    def _render(self, template: str, name_of: Callable[[TensorId], str]) -> str:
        causes = text.listing(map(name_of, self.caused_by))
        return _Figures().format(template, causes=causes, **self.facts)


class _Figures(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        if format_spec or isinstance(value, str):
            return super().format_field(value, format_spec)
        return text.number(value) if isinstance(value, float) else f"{value:,}".replace("-", "−")
