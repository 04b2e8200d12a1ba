"""Stores the open files and the unsaved tuning at every edit, and offers them after a crash."""

from functools import partial

from PySide6.QtCore import QObject

from quantlens._util.errors import QuantlensError
from quantlens.recipe import Recipe
from quantlens_gui.files import Files
from quantlens_gui.panels.notices import RECOVERY, Notices
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Backup, Store

_BACKUP = "backup"  # A topic of notices.


class Autosave(QObject):
    def __init__(self, document: Document, store: Store, files: Files, notices: Notices) -> None:
        super().__init__(document)
        self._document, self._store, self._files, self._notices = document, store, files, notices
        self._kept: tuple[Sources, Recipe, bool] | None = None
        self._recovering: Backup | None = None
        document.edited.connect(self._store_state)
        self._offer_recovery()

    def _store_state(self) -> None:
        sources, recipe = self._document.sources, self._document.recipe
        state = sources, recipe, self._document.unsaved
        if state == self._kept:
            return
        if self._kept is None or (sources, recipe.reading()) != (
            self._kept[0],
            self._kept[1].reading(),
        ):
            self._store.remember(sources, recipe)
        self._kept = state
        try:
            if self._document.unsaved:
                self._store.write_backup(sources, recipe)
            else:
                self._store.delete_backup()
        except QuantlensError as error:
            if _BACKUP not in self._notices.banners:
                message = f"This tuning would not survive a crash until it is saved. {error}"
                self._notices.post(_BACKUP, "amber", message, {"Save": self._files.save_recipe})
            return
        self._notices.clear(_BACKUP)
        backup = self._recovering
        if backup and (backup.sources.model, backup.recipe) == (sources.model, recipe):
            self._discard(backup)  # Only now: its model might not have opened.

    def _offer_recovery(self) -> None:
        if backup := self._store.backup():
            message = f"Quantlens ended with unsaved tuning of {backup.sources.model.name}."
            recover, discard = partial(self._recover, backup), partial(self._discard, backup)
            self._notices.post(RECOVERY, "amber", message, {"Recover": recover, "Discard": discard})

    def _recover(self, backup: Backup) -> None:
        self._recovering = backup
        self._files.recover(backup)

    def _discard(self, backup: Backup) -> None:
        self._recovering = None
        backup.discard()
        self._notices.clear(RECOVERY)
        self._offer_recovery()
