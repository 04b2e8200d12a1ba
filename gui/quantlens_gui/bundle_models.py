"""Moving between the models of a bundle: a menu, and a banner when it opens."""

from pathlib import Path

from PySide6.QtWidgets import QMenu

from quantlens._util import text
from quantlens_gui.files import Files
from quantlens_gui.panels.notices import Notices
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import Sources
from quantlens_gui.widgets import markup

BUNDLE = "bundle"


class BundleModels:
    def __init__(self, menu: QMenu, document: Document, files: Files, notices: Notices) -> None:
        self._menu, self._document, self._files, self._notices = menu, document, files, notices
        menu.setEnabled(False)
        menu.triggered.connect(lambda action: self._open(action.data()))
        document.opened.connect(self._show)

    def _show(self) -> None:
        bundle, source = self._document.workspace.bundle, self._document.view.snapshot.source.source
        models = bundle.models if bundle else []
        self._menu.clear()
        self._menu.setEnabled(len(models) > 1)
        self._notices.clear(BUNDLE)
        if not bundle or len(models) < 2:
            return
        for each in models:
            label = f"{each.name} ({text.byte_size(each.source.size)})"
            action = self._menu.addAction(markup.caption(label))
            action.setData(each.source.path)
            action.setCheckable(each.source == source)
            action.setChecked(True)
        shown = next(each.name for each in models if each.source == source)
        message = (
            f"{bundle.source.path.name} holds {len(models)} models, and this is {shown}. An export "
            "writes the whole bundle, with this model quantized or all of them."
        )
        self._notices.post(BUNDLE, "accent", message, {"Open another…": self._offer})

    def _offer(self) -> None:
        banner = self._notices.banners[BUNDLE]
        corner = banner.rect().bottomRight()
        corner.setX(corner.x() - self._menu.sizeHint().width())
        self._menu.popup(banner.mapToGlobal(corner))

    def _open(self, model: Path) -> None:
        if model != self._document.sources.model:
            self._files.open(Sources(model))
        for action in self._menu.actions():  # A click unchecks the model that is open.
            action.setChecked(True)
