"""What outlives the window: preferences, recent files, and unsaved tuning after a crash."""

import json
import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from PySide6.QtCore import QByteArray, QSettings

from quantlens.errors import JobError
from quantlens.files import write_text
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens.temporary import locked
from quantlens_gui.state.sources import Sources

FORMAT = 1

_MOST_RECENT = 8
_LAYOUT_KEYS = ("geometry", "splitters/")  # These hold Qt's own bytes.
_UNREADABLE = (OSError, ValueError, TypeError, KeyError, AttributeError)


class Leftover(NamedTuple):
    """Tuning that a window left behind when it died."""

    path: Path
    sources: Sources
    recipe: Recipe

    def discard(self) -> None:
        _delete(self.path)


class Store:
    def __init__(self, folder: Path) -> None:
        self.settings = _sound_settings(folder / f"window-{FORMAT}.ini")
        self._unsaved = folder / "unsaved" / f"{secrets.token_hex(6)}.json"
        # Not a QLockFile, which counts as held for ever once a power cut has emptied it.
        self._lock: BinaryIO | None = None

    @property
    def recent(self) -> list[Sources]:
        with suppress(*_UNREADABLE):
            listed = map(_sources, json.loads(str(self.settings.value("recent"))))
            return [each for each in listed if _is_there(each.model)]
        return []

    def remember(self, sources: Sources) -> None:
        newest = _paths(sources)
        others = [each for each in map(_paths, self.recent) if each[0] != newest[0]]
        self.settings.setValue("recent", json.dumps([newest, *others][:_MOST_RECENT]))

    def keep_unsaved(self, sources: Sources, recipe: Recipe) -> None:
        try:
            self._unsaved.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or locked(_lock_path(self._unsaved))
        except OSError as error:
            raise JobError(f"Cannot write in {self._unsaved.parent}: {error.strerror}.") from error
        content = {"format": FORMAT, "sources": _paths(sources), "recipe": recipe_to_toml(recipe)}
        write_text(self._unsaved, json.dumps(content))

    def drop_unsaved(self) -> None:
        self._unlock()
        _delete(self._unsaved)

    def leftover(self) -> Leftover | None:
        """A file whose lock can be taken belongs to no running window. One that cannot be read
        stays where it is: a later version may have written it."""
        for path in self._unsaved.parent.glob("*.json"):
            with suppress(*_UNREADABLE):
                locked(_lock_path(path)).close()
                content = json.loads(path.read_bytes())
                if content["format"] == FORMAT:
                    recipe = recipe_from_toml(content["recipe"])
                    return Leftover(path, _sources(content["sources"]), recipe)
        return None

    def close(self) -> None:
        self.settings.sync()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None


def _sound_settings(path: Path) -> QSettings:
    """Without what damage has turned into another type, since the window could never open."""
    settings = QSettings(str(path), QSettings.Format.IniFormat)
    try:
        for key in settings.allKeys():
            if not isinstance(settings.value(key), QByteArray) and key.startswith(_LAYOUT_KEYS):
                settings.remove(key)
    except RuntimeError:  # PySide raises it for an object that it cannot decode.
        settings.clear()
    return settings


def _lock_path(unsaved: Path) -> Path:
    return unsaved.with_suffix(".lock")


def _delete(unsaved: Path) -> None:
    for path in unsaved, _lock_path(unsaved):
        with suppress(OSError):
            path.unlink()


def _is_there(path: Path | str) -> bool:
    return os.access(path, os.F_OK)  # Path.exists raises inside a folder that may not be entered.


def _paths(sources: Sources) -> list[str | None]:
    paths = sources.model, sources.data, sources.recipe, *sources.stats
    return [str(path.absolute()) if path else None for path in paths]


def _sources(paths: Any) -> Sources:
    """Without the files that have gone since, but for the model."""
    model, *others = paths
    data, recipe, *stats = (Path(path) if path and _is_there(path) else None for path in others)
    return Sources(Path(model), data, recipe, tuple(filter(None, stats)))
