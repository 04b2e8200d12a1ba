"""The menus: every command, with its keys. The window says what each one does."""

from collections.abc import Callable, Iterable

from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QMenuBar

from quantlens.recipe.settings import MODES
from quantlens_gui.inspector.precision import WEIGHT_BITS
from quantlens_gui.widgets import markup, theme

TABS = ("Operators", "Graph", "Repair", "Findings", "Recipes", "Outputs", "Cost")


class Commands:
    def __init__(self, bar: QMenuBar) -> None:
        self.needing_model: list[QAction] = []

        file = bar.addMenu("&File")
        self.open_model = self._add(file, "&Open model…", "Ctrl+O", always=True)
        self.recent = file.addMenu("Open rece&nt")
        self.bundle_models = file.addMenu("Open another model of the &bundle")
        self.open_example = self._add(file, "Open the e&xample", always=True)
        self.open_detector = self._add(file, "Open the example detector &to repair", always=True)
        self.reload = self._add(file, "Re&load model", "Ctrl+R", "F5")
        file.addSeparator()
        self.open_data = self._add(file, "Choose or preview &data…", "Ctrl+D")
        self.open_folder = self._add(file, "Choose a data &folder…", "Ctrl+Shift+D")
        self.remove_data = self._add(file, "Re&move data")
        file.addSeparator()
        self.open_recipe = self._add(file, "Open &recipe…", "Ctrl+Shift+O")
        self.save_recipe = self._add(file, "&Save recipe", "Ctrl+S")
        self.save_recipe_as = self._add(file, "Save recipe &as…", "Ctrl+Shift+S")
        self.import_ranges = self._add(file, "&Import ranges…")
        self.export_ranges = self._add(file, "Export ran&ges…")
        file.addSeparator()
        self.export = self._add(file, "&Export…", "Ctrl+E")
        self.save_report = self._add(file, "Save re&port…")
        self.copy_command = self._add(file, "Copy as &command", "Ctrl+Shift+C")
        file.addSeparator()
        self.quit = self._add(file, "&Quit", "Ctrl+Q", always=True)

        edit = bar.addMenu("&Edit")
        self.undo = self._add(edit, "&Undo", "Ctrl+Z")
        self.redo = self._add(edit, "&Redo", "Ctrl+Shift+Z", "Ctrl+Y")
        edit.addSeparator()
        self.copy = self._add(edit, "&Copy", "Ctrl+C")
        self.filter = self._add(edit, "&Filter", "Ctrl+F")
        edit.addSeparator()
        self.select_block = self._add(edit, "Select its &block", "Ctrl+B")
        self.select_after = self._add(edit, "&Select everything after it", "Ctrl+Shift+A")
        self.precision = self._add(edit, "Se&t precision…", "Ctrl+M")
        self.mode_here = self._choices(edit, "Set &mode of the selection", MODES)
        self.bits_here = self._choices(edit, "Set &weight bits of the selection", WEIGHT_BITS)
        self.mode_after = self._choices(edit, "Set mode of everything &after it", MODES)
        self.add_rule = self._add(edit, "Add ru&le…")
        edit.addSeparator()
        self.repair = self._add(edit, "Repa&ir automatically", "Ctrl+Shift+R")
        self.keep_recipe = self._add(edit, "&Keep the recipe under a name…", "Ctrl+K")
        self.pin = self._add(edit, "&Pin this step", "Ctrl+P")
        edit.addSeparator()
        self.cancel = self._add(edit, "Ca&ncel the drag or job", "Esc", always=True)

        view = bar.addMenu("&View")
        self.tabs = [self._add(view, tab, f"Ctrl+{at}") for at, tab in enumerate(TABS, start=1)]
        view.addSeparator()
        self.widen = self._add(view, "&Widen the tab to the whole window", "Ctrl+Shift+W")
        self.widen.setCheckable(True)
        self.outputs_beneath = self._add(view, "Outputs beneath the ten&sors", "Ctrl+U")
        self.outputs_beneath.setCheckable(True)
        self.outputs_beneath.setChecked(True)
        self.previous_sample = self._add(view, "Previous sa&mple", "Ctrl+[")
        self.next_sample = self._add(view, "Next s&ample", "Ctrl+]")
        view.addSeparator()
        self.next_skipped = self._add(view, "&Next skipped tensor", "F8")
        self.previous_skipped = self._add(view, "&Previous skipped tensor", "Shift+F8")
        self.back = self._add(view, "&Back", "Alt+Left")
        self.next_panel = self._add(view, "Next pane&l", "F6")
        view.addSeparator()
        self.sort = self._add(view, "Sort the table by the next col&umn", "Ctrl+T")
        self.log_counts = self._add(view, "Log or linear &counts", "Ctrl+L")
        self.zoom_in = self._add(view, "Zoom &in", "Ctrl++", "Ctrl+=")
        self.zoom_out = self._add(view, "Zoom &out", "Ctrl+-")
        self.zoom_fit = self._add(view, "Zoom to &fit", "Ctrl+0")
        view.addSeparator()
        themes, self.themes = view.addMenu("&Theme"), QActionGroup(view)
        for choice in theme.CHOICES:
            action = self.themes.addAction(themes.addAction(choice.capitalize()))
            action.setCheckable(True)
            action.setData(choice)

        help = bar.addMenu("&Help")
        self.guide = self._add(help, "&How it works", "F1", always=True)
        self.about = self._add(help, "&About Quantlens", always=True)

        for action, icon in (self.undo, "undo"), (self.redo, "redo"), (self.widen, "arrow-expand"):
            theme.set_icon(action, icon, "text")
            action.setIconVisibleInMenu(False)
            action.setToolTip(f"{action.iconText()} ({action.shortcut().toString()})")

    def _add(self, menu: QMenu, title: str, *keys: str, always: bool = False) -> QAction:
        action = menu.addAction(title)
        action.setShortcuts([QKeySequence(key) for key in keys])
        if not always:
            self.needing_model.append(action)
        return action

    def _choices(self, menu: QMenu, title: str, values: Iterable[object]) -> QMenu:
        choices = menu.addMenu(title)
        for value in values:
            choices.addAction(markup.caption(str(value))).setData(value)
        choices.addSeparator()
        choices.addAction("As the model")
        self.needing_model.append(choices.menuAction())
        return choices


def connect(handlers: Iterable[tuple[QAction, Callable[[], object]]]) -> None:
    for action, handler in handlers:
        action.triggered.connect(lambda _=False, handler=handler: handler())
