"""The samples as the model will get them, and the settings that shape them."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractButton, QDialog, QWidget

from quantlens._util import text
from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.data import Dataset, RawData, bind, load_data
from quantlens.data.dataset import Diagnostic
from quantlens.data.preview import Preview, previews, whole_ranges
from quantlens.graph import Graph, Tensor
from quantlens.graph.ranges import Range
from quantlens.recipe import SETTINGS, Settings
from quantlens.recipe.settings import assignments
from quantlens_gui.panels.data_paths import DataPathsEditor
from quantlens_gui.panels.data_settings import DataSettings, idle_settings
from quantlens_gui.plots.sample_tiles import SampleTiles
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.state.sources import DataPaths
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.banner import note
from quantlens_gui.widgets.basic import (
    STRETCH,
    Text,
    WidgetList,
    button,
    column,
    frame,
    line,
    row,
)
from quantlens_gui.widgets.fields import Field, Picker

_MAX_NOTES = 3
_ENTER = Qt.Key.Key_Return, Qt.Key.Key_Enter
_TITLES = {"data": "Samples", "test_data": "Test samples"}
_NO_SAMPLES = (
    "Choose some samples above. A few dozen like those that the model will meet are enough."
)


class _Look(NamedTuple):
    dataset: Dataset
    previews: list[Preview]


class DataDialog(QDialog):
    """Changes nothing until it is accepted."""

    def __init__(self, parent: QWidget, document: Document, paths: DataPaths, folder: Path) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Data")
        self.resize(960, 660)
        self._document = document
        self._job = Job(document.scheduler, "Previewing the data", quiet=True)
        self._graph, self._settings = document.view.snapshot.source, document.recipe.settings
        # Both are by the role of the samples: "data" or "test_data".
        self._data: dict[str, RawData] = {}
        self._looks: dict[str, _Look] = {}
        self._ranges: dict[str, dict[Tensor, Range]] = {}
        self._role, self._input = "data", 0  # What is shown.

        self.paths = DataPathsEditor(paths, folder)
        self._choosers, self._summary = WidgetList(), Text(wrap=True)
        self._summary.setMinimumWidth(1)
        self.tiles, self._notes, self.form = SampleTiles(), WidgetList(), DataSettings()
        self.use = button("Use these samples", self.accept, "primary")
        self.use.setDefault(True)
        title = Text("As the model gets them", "heading")
        top = row(title, STRETCH, self._choosers)
        samples = column(top, self._summary, self._notes, self.tiles, grow=self.tiles)
        middle = row(samples, line(vertical=True), self.form, gap=16, grow=samples)
        self.setLayout(
            column(
                *(self.paths, line(), middle),
                row(STRETCH, button("Cancel", self.reject), self.use),
                gap=12,
                margins=(20, 16, 20, 16),
                grow=middle,
            )
        )
        self.paths.edited.connect(self._load)
        self.form.edited.connect(self._change)
        self.finished.connect(self._job.cancel)
        document.opened.connect(self.reject)
        self._load("data")

    def accept(self) -> None:
        if self.form.commit():
            keys = (key for key, setting in SETTINGS.items() if setting.group == "data")
            self._document.set_data(
                self.paths.paths, {key: self._settings.get(key) for key in keys}
            )
            super().accept()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter presses the button that has the focus. In a field, it only tries the value."""
        focused = self.focusWidget()
        if isinstance(focused, QAbstractButton) and event.key() in _ENTER:
            focused.click()
        elif event.key() == Qt.Key.Key_Escape or not isinstance(focused, Field):
            super().keyPressEvent(event)

    def _load(self, changed: str) -> None:
        """Shows the samples that the change bears on."""
        paths = self.paths.paths
        shows_test = paths.test_data and (changed != "data" or not paths.data)
        self._role = "test_data" if shows_test else "data"
        self._data, self._looks = {}, {}
        self._notes.fill([])
        self._show()
        self._job.start(lambda _: _read(paths), self._take_data, self._refuse)

    def _take_data(self, data: dict[str, RawData]) -> None:
        self._data = data
        self._change({})

    def _change(self, values: Mapping[str, Any]) -> None:
        self._settings = self._settings.changed(values)
        self._show_form()
        if self._data:
            self.tiles.setEnabled(False)
            look = partial(_look_at, self._data, self._graph, self._settings)
            self._job.start(lambda _: look(), self._take_looks, self._refuse)

    def _take_looks(self, looks: dict[str, _Look]) -> None:
        self._looks, self._ranges = looks, {}
        found = {d.message: d for look in looks.values() for d in look.dataset.diagnostics}
        self._notes.fill(map(self._note, list(found.values())[:_MAX_NOTES]))
        self._show()
        self._job.start(partial(_scan, looks), self._take_ranges, self._refuse)

    def _take_ranges(self, ranges: dict[str, dict[Tensor, Range]]) -> None:
        self._ranges = ranges
        self._show_input(self._input)

    def _refuse(self, error: Exception) -> None:
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)
        self._looks = {}
        self._show()
        self._summary.setText("These samples cannot be used as they are.")
        self._notes.fill([note("error", str(error))])

    def _show(self) -> None:
        look = self._looks.get(self._role)
        names = [each.input.name for each in look.previews] if look else []
        self._input = self._input if self._input < len(names) else 0
        inputs = Picker(range(len(names)), lambda at: markup.shortened(names[at], 40))
        inputs.setAccessibleName("Input")
        inputs.show_value(self._input)
        inputs.edited.connect(self._show_input)
        roles = Picker(list(self._looks), _TITLES.__getitem__)
        roles.setAccessibleName("Which samples to show")
        roles.show_value(self._role)
        roles.edited.connect(self._show_role)
        shown: list[QWidget] = [Text("Input", "muted"), inputs] if len(names) > 1 else []
        shown += [roles] if len(self._looks) > 1 else []
        self._choosers.fill([frame(row(*shown))] if shown else [])
        self.use.setEnabled(look is not None)
        self.tiles.setEnabled(True)
        self._show_input(self._input)
        self._show_form()

    def _show_role(self, role: str) -> None:
        self._role = role
        self._show_input(min(self._input, len(self._looks[role].previews) - 1))

    def _show_input(self, at: int) -> None:
        self._input, look, paths = at, self._looks.get(self._role), self.paths.paths
        if not look or not look.previews:
            waiting = "Reading…" if paths.data or paths.test_data else _NO_SAMPLES
            self._summary.setText("The model takes no input." if look else waiting)
            self.tiles.show_tiles(())
            return
        input, range, tiles = look.previews[at]
        rows = next(feed.rows for feed in look.dataset.feeds if input in feed.inputs)
        words = f"{text.count(rows, 'sample')} for {text.shape(input.free_shape)} {input.dtype}"
        if range := self._ranges[self._role].get(input) if self._ranges else range:
            words += f", with values from {text.number(range.low)} to {text.number(range.high)}"
            words += "" if self._ranges else " in those shown"
        self._summary.setText(words)
        self.tiles.show_tiles(tiles)

    def _show_form(self) -> None:
        tiles = [each.tiles[0] for look in self._looks.values() for each in look.previews]
        idle = idle_settings(list(self._data.values()), tiles, self._settings)
        self.form.show_values(self._settings, idle)

    def _note(self, diagnostic: Diagnostic) -> QWidget:
        if not diagnostic.fix:
            return note("amber", diagnostic.message)
        label = markup.shortened(f"Set {assignments(diagnostic.fix)}", 70)
        return note(
            "amber", diagnostic.message, button(label, partial(self._change, diagnostic.fix))
        )


def _read(paths: DataPaths) -> dict[str, RawData]:
    given = {"data": paths.data, "test_data": paths.test_data}
    labelled = "test_data" if paths.test_data else "data"
    return {
        role: load_data(path, paths.labels if role == labelled else None)
        for role, path in given.items()
        if path
    }


def _look_at(data: dict[str, RawData], graph: Graph, settings: Settings) -> dict[str, _Look]:
    datasets = {role: bind(each, graph, settings) for role, each in data.items()}
    return {role: _Look(each, previews(each)) for role, each in datasets.items()}


def _scan(looks: dict[str, _Look], progress: Progress) -> dict[str, dict[Tensor, Range]]:
    return {role: whole_ranges(look.dataset, progress) for role, look in looks.items()}
