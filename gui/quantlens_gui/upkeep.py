"""What goes on by itself: recent files, recovery, and watching the model on disk."""

from functools import partial

from PySide6.QtCore import QFileSystemWatcher, QObject
from PySide6.QtWidgets import QMenu

from quantlens.errors import InputError, QuantlensError
from quantlens.recipe import Recipe
from quantlens_gui.files import Files
from quantlens_gui.kit import markup
from quantlens_gui.panels.notices import DISK, RECOVERY, Notices
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.store import Leftover, Store

_BACKUP = "backup"  # A topic of notices.


class Upkeep(QObject):
    def __init__(
        self, document: Document, store: Store, files: Files, notices: Notices, recent: QMenu
    ) -> None:
        super().__init__(document)
        self._document, self._store, self._files, self._notices = document, store, files, notices
        self._recent = recent
        self._kept: tuple[Sources, Recipe, bool] | None = None
        self._recovering: Leftover | None = None
        self._watcher = QFileSystemWatcher(self)
        self._watcher.fileChanged.connect(self._check_model)
        document.opened.connect(self._watch)
        document.failed.connect(self._check_model)  # A network drive tells no watcher.
        document.edited.connect(self._keep)
        recent.aboutToShow.connect(self._list_recent)
        self._offer_recovery()

    def _keep(self) -> None:
        sources, recipe = self._document.sources, self._document.recipe
        state = sources, recipe, self._document.unsaved
        if state == self._kept:
            return
        if self._kept is None or sources != self._kept[0]:
            self._store.remember(sources)
        self._kept = state
        try:
            if self._document.unsaved:
                self._store.keep_unsaved(sources, recipe)
            else:
                self._store.drop_unsaved()
        except QuantlensError as error:
            if _BACKUP not in self._notices.banners:
                message = f"This tuning would not survive a crash until it is saved. {error}"
                self._notices.post(_BACKUP, "amber", message, {"Save": self._files.save_recipe})
            return
        self._notices.clear(_BACKUP)
        leftover = self._recovering
        if leftover and (leftover.sources.model, leftover.recipe) == (sources.model, recipe):
            self._discard(leftover)  # Only now: its model might not have opened.

    def _list_recent(self) -> None:
        self._recent.clear()
        for sources in self._store.recent:
            action = self._recent.addAction(markup.caption(str(sources.model)))
            action.triggered.connect(lambda _=False, sources=sources: self._files.open(sources))
        if self._recent.isEmpty():
            self._recent.addAction("No recent models").setEnabled(False)

    def _offer_recovery(self) -> None:
        if leftover := self._store.leftover():
            self._notices.post(
                RECOVERY,
                "amber",
                f"Quantlens ended with unsaved tuning of {leftover.sources.model.name}.",
                {
                    "Recover": partial(self._recover, leftover),
                    "Discard": partial(self._discard, leftover),
                },
            )

    def _recover(self, leftover: Leftover) -> None:
        self._recovering = leftover
        self._files.recover(leftover)

    def _discard(self, leftover: Leftover) -> None:
        self._recovering = None
        leftover.discard()
        self._notices.clear(RECOVERY)
        self._offer_recovery()

    def _watch(self) -> None:
        if watched := self._watcher.files():
            self._watcher.removePaths(watched)
        self._watcher.addPath(str(self._document.sources.model))
        self._check_model()  # It may have changed again while it was being read.

    def _check_model(self) -> None:
        if not self._document.is_open:
            return
        source = self._document.view.snapshot.source.source
        assert source is not None
        try:
            source.open().close()
        except InputError:
            message = f"{source.path.name} has changed on disk."
            self._notices.post(
                DISK, "amber", message, {"Reload, keeping the recipe": self._document.reload}
            )
