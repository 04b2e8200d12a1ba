"""What is stored between runs: preferences, recent files, and unsaved tuning after a crash."""

import json
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from PySide6.QtCore import QByteArray, QSettings

from quantlens._util.errors import InputError, JobError
from quantlens._util.files import Writer
from quantlens._util.temporary import locked
from quantlens.formats.bundles import split_path
from quantlens.recipe import Recipe, recipe_from_toml, recipe_to_toml
from quantlens_gui.state.sources import Sources

FORMAT = 1

_MAX_RECENT = 8
_LAYOUT_KEYS = ("geometry", "splitters/")  # These hold Qt's own bytes.
UNREADABLE = (OSError, ValueError, TypeError, KeyError, AttributeError, RecursionError)


class Backup(NamedTuple):
    """Unsaved tuning from a window that crashed or was killed."""

    path: Path
    sources: Sources
    recipe: Recipe

    def discard(self) -> None:
        _delete(self.path)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.settings = _open_settings(folder / f"window-{FORMAT}.ini")
        self._unsaved = folder / "unsaved" / f"{secrets.token_hex(6)}.json"
        # Not a QLockFile, which counts as held for ever once a power cut has emptied it.
        self._lock: BinaryIO | None = None

    @property
    def recent(self) -> list[Sources]:
        """The models that can be opened now. The others stay stored, since a drive may return."""
        return [_sources(entry) for entry in self._recent_entries() if _has_model(Path(entry[0]))]

    def recall(self, model: Path) -> tuple[Sources, Recipe]:
        """What a model last had open with it, and the settings that read its data and outputs."""
        entry = next((e for e in self._recent_entries() if e[0] == str(model.absolute())), None)
        if entry is None:
            return Sources(model), Recipe()
        with suppress(InputError, *UNREADABLE):
            return _sources(entry), recipe_from_toml(_named(entry)["reading"])
        return _sources(entry), Recipe()

    def remember(self, sources: Sources, recipe: Recipe | None = None) -> None:
        entries, newest = self._recent_entries(), _paths(sources)
        earlier = next((entry for entry in entries if entry[0] == newest[0]), None)
        if earlier and newest == _paths(_sources(earlier)):
            newest = earlier  # It also names the files that are absent for now.
        if recipe and (recipe.reading() != Recipe() or "reading" in _named(newest)):
            named = _named(newest) | {"reading": recipe_to_toml(recipe.reading())}
            newest = [*_listed(newest), named]
        others = [entry for entry in entries if entry[0] != newest[0]]
        self.settings.setValue("recent", json.dumps([newest, *others][:_MAX_RECENT]))
        self.settings.sync()

    def _recent_entries(self) -> list[list[Any]]:
        """Each entry is decoded by itself, so that damage to one loses no other."""
        self.settings.sync()  # Another window may have added to them.
        stored, entries = str(self.settings.value("recent")), []
        for start in re.finditer(r'\[\s*"', stored):
            with suppress(*UNREADABLE):
                entry, _ = json.JSONDecoder().raw_decode(stored, start.start())
                _exists(_sources(entry).model)  # Raises unless it is a list of paths.
                entries.append(entry)
        return entries

    def write_backup(self, sources: Sources, recipe: Recipe) -> None:
        try:
            self._unsaved.parent.mkdir(parents=True, exist_ok=True)
            self._lock = self._lock or locked(_lock_path(self._unsaved))
        except OSError as error:
            raise JobError(f"Cannot write in {self._unsaved.parent}: {error.strerror}.") from error
        content = {"format": FORMAT, "sources": _paths(sources), "recipe": recipe_to_toml(recipe)}
        Writer(()).write_text(self._unsaved, json.dumps(content))

    def delete_backup(self) -> None:
        self._unlock()
        _delete(self._unsaved)

    def backup(self) -> Backup | None:
        """One whose model is absent comes last, so that it hides none that can be recovered."""
        found = filter(None, map(_read_backup, self._unsaved.parent.glob("*.json")))
        return max(found, key=lambda each: _has_model(each.sources.model), default=None)

    def close(self) -> None:
        self.settings.sync()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None


def _read_backup(path: Path) -> Backup | None:
    """None if a running window holds the file, or if it is damaged or of a later format."""
    with suppress(*UNREADABLE):
        locked(_lock_path(path)).close()
        content = json.loads(path.read_bytes())
        if content["format"] == FORMAT:
            return Backup(path, _sources(content["sources"]), recipe_from_toml(content["recipe"]))
    return None


def _open_settings(path: Path) -> QSettings:
    """Removes each value that damage has turned into another type, and keeps the others."""
    settings = QSettings(str(path), QSettings.Format.IniFormat)
    for key in settings.allKeys():
        expected = QByteArray if key.startswith(_LAYOUT_KEYS) else object
        try:
            if not isinstance(settings.value(key), expected):
                settings.remove(key)
        except RuntimeError:  # PySide raises it for an object that it cannot decode.
            settings.remove(key)
    return settings


def _lock_path(unsaved: Path) -> Path:
    return unsaved.with_suffix(".lock")


def _delete(unsaved: Path) -> None:
    for path in unsaved, _lock_path(unsaved):
        with suppress(OSError):
            path.unlink()


def _exists(path: Path | str) -> bool:
    return os.access(path, os.F_OK)  # Path.exists raises inside a folder that may not be entered.


def _has_model(path: Path) -> bool:
    return _exists(split_path(path)[0])


def _paths(sources: Sources) -> list[Any]:
    """The model, data, recipe and statistics files; then a table, if there is more to store."""
    paths = sources.model, sources.data, sources.recipe, *sources.stats
    more = {"test_data": sources.test_data, "labels": sources.labels}
    named = {role: str(path.absolute()) for role, path in more.items() if path}
    listed = [str(path.absolute()) if path else None for path in paths]
    return [*listed, named] if named else listed


def _listed(entry: Any) -> list[Any]:
    return [each for each in entry if not isinstance(each, dict)]


def _named(entry: Any) -> dict[str, Any]:
    return next((each for each in entry if isinstance(each, dict)), {})


def _sources(entry: Any) -> Sources:
    """Leaves out all but the model, where they are absent now."""
    model, *others = _listed(entry)
    named = _named(entry)
    test_data, labels, data, recipe, *stats = (
        Path(path) if path and _exists(path) else None
        for path in (named.get("test_data"), named.get("labels"), *others)
    )
    if not (test_data if "test_data" in named else data):
        labels = None  # They are of samples that are absent.
    return Sources(Path(model), data, recipe, tuple(filter(None, stats)), test_data, labels)
