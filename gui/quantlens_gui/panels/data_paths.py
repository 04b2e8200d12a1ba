"""The top of the data dialog: where the samples, the test samples and the labels are."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFileDialog, QGridLayout, QWidget

from quantlens.data.load import DATA_ENDINGS
from quantlens_gui.state.sources import DataPaths
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import GAP, ElidedText, Text, button, icon_button, set_look

_SAMPLES = f"Samples ({' '.join(f'*{each}' for each in sorted(DATA_ENDINGS))});;All files (*)"


class _Role(NamedTuple):
    title: str
    about: str
    kinds: str  # For the file dialog.


_ROLES = {
    "data": _Role(
        "Samples", "A folder of photos or recordings, or an .npz, .csv or text file.", _SAMPLES
    ),
    "test_data": _Role(
        "Test samples",
        "Optional. Without them, some of the samples are held out to judge.",
        _SAMPLES,
    ),
    "labels": _Role(
        "Labels",
        "Optional. A folder of YOLO text files or PNG masks, or a COCO file.",
        "COCO labels (*.json);;All files (*)",
    ),
}


class PathRow:
    def __init__(self, paths: "DataPathsEditor", role: str) -> None:
        title = _ROLES[role].title
        self.title, self.path = Text(title, "heading"), ElidedText()
        self.file = button("Choose a file…", partial(paths.choose_file, role))
        self.folder = button("Choose a folder…", partial(paths.choose_folder, role))
        self.remove = icon_button(
            "close", f"Remove the {title.lower()}", partial(paths.set, role, None)
        )
        self.file.setAccessibleName(f"Choose a file of {title.lower()}")
        self.folder.setAccessibleName(f"Choose a folder of {title.lower()}")


class DataPathsEditor(QWidget):
    edited = Signal(str)  # With the role whose path has changed.

    def __init__(self, paths: DataPaths, folder: Path) -> None:
        """The file dialogs start in `folder`."""
        super().__init__()
        self.paths, self._folder = paths, folder
        self.rows = {role: PathRow(self, role) for role in _ROLES}
        grid = QGridLayout()
        grid.setSpacing(GAP)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setColumnStretch(1, 1)
        grid.setColumnMinimumWidth(0, 96)
        for at, row in enumerate(self.rows.values()):
            for column, part in enumerate((row.title, row.path, row.file, row.folder, row.remove)):
                grid.addWidget(part, at, column)
        self.setLayout(grid)
        self._show()

    def set(self, role: str, path: Path | None) -> None:
        self.paths = self.paths._replace(**{role: path})
        self._folder = path.parent if path else self._folder
        self._show()
        self.edited.emit(role)

    def choose_file(self, role: str) -> None:
        title, _, kinds = _ROLES[role]
        if path := QFileDialog.getOpenFileName(self, title, str(self._folder), kinds)[0]:
            self.set(role, Path(path))

    def choose_folder(self, role: str) -> None:
        if path := QFileDialog.getExistingDirectory(self, _ROLES[role].title, str(self._folder)):
            self.set(role, Path(path))

    def _show(self) -> None:
        for role, row in self.rows.items():
            path, about = getattr(self.paths, role), _ROLES[role].about
            row.path.setText(str(Path(*path.absolute().parts[-2:])) if path else about)
            row.path.setToolTip(markup.tooltip(str(path or ""), about))
            set_look(row.path, "" if path else "muted")
            row.remove.setEnabled(path is not None)
