"""Opening samples in files, folders and Python objects, before any model is considered."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from quantlens._util.errors import InputError
from quantlens.data.annotations import Annotations, read_annotations
from quantlens.data.readers.audio import AUDIO_ENDINGS, Recording, read_recording
from quantlens.data.readers.folder import read_folder
from quantlens.data.readers.image import IMAGE_ENDINGS
from quantlens.data.readers.numpy_files import ONLY_INPUT, read_arrays
from quantlens.data.readers.python_objects import read_objects
from quantlens.data.storage import Column, opening

if TYPE_CHECKING:
    from quantlens.data.readers.csv_file import CsvFile

DataSource = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]

LABELS = "y"
_TEXT_ENDING = ".txt"
_CSV_ENDINGS = {".csv", ".tsv", _TEXT_ENDING}
DATA_ENDINGS = {".npz", ".npy", *_CSV_ENDINGS, *AUDIO_ENDINGS}


@dataclass(frozen=True, eq=False)
class RawData:
    """Samples as they were given, not yet matched to a model."""

    name: str
    columns: Mapping[str | int, Column]  # By an input's name, or by its position.
    path: Path | None = None
    csv: "CsvFile | None" = None  # In place of `columns`, which depend on the model's inputs.
    recordings: tuple[Recording, ...] = ()  # The headers of the files, if they are audio.
    annotations: Annotations | None = None
    label_files: tuple[Path, ...] = ()

    @property
    def may_be_text(self) -> bool:
        """A .txt file holds lines of text if there is a tokenizer, and otherwise a table."""
        return bool(self.csv and self.path and self.path.suffix.lower() == _TEXT_ENDING)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that the samples and their labels are read from, those inside a folder too."""
        rows = (
            row for column in self.columns.values() if isinstance(column, list) for row in column
        )
        listed = tuple(row for row in rows if isinstance(row, Path))
        return (listed or ((self.path,) if self.path else ())) + self.label_files


def load_data(source: DataSource, labels: Path | None = None) -> RawData:
    """`labels` holds the boxes or the masks of a folder of images. Each image must have its own."""
    data = _opened(source, labels)
    if labels is None:
        return data
    if not data.files or any(each.suffix.lower() not in IMAGE_ENDINGS for each in data.files):
        raise InputError(
            f"{labels} can label only images, and {data.name} is no folder of images. Other "
            f"samples have their labels in the array {LABELS!r}, a CSV column or class folders."
        )
    with opening(labels):
        annotations = read_annotations(labels)
    return replace(
        data,
        columns={ONLY_INPUT: data.columns[ONLY_INPUT]},  # Its subfolders are then no classes.
        annotations=annotations,
        label_files=tuple(dict.fromkeys(map(annotations.file_for, data.files))),
    )


def _opened(source: DataSource, labels: Path | None) -> RawData:
    if not isinstance(source, str | os.PathLike):
        return RawData("The data", read_objects(source))
    path = Path(source)
    with opening(path):
        if path.suffix.lower() in _CSV_ENDINGS and not path.is_dir():
            from quantlens.data.readers.csv_file import CsvFile  # Only now, since it loads pandas.

            data = RawData(str(path), {}, path, csv := CsvFile(path))
            if not data.may_be_text:
                csv.table()  # What is no table is refused at once.
            return data
        if path.is_dir():
            paths, names = read_folder(path, labels)
        elif path.suffix.lower() in IMAGE_ENDINGS | AUDIO_ENDINGS:
            paths, names = [path], None
        else:
            return RawData(str(path), dict(read_arrays(path).items()), path)
    columns: dict[str | int, Column] = {ONLY_INPUT: paths}
    if names is not None:
        columns[LABELS] = names
    recordings = (read_recording(each) for each in paths if each.suffix.lower() in AUDIO_ENDINGS)
    return RawData(str(path), columns, path, recordings=tuple(recordings))
