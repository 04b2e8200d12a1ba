"""The samples as the model will get them, and the settings that shape them."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QDialog, QWidget

from quantlens._util import text
from quantlens._util.errors import QuantlensError
from quantlens.data import Dataset, RawData, bind, load_data
from quantlens.data.dataset import Diagnostic
from quantlens.data.preview import Preview, previews, whole_ranges
from quantlens.graph import Graph, Tensor
from quantlens.graph.ranges import Range
from quantlens.recipe import SETTINGS, Settings
from quantlens.recipe.settings import assignments
from quantlens_gui.panels.data_settings import DataSettings
from quantlens_gui.plots.sample_tiles import SampleTiles
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.banner import note
from quantlens_gui.widgets.basic import (
    STRETCH,
    ElidedText,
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


class _Look(NamedTuple):
    dataset: Dataset
    previews: list[Preview]


class DataDialog(QDialog):
    """Changes nothing until it is accepted."""

    def __init__(
        self,
        parent: QWidget,
        document: Document,
        choose_file: Callable[[], object],
        choose_folder: Callable[[], object],
    ) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Data")
        self.resize(920, 640)
        self._document = document
        self._job = Job(document.scheduler, "Previewing the data", quiet=True)
        self._graph, self._settings = document.view.snapshot.source, document.recipe.settings
        self._path: Path | None = None
        self._data: RawData | None = None
        self._look: _Look | None = None
        self._ranges: dict[Tensor, Range] | None = None
        self._shown = 0  # Which input.

        self._title, self._place = ElidedText("", "title"), ElidedText("", "muted")
        self._inputs, self._summary = WidgetList(), Text(wrap=True)
        self._summary.setMinimumWidth(1)
        self.tiles, self._notes, self.form = SampleTiles(), WidgetList(), DataSettings()
        self.use = button("Use these samples", self.accept, "primary")
        self.use.setDefault(True)
        names = column(self._title, self._place, gap=2)
        choices = button("Choose a file…", choose_file), button("Choose a folder…", choose_folder)
        samples = column(self._inputs, self._summary, self._notes, self.tiles, grow=self.tiles)
        middle = row(samples, line(vertical=True), self.form, gap=16, grow=samples)
        self.setLayout(
            column(
                row(names, *choices, grow=names),
                middle,
                row(STRETCH, button("Cancel", self.reject), self.use),
                gap=14,
                margins=(20, 18, 20, 18),
                grow=middle,
            )
        )
        self.form.edited.connect(self._change)
        self.finished.connect(self._job.cancel)
        document.opened.connect(self.reject)

    def load(self, path: Path) -> None:
        self._path, self._data, self._look = path, None, None
        self._title.setText(path.name or str(path))
        self._place.setText(str(path.absolute().parent))
        self._notes.fill([])
        self._show()
        self._job.start(lambda _: load_data(path), self._take_data, self._refuse)

    def accept(self) -> None:
        if self.form.commit():
            keys = (key for key, setting in SETTINGS.items() if setting.group == "data")
            self._document.set_data(self._path, {key: self._settings.get(key) for key in keys})
            super().accept()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Enter in a field tries its value, and no more."""
        if event.key() == Qt.Key.Key_Escape or not isinstance(self.focusWidget(), Field):
            super().keyPressEvent(event)

    def _take_data(self, data: RawData) -> None:
        self._data = data
        self._change({})

    def _change(self, values: Mapping[str, Any]) -> None:
        self._settings = self._settings.changed(values)
        self._show_form()
        if self._data:
            self.tiles.setEnabled(False)
            look = partial(_look_at, self._data, self._graph, self._settings)
            self._job.start(lambda _: look(), self._take_look, self._refuse)

    def _take_look(self, look: _Look) -> None:
        self._look, self._ranges = look, None
        self._notes.fill(map(self._note, look.dataset.diagnostics[:_MAX_NOTES]))
        self._show()
        scan = partial(whole_ranges, look.dataset)
        self._job.start(scan, self._take_ranges, self._refuse)

    def _take_ranges(self, ranges: dict[Tensor, Range]) -> None:
        self._ranges = ranges
        self._show_input(self._shown)

    def _refuse(self, error: Exception) -> None:
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)
        self._look = None
        self._show()
        self._summary.setText("These samples cannot be used as they are.")
        self._notes.fill([note("error", str(error))])

    def _show(self) -> None:
        names = [each.input.name for each in self._look.previews] if self._look else []
        picker = Picker(range(len(names)), lambda at: markup.shortened(names[at], 60))
        picker.setAccessibleName("Input")
        picker.edited.connect(self._show_input)
        self._shown = self._shown if self._shown < len(names) else 0
        picker.show_value(self._shown)
        chooser = frame(row(Text("Input", "muted"), picker, STRETCH))
        self._inputs.fill([chooser] if len(names) > 1 else [])
        self.use.setEnabled(self._look is not None)
        self.tiles.setEnabled(True)
        self._show_input(self._shown)
        self._show_form()

    def _show_input(self, at: int) -> None:
        self._shown = at
        if not self._look or not self._look.previews:
            self._summary.setText("The model takes no input." if self._look else "Reading…")
            self.tiles.show_tiles(())
            return
        input, range, tiles = self._look.previews[at]
        rows = next(feed.rows for feed in self._look.dataset.feeds if input in feed.inputs)
        words = f"{text.count(rows, 'sample')} for {text.shape(input.free_shape)} {input.dtype}"
        if range := range if self._ranges is None else self._ranges.get(input):
            words += f", with values from {text.number(range.low)} to {text.number(range.high)}"
            words += " in those shown" if self._ranges is None else ""
        self._summary.setText(words)
        self.tiles.show_tiles(tiles)

    def _show_form(self) -> None:
        is_csv = bool(self._data and self._data.csv)
        is_audio = bool(self._data and self._data.recordings)
        is_folder = bool(self._path and self._path.is_dir()) and not is_audio
        is_letterboxed = is_folder and self._settings.data_resize == "pad"
        tiles = [each.tiles[0] for each in self._look.previews] if self._look else []
        has_pictures = (
            any(tile.picture is not None for tile in tiles) if tiles else not (is_csv or is_audio)
        )
        bearing = {
            "data.resize": is_folder,
            "data.pad_value": is_letterboxed,
            "data.pad_position": is_letterboxed,
            "data.sample_rate": is_audio,
            "data.channel_order": is_folder or has_pictures,
            "data.channels": is_folder or has_pictures,
            "data.label_column": is_csv,
            "data.skip_columns": is_csv,
            "data.input_columns": is_csv,
        }
        self.form.show_values(self._settings, {key for key in bearing if not bearing[key]})

    def _note(self, diagnostic: Diagnostic) -> QWidget:
        if not diagnostic.fix:
            return note("amber", diagnostic.message)
        label = markup.shortened(f"Set {assignments(diagnostic.fix)}", 70)
        return note(
            "amber", diagnostic.message, button(label, partial(self._change, diagnostic.fix))
        )


def _look_at(data: RawData, graph: Graph, settings: Settings) -> _Look:
    dataset = bind(data, graph, settings)
    return _Look(dataset, previews(dataset))
