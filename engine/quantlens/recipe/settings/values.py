"""A value for every setting."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from quantlens._util.errors import InputError
from quantlens._util.text import listing, suggestion
from quantlens.recipe.kinds import (
    shown,
)
from quantlens.recipe.settings.accuracy import AccuracySettings
from quantlens.recipe.settings.data import DataSettings
from quantlens.recipe.settings.declare import (
    INTEGER_MODES,
    Setting,
)
from quantlens.recipe.settings.passes import PassSettings
from quantlens.recipe.settings.runtime import RuntimeSettings
from quantlens.recipe.settings.task import TaskSettings
from quantlens.recipe.settings.types import TypeSettings
from quantlens.targets import TARGETS

_EDGES = ("input_type", "output_type")


@dataclass(frozen=True)
class Settings(
    DataSettings, TaskSettings, AccuracySettings, TypeSettings, PassSettings, RuntimeSettings
):
    """The groups are listed last first, which puts their settings in the order that users see."""

    def get(self, key: str) -> Any:
        return getattr(self, SETTINGS[key].attribute)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values, each parsed by its declaration."""
        parsed = {}
        for key, value in _flattened(values):
            setting = find_setting(key)
            parsed[setting.attribute] = setting.parse(value)
        changed = replace(self, **parsed)
        # An edge that has the usual type follows the target and the mode, unless it is given too.
        usual = [key for key in _EDGES if key not in parsed and self.get(key) == self._usual_edge]
        return replace(changed, **dict.fromkeys(usual, changed._usual_edge))  # type: ignore[arg-type]

    @property
    def _usual_edge(self) -> str:
        is_integer = TARGETS[self.target].integer_edges
        return INTEGER_MODES.get(self.mode, "float32") if is_integer else "float32"

    def stated(self) -> list[Setting]:
        """What must be written down to get these settings back."""
        usual = Settings().changed({"mode": self.mode, "target": self.target})
        differing = self.differences(Settings()) + self.differences(usual)
        return [setting for setting in SETTINGS.values() if setting in differing]

    def differences(self, other: "Settings") -> list[Setting]:
        return [setting for key, setting in SETTINGS.items() if self.get(key) != other.get(key)]

    def of_group(self, group: str) -> tuple[Any, ...]:
        return tuple(self.get(key) for key, setting in SETTINGS.items() if setting.group == group)


_DECLARED = [replace(f.metadata["setting"], attribute=f.name) for f in fields(Settings)]
SETTINGS: Mapping[str, Setting] = {setting.key: setting for setting in _DECLARED}


def find_setting(key: str) -> Setting:
    for setting in SETTINGS.values():
        if key in (setting.key, setting.attribute):
            return setting
    hint = suggestion(key, SETTINGS) or " `quantlens quantize --help` lists them."
    raise InputError(f"There is no setting {shown(key)}.{hint}")


def assignments(values: Mapping[str, Any]) -> str:
    """As `--set` takes them, for a message."""
    return listing(
        f"{key}={SETTINGS[key].kind.text(SETTINGS[key].parse(value))}"
        for key, value in values.items()
    )


def _flattened(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if key in ("data", "task") and isinstance(value, Mapping):
            # TOML cannot give `task` both a value and a table, so in the table it is `name`.
            yield from (
                (f"{key}.{name}".replace("task.name", "task"), each) for name, each in value.items()
            )
        else:
            yield key, value
