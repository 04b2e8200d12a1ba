"""Samples as a model gets them, each made when it is asked for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from quantlens.data.annotations import Annotations
from quantlens.data.annotations.values import sample_annotation
from quantlens.data.preprocess import preprocess, with_channels_moved
from quantlens.data.readers.audio import Frames
from quantlens.data.readers.image import read_image
from quantlens.data.readers.numpy_files import read_sample
from quantlens.data.readers.text import TextColumn
from quantlens.data.sample import Sample, Tokens
from quantlens.data.storage import Column
from quantlens.data.token_inputs import TokenInputs
from quantlens.data.tokenizer import Tokenizer
from quantlens.graph import Array, Tensor
from quantlens.recipe import Settings


@dataclass(frozen=True)
class Diagnostic:
    """Something about the data that looks wrong, though it can be used."""

    message: str
    fix: Mapping[str, Any] = field(default_factory=dict)  # Settings that would mend it.
    is_certain: bool = False  # Whether the model itself prescribes the fix.


@dataclass(frozen=True, eq=False)
class Feed:
    """The samples for one signature."""

    where: str  # The name of the data, for messages.
    entry: int
    inputs: tuple[Tensor, ...]
    columns: tuple[Column | None, ...]  # None for an input that is fed back, which starts at 0.
    labels: Column | None
    lines: Array | None  # The line number of each row, in a CSV file.
    order: Sequence[int]
    batch: int  # Rows in one sample: more than 1 where the model's batch axis is fixed so.
    settings: Settings
    annotations: Annotations | None = None
    presumed_labels_warning: str | None = None
    token_inputs: TokenInputs | None = None
    class_names: Mapping[int, str] = field(default_factory=dict)  # As far as its labels give them.

    @property
    def rows(self) -> int:
        return len(self.order)

    def __len__(self) -> int:
        return math.ceil(self.rows / self.batch)

    def __getitem__(self, index: int) -> Sample:
        # The last batch is filled up from the start, which changes no minimum or maximum.
        start = range(len(self))[index] * self.batch
        rows = [self.order[at % self.rows] for at in range(start, start + self.batch)]
        names = [self._name(row) for row in rows]
        padding = max(start + self.batch - self.rows, 0)
        values, annotation = [], None
        for input, column in zip(self.inputs, self.columns, strict=True):
            if column is None:
                values.append(np.zeros(input.shape, np.float32 if input.params else input.dtype))
                continue
            if isinstance(column, TextColumn):  # No mean or std applies to a mask.
                values.append(preprocess([column[row] for row in rows], names, input, Settings()))
                continue
            if self.annotations:
                files = [column[row] for row in rows]
                parts, places = zip(
                    *(read_image(each, input, self.settings) for each in files), strict=True
                )
                annotation = sample_annotation(self.annotations, files, places, padding)
            else:
                parts = tuple(read_row(column, row, input, self.settings) for row in rows)
            values.append(preprocess(parts, names, input, self.settings))
        labels = None if self.labels is None else np.array([self.labels[row] for row in rows])
        file, tokens = self._file(rows[0]), self._tokens(values, rows)
        return Sample(
            self.entry, tuple(values), labels, names[0], padding, file, annotation, tokens
        )

    def _tokens(self, values: Sequence[Array], rows: Sequence[int]) -> Tokens | None:
        """Padding is known from the text, or else from the attention mask."""
        if not self.token_inputs:
            return None
        roles, at = self.token_inputs.roles, self.inputs.index(self.token_inputs.ids)
        ids = np.atleast_2d(values[at]).astype(int)
        is_token = np.ones(ids.shape, bool)
        if isinstance(column := self.columns[at], TextColumn):
            lengths = np.array([len(column.encoded[row].ids) for row in rows])
            return Tokens.padded(ids, is_token & (np.arange(ids.shape[1]) < lengths[:, None]))
        for input, mask in zip(self.inputs, values, strict=True):
            if roles.get(input) == "mask" and mask.size == ids.size and np.isin(mask, (0, 1)).all():
                is_token = mask.reshape(ids.shape) != 0
        return Tokens.padded(ids, is_token)

    def _file(self, row: int) -> Path | None:
        for column in self.columns:
            if isinstance(column, Frames):
                return column.file(row)
            if isinstance(column, list) and isinstance(path := column[row], Path):
                return path
        return None

    def _name(self, row: int) -> str:
        for column in self.columns:
            if isinstance(column, Frames):
                return column.name(row)
        if file := self._file(row):
            return str(file)
        if self.lines is not None:
            return f"{self.where}: line {self.lines[row]}"
        return f"{self.where}: sample {row}"


def read_row(column: Column, index: int, input: Tensor, settings: Settings) -> Array:
    """One row of a column as an array, before it is converted and scaled."""
    value = column[index]
    if isinstance(value, Path):
        if value.suffix.lower() != ".npy":
            return read_image(value, input, settings)[0]
        value = read_sample(value)
    return with_channels_moved(np.asarray(value), input, settings)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The samples for all of a model's signatures. Any thread may read them."""

    feeds: tuple[Feed, ...]
    diagnostics: tuple[Diagnostic, ...]
    tokenizer: Tokenizer | None = None

    @property
    def labels_are_presumed(self) -> bool:
        """Whether class names were numbered in sorted order, for want of a known one."""
        return self.presumed_labels_warning is not None

    @property
    def presumed_labels_warning(self) -> str | None:
        """What to say, in place of an accuracy, if the float model belies presumed labels."""
        return next(filter(None, (feed.presumed_labels_warning for feed in self.feeds)), None)

    @property
    def class_names(self) -> Mapping[int, str]:
        return next(filter(None, (feed.class_names for feed in self.feeds)), {})

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(diagnostic.message for diagnostic in self.diagnostics)

    def __len__(self) -> int:
        return sum(map(len, self.feeds))

    def __getitem__(self, index: int) -> Sample:
        """Signatures take turns, since they may share state, until each has run out."""
        index, turn = range(len(self))[index], 0
        while True:
            feeds = [feed for feed in self.feeds if len(feed) > turn]
            turns = min(map(len, feeds)) - turn
            if index < turns * len(feeds):
                return feeds[index % len(feeds)][turn + index // len(feeds)]
            index, turn = index - turns * len(feeds), turn + turns

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))


Samples = Dataset | Sequence[Sample]


def spread_indices(count: int, most: int) -> list[int]:
    """At most this many, evenly spaced, since data is often sorted by class."""
    return list(map(int, np.linspace(0, count - 1, min(most, count)).round()))


def spread(samples: Samples | Feed, most: int) -> Iterator[Sample]:
    return (samples[index] for index in spread_indices(len(samples), most))
