"""What outlives the window: preferences, recent files, and unsaved tuning after a crash."""

import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import QLockFile, QSettings

from quantlens.errors import QuantlensError
from quantlens.files import write_text
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens_gui.state.sources import Sources

FORMAT = 1

_MOST_RECENT = 8
_UNREADABLE = (OSError, ValueError, TypeError, KeyError)


class Leftover(NamedTuple):
    """Tuning that a window left behind when it died."""

    path: Path
    sources: Sources
    recipe: Recipe


class Store:
    def __init__(self, folder: Path) -> None:
        self.settings = QSettings(str(folder / f"window-{FORMAT}.ini"), QSettings.Format.IniFormat)
        self._unsaved = folder / "unsaved" / f"{secrets.token_hex(6)}.json"
        self._lock = _lock_for(self._unsaved)

    @property
    def recent(self) -> list[Sources]:
        with suppress(*_UNREADABLE):
            listed = map(_sources, json.loads(str(self.settings.value("recent"))))
            return [each for each in listed if each.model.exists()]
        return []

    def remember(self, sources: Sources) -> None:
        newest = _paths(sources)
        others = [each for each in map(_paths, self.recent) if each[0] != newest[0]]
        self.settings.setValue("recent", json.dumps([newest, *others][:_MOST_RECENT]))

    def keep_unsaved(self, sources: Sources, recipe: Recipe) -> None:
        content = {"format": FORMAT, "sources": _paths(sources), "recipe": recipe_to_toml(recipe)}
        with suppress(OSError, QuantlensError):  # A read-only home must not stop the tuning.
            self._unsaved.parent.mkdir(parents=True, exist_ok=True)
            if self._lock.isLocked() or self._lock.tryLock(0):
                write_text(self._unsaved, json.dumps(content))

    def drop_unsaved(self) -> None:
        with suppress(OSError):
            self._unsaved.unlink()

    def leftover(self) -> Leftover | None:
        """A file whose lock can be taken belongs to no running window."""
        for path in self._unsaved.parent.glob("*.json"):
            if (lock := _lock_for(path)).tryLock(0):
                lock.unlock()
                with suppress(*_UNREADABLE):
                    content = json.loads(path.read_bytes())
                    if content["format"] == FORMAT:
                        recipe = recipe_from_toml(content["recipe"])
                        return Leftover(path, _sources(content["sources"]), recipe)
        return None

    def close(self) -> None:
        self.settings.sync()
        self._lock.unlock()


def _lock_for(path: Path) -> QLockFile:
    lock = QLockFile(str(path.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # Stale only once its process is gone, however old it is.
    return lock


def _paths(sources: Sources) -> list[str | None]:
    paths = sources.model, sources.data, sources.recipe
    return [str(path.absolute()) if path else None for path in paths]


def _sources(paths: Any) -> Sources:
    model, *others = paths
    return Sources(
        Path(model), *(Path(path) if path and Path(path).exists() else None for path in others)
    )
