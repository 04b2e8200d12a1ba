"""The panels of an open model, and the commands that move between them."""

from functools import partial

from PySide6.QtCore import QPoint, QSettings, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QApplication, QMenu, QWidget

from quantlens_gui.commands import Commands, connect
from quantlens_gui.files import Files
from quantlens_gui.graph.canvas import Canvas
from quantlens_gui.inspector.panel import Inspector
from quantlens_gui.panels.changes import ChangesPanel
from quantlens_gui.panels.explorer import Explorer
from quantlens_gui.panels.rules import RulesPanel
from quantlens_gui.panels.settings import SettingsPanel
from quantlens_gui.selecting import Selecting
from quantlens_gui.state.document import Document
from quantlens_gui.widgets.basic import column, copy_text, frame, splitter
from quantlens_gui.widgets.focus import focus_panel
from quantlens_gui.widgets.table import Table

_SETTINGS_WIDTH, _MIN_INSPECTOR_WIDTH = 256, 500
_EXPLORER_SHARE, _CHANGES_SHARE, _OUTPUTS_SHARE = 0.43, 0.26, 0.42
_OUTPUTS_BENEATH = "outputs_beneath"
_ZOOM_STEP = 1.25


class Workbench(QWidget):
    def __init__(self, document: Document, commands: Commands, files: Files) -> None:
        super().__init__()
        self._document = document
        self._arranged: set[str] = set()  # The splitters that have their sizes.
        self._outputs_beneath, self._widen = commands.outputs_beneath, commands.widen
        self.explorer, self.inspector = Explorer(document, commands.widen), Inspector(document)
        self.settings, self.rules = SettingsPanel(document), RulesPanel(document)
        self.changes = ChangesPanel(document, files)
        controls = column(self.settings, self.rules, gap=0, grow=self.settings)
        self._controls = frame(controls)
        self._controls.setMinimumWidth(220)
        self.inspector.setMinimumWidth(_MIN_INSPECTOR_WIDTH)
        upper = splitter(Qt.Orientation.Horizontal, self.inspector, self._controls, 1, 0)
        right = splitter(Qt.Orientation.Vertical, upper, self.changes, 3, 1)
        whole = splitter(Qt.Orientation.Horizontal, self.explorer, right, 1, 1)
        self._splitters = {
            "whole": whole,
            "right": right,
            "upper": upper,
            "left": self.explorer.splitter,
        }
        self.setLayout(column(whole))

        connect(
            [
                (commands.copy, self._copy),
                (commands.filter, self.explorer.start_filter),
                (commands.add_rule, partial(self.rules.edit, None)),
                (commands.precision, self._offer_precision),
                (commands.repair, self.explorer.start_repair),
                (commands.keep_recipe, self.explorer.name_recipe),
                (commands.cancel, self._cancel),
                (commands.next_skipped, partial(self._step_skipped, 1)),
                (commands.previous_skipped, partial(self._step_skipped, -1)),
                (commands.previous_sample, partial(self.explorer.outputs.step, -1)),
                (commands.next_sample, partial(self.explorer.outputs.step, 1)),
                (commands.sort, self._sort),
                (commands.back, document.selection.go_back),
                (commands.next_panel, self._next_panel),
                (commands.log_counts, self.inspector.tensor.log.click),
                (commands.zoom_in, partial(self._zoom, _ZOOM_STEP)),
                (commands.zoom_out, partial(self._zoom, 1 / _ZOOM_STEP)),
                (commands.zoom_fit, partial(self._zoom, None)),
                *(
                    (action, partial(self.explorer.show_page, page))
                    for action, page in zip(commands.tabs, self.explorer.pages, strict=True)
                ),
            ]
        )
        commands.widen.toggled.connect(right.setHidden)
        commands.outputs_beneath.toggled.connect(self.explorer.show_outputs_beneath)
        self.changes.recipes_wanted.connect(partial(self.explorer.show_page, self.explorer.recipes))
        document.selection.setting_wanted.connect(self.settings.reveal)
        document.selection.rule_wanted.connect(self.rules.edit)
        # One menu serves every click, since deleting a menu would delete its submenus too.
        self.context_menu = QMenu(self)
        self.context_menu.addMenu(commands.mode_here)
        self.context_menu.addMenu(commands.bits_here)
        self.context_menu.addMenu(commands.mode_after)
        self.context_menu.addActions([commands.select_block, commands.select_after])
        self.context_menu.addActions([commands.add_rule, commands.copy])
        selecting = Selecting(document, commands)
        tables = [
            each for each in self.findChildren(Table) if each is not self.explorer.recipes.table
        ]
        views: list[Table | Canvas] = [*tables, self.explorer.graph.canvas]
        for view in views:
            view.several_chosen.connect(selecting.select_owners)
            view.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
            view.customContextMenuRequested.connect(partial(self._offer_menu, view))

    def save_layout(self, settings: QSettings) -> None:
        self._widen.setChecked(False)  # A hidden panel would be stored with no width.
        for name, each in self._splitters.items():
            settings.setValue(f"splitters/{name}", each.saveState())
        settings.setValue(_OUTPUTS_BENEATH, self._outputs_beneath.isChecked())

    def restore_layout(self, settings: QSettings) -> None:
        self._outputs_beneath.setChecked(bool(settings.value(_OUTPUTS_BENEATH, True, bool)))
        for name, each in self._splitters.items():
            if (state := settings.value(f"splitters/{name}")) and each.restoreState(state):
                self._arranged.add(name)

    def showEvent(self, event: QShowEvent) -> None:
        width, height = self.window().width(), self.height()
        left = min(round(width * _EXPLORER_SHARE), width - _SETTINGS_WIDTH - _MIN_INSPECTOR_WIDTH)
        changes, outputs = round(height * _CHANGES_SHARE), round(height * _OUTPUTS_SHARE)
        sizes = {
            "whole": [left, width - left],
            "right": [height - changes, changes],
            "upper": [width - left - _SETTINGS_WIDTH, _SETTINGS_WIDTH],
            "left": [height - outputs, outputs],
        }
        for name in [name for name in sizes if name not in self._arranged]:
            self._splitters[name].setSizes(sizes[name])
            self._arranged.add(name)

    def _offer_menu(self, view: QWidget, at: QPoint) -> None:
        origin = view.viewport() if isinstance(view, Table) else view
        self.context_menu.popup(origin.mapToGlobal(at))

    def _offer_precision(self) -> None:
        """Go to the inspector's picker. For a tensor, that is the one of its operator."""
        document, inspector = self._document, self.inspector
        owner = document.view.outline.owner(document.selection.key or "")
        if owner and not document.selected_operators:
            document.selection.select(owner)
        for page in inspector.group, inspector.operator:
            if page.isVisible():
                page.precision.mode.setFocus(Qt.FocusReason.ShortcutFocusReason)
                page.precision.mode.showPopup()

    def _copy(self) -> None:
        if isinstance(table := QApplication.focusWidget(), Table):
            table.copy()
        elif key := self._document.selection.key:
            copy_text(self._document.view.full_name(key))

    def _sort(self) -> None:
        if isinstance(table := QApplication.focusWidget(), Table):
            table.sort_by_next()

    def _cancel(self) -> None:
        if not self.inspector.tensor.range.cancel_drag() and self._document.can_cancel:
            self._document.cancel()

    def _step_skipped(self, step: int) -> None:
        view, selection = self._document.view, self._document.selection
        positions, count = view.outline.positions, len(view.outline.entries)
        start = positions[selection.key] + step if selection.key in positions else min(step, 0)
        if view.skipped:
            selection.select(
                min(view.skipped, key=lambda id: (positions[id] - start) * step % count)
            )

    def _next_panel(self) -> None:
        explorer = self.explorer
        page = explorer.pages[explorer.tabs.currentIndex()]
        every = page, explorer.outputs, self.inspector, self._controls, self.changes
        panels = [each for each in dict.fromkeys(every) if each.isVisible()]
        current = QApplication.focusWidget()
        at = next(
            (at for at, each in enumerate(panels) if current and each.isAncestorOf(current)), -1
        )
        focus_panel(panels[(at + 1) % len(panels)])

    def _zoom(self, factor: float | None) -> None:
        """The graph while it has the focus, and otherwise the histogram."""
        canvas = self.explorer.graph.canvas
        view = canvas if canvas.hasFocus() else self.inspector.tensor.histogram
        if factor:
            view.zoom_by(factor)
        else:
            view.fit()
