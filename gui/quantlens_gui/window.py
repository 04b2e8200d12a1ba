"""The main window: where the panels go, and what each command does."""

from functools import partial
from importlib.metadata import metadata, version
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QApplication, QMainWindow, QMessageBox, QStackedWidget

from quantlens._util.errors import InputError
from quantlens_gui.autosave import Autosave
from quantlens_gui.bundle_models import BundleModels
from quantlens_gui.commands import Commands, connect
from quantlens_gui.exporter import Exporter
from quantlens_gui.files import Files
from quantlens_gui.panels.header import Header
from quantlens_gui.panels.notices import ERROR, Notices
from quantlens_gui.panels.status import StatusBar
from quantlens_gui.panels.welcome import Welcome
from quantlens_gui.range_exchange import RangeExchange
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import DataPaths
from quantlens_gui.state.store import Store
from quantlens_gui.widgets import markup, theme
from quantlens_gui.widgets.basic import column, frame, line
from quantlens_gui.widgets.focus import focus_panel
from quantlens_gui.workbench import Workbench

_GUIDE = """
<p><b>Does it still work?</b> Choose data with Ctrl+D. The header then gives the verdict, and
Outputs shows the float and the quantized model side by side, worst sample first.</p>
<p><b>Repair it.</b> The Repair tab ranks what hurts the task, and can search for a remedy. You can
also drag a handle of a histogram, or flip a setting. Changes shows what followed, the result is
judged again, and Ctrl+Z undoes it.</p>
<p><b>Why was a tensor skipped?</b> Click the skipped count in the header, or press F8. The card
under the histogram gives the chain of causes, and a button for each fix.</p>
<p><b>Export.</b> Ctrl+E writes the model, after it has run on LiteRT beside the source.</p>
"""


class Window(QMainWindow):
    SIZE = QSize(1440, 900)

    def __init__(self, store: Store) -> None:
        theme.apply(str(store.settings.value("theme", "system")))
        super().__init__()
        self.store = store
        self.document = document = Document(self, store.folder)
        self.commands = commands = Commands(self.menuBar())
        self.files = Files(self, document, store)
        self.header = Header(document, commands)
        self.notices = Notices(document, commands)
        self.exporter = Exporter(self, document, self.files, self.notices)
        self.ranges = RangeExchange(self, document, self.files, self.notices)
        self.bundle = BundleModels(commands.bundle_models, document, self.files, self.notices)
        self.welcome = Welcome(commands)
        self.workbench = Workbench(document, commands, self.files)
        self.status = StatusBar(document, commands)
        Autosave(document, store, self.files, self.notices)

        self._pages = QStackedWidget()
        self._pages.addWidget(self.welcome)
        self._pages.addWidget(self.workbench)
        layout = column(self.header, line(), self.notices, self._pages, gap=0, grow=self._pages)
        self.setCentralWidget(frame(layout, "panel"))
        self.setStatusBar(self.status)
        self.setAcceptDrops(True)
        self.setWindowIcon(theme.icon("chart-histogram", "accent"))
        self.welcome.show_recent(store.recent)
        self._restore_layout()
        self._connect()
        self._show_state()

    def set_theme(self, choice: str) -> None:
        self.store.settings.setValue("theme", choice)
        self._apply_theme()

    def fill_small_screen(self) -> None:
        """At the screen's own size, the title bar would push the status bar off its edge."""
        if self.size() != self.SIZE and not self.store.settings.contains("geometry"):
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        urls = event.mimeData().urls()
        event.acceptProposedAction()
        self.files.open_dropped([Path(url.toLocalFile()) for url in urls if url.isLocalFile()])

    def closeEvent(self, event: QCloseEvent) -> None:
        if not (self.exporter.may_close() and self.files.may_discard()):
            event.ignore()
            return
        self.store.settings.setValue("geometry", self.saveGeometry())
        if self.document.is_open:
            self.workbench.save_layout(self.store.settings)
        self.document.shut_down()
        self.store.delete_backup()
        self.store.close()

    def _restore_layout(self) -> None:
        self.resize(self.SIZE.boundedTo(self.screen().availableSize()))
        if geometry := self.store.settings.value("geometry"):
            self.restoreGeometry(geometry)
        self.workbench.restore_layout(self.store.settings)
        for action in self.commands.themes.actions():
            action.setChecked(action.data() == self.store.settings.value("theme", "system"))

    def _connect(self) -> None:
        commands, files, document = self.commands, self.files, self.document
        about = f"<b>Quantlens {version('quantlens')}</b><p>{metadata('quantlens')['Summary']}.</p>"
        connect(
            [
                (commands.open_model, files.choose_model),
                (commands.open_example, files.open_example),
                (commands.open_detector, files.open_detector),
                (commands.reload, document.reload),
                (commands.open_data, files.choose_data),
                (commands.open_folder, files.choose_folder),
                (commands.remove_data, partial(document.set_data, DataPaths())),
                (commands.open_recipe, files.choose_recipe),
                (commands.save_recipe, files.save_recipe),
                (commands.save_recipe_as, partial(files.save_recipe, ask=True)),
                (commands.import_ranges, self.ranges.ask_to_import),
                (commands.export_ranges, self.ranges.ask_to_export),
                (commands.export, self.exporter.ask),
                (commands.save_report, self.exporter.save_report),
                (commands.copy_command, self.exporter.copy_command),
                (commands.quit, self.close),
                (commands.undo, document.undo),
                (commands.redo, document.redo),
                (commands.pin, document.pin),
                (commands.guide, partial(QMessageBox.about, self, "How it works", _GUIDE)),
                (commands.about, partial(QMessageBox.about, self, "About Quantlens", about)),
            ]
        )
        explorer = self.workbench.explorer
        self.header.skipped_wanted.connect(explorer.show_skipped)
        self.header.verdict.outputs_wanted.connect(lambda: explorer.show_page(explorer.outputs))
        self.header.verdict.repair_wanted.connect(lambda: explorer.show_page(explorer.repair))
        self.workbench.settings.mode_wanted.connect(self.header.mode.setFocus)
        self.welcome.chosen.connect(files.open)
        commands.recent.aboutToShow.connect(self._list_recent)
        commands.recent.triggered.connect(self._open_recent)
        commands.themes.triggered.connect(self._on_theme)
        QApplication.styleHints().colorSchemeChanged.connect(self._apply_theme)
        document.edited.connect(self._show_state)
        document.data_refused.connect(self._offer_data_dialog)

    def _offer_data_dialog(self, paths: DataPaths, error: Exception) -> None:
        if isinstance(error, InputError):
            action = {"Set how it is read…": partial(self.files.choose_data, paths)}
            self.notices.post(ERROR, "error", str(error), action)

    def _list_recent(self) -> None:
        menu = self.commands.recent
        menu.clear()
        for sources in self.store.recent:
            menu.addAction(markup.caption(str(sources.model))).setData(sources)
        if menu.isEmpty():
            menu.addAction("No recent models").setEnabled(False)

    def _open_recent(self, action: QAction) -> None:
        self.files.open(action.data())

    def _on_theme(self, action: QAction) -> None:
        self.set_theme(action.data())

    def _apply_theme(self) -> None:
        theme.apply(str(self.store.settings.value("theme", "system")))
        if self.document.is_open:
            self.document.changed.emit()
            self.document.evaluation.changed.emit()

    def _show_state(self) -> None:
        document, commands = self.document, self.commands
        self.header.setVisible(document.is_open)
        for action in commands.needing_model:
            if action not in (commands.undo, commands.redo, commands.remove_data):
                action.setEnabled(document.is_open)
        commands.undo.setEnabled(document.is_open and document.history.can_undo)
        commands.redo.setEnabled(document.is_open and document.history.can_redo)
        commands.remove_data.setEnabled(document.is_open and any(document.sources.data_paths))
        name = f"{document.sources.model.name}[*] – " if document.is_open else "[*]"
        self.setWindowTitle(f"{name}Quantlens")
        self.setWindowModified(document.unsaved)
        if document.is_open and self._pages.currentWidget() is self.welcome:
            self._pages.setCurrentWidget(self.workbench)
            focus_panel(self.workbench.explorer.operators)
