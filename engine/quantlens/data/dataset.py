"""Matching columns of data to a model's inputs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantlens import text
from quantlens.data.fit import fit, fitted_shape
from quantlens.data.images import read_image
from quantlens.data.load import LABELS, ONLY_INPUT, Column, RawData, read_arrays
from quantlens.errors import InputError
from quantlens.graph import Array, Graph, Subgraph, Tensor
from quantlens.recipe import Settings
from quantlens.recipe.feedback import feedback_pairs


class Sample(NamedTuple):
    entry: int  # The subgraph that it is for.
    inputs: tuple[Array, ...]
    labels: Array | None = None
    name: str = "A sample"  # For messages: a file's path, or "data.npz: sample 17".


@dataclass(frozen=True)
class _Feed:
    """The samples for one entry."""

    where: str
    entry: int
    inputs: tuple[Tensor, ...]
    columns: tuple[Column | None, ...]  # None for an input that is fed back, which starts at 0.
    labels: Column | None
    order: Sequence[int]
    batch: int  # Rows in one sample: more than 1 where the model's batch axis is fixed so.
    settings: Settings

    @property
    def rows(self) -> int:
        return len(self.order)

    def __len__(self) -> int:
        return -(-self.rows // self.batch)

    def sample(self, index: int) -> Sample:
        # The last batch is filled up from the start, which changes no minimum or maximum.
        rows = [self.order[(index * self.batch + at) % self.rows] for at in range(self.batch)]
        values, name = [], f"{self.where}: sample {rows[0]}"
        for input, column in zip(self.inputs, self.columns, strict=True):
            if column is None:
                values.append(np.zeros(input.shape, np.float32 if input.params else input.dtype))
                continue
            parts = [_row(column, row, input) for row in rows]
            if isinstance(first := column[rows[0]], Path):
                name = str(first)
            values.append(
                fit(np.stack(parts) if self.batch > 1 else parts[0], input, self.settings, name)
            )
        labels = None if self.labels is None else np.array([self.labels[row] for row in rows])
        return Sample(self.entry, tuple(values), labels, name)


def _row(column: Column, index: int, input: Tensor) -> Array:
    value = column[index]
    if not isinstance(value, Path):
        return np.asarray(value)
    if value.suffix.lower() != ".npy":
        return read_image(value, input)
    return np.asarray(next(iter(read_arrays(value).values())))


@dataclass(frozen=True)
class Dataset:
    feeds: tuple[_Feed, ...]
    warnings: tuple[str, ...]

    def __len__(self) -> int:
        return sum(map(len, self.feeds))

    def __getitem__(self, index: int) -> Sample:
        """Signatures take turns, since they may share state, until each has run out."""
        index, turn = range(len(self))[index], 0
        while True:
            feeds = [feed for feed in self.feeds if len(feed) > turn]
            turns = min(map(len, feeds)) - turn
            if index < turns * len(feeds):
                return feeds[index % len(feeds)].sample(turn + index // len(feeds))
            index, turn = index - turns * len(feeds), turn + turns

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))


def bind(data: RawData, graph: Graph, settings: Settings) -> Dataset:
    feeds, failures = [], {}
    for entry in graph.entries:
        keys = [each.key for each in graph.signatures if each.subgraph == entry.index]
        try:
            feeds.append(_feed(data, graph, entry, settings))
            feeds[-1].sample(0)
        except InputError as error:
            feeds = [feed for feed in feeds if feed.entry != entry.index]
            if any(str(name).startswith(f"{key}/") for key in keys for name in data.columns):
                raise
            failures[text.listing(map(repr, keys)) or "of the first subgraph"] = error
    if not feeds:
        raise next(iter(failures.values()))
    warnings = (
        f"The signature {key} has no data, so it stays float. {why}"
        for key, why in failures.items()
    )
    return Dataset(tuple(feeds), tuple(warnings))


def _feed(data: RawData, graph: Graph, entry: Subgraph, settings: Settings) -> _Feed:
    inputs = tuple(graph.tensors[id] for id in entry.inputs)
    fed_back = feedback_pairs(graph, settings)
    names = {position: _names(graph, entry, position) for position in range(len(inputs))}
    wanted = [position for position, input in enumerate(inputs) if input.id not in fed_back]
    keys: dict[int, str | int] = {}
    for position, input in enumerate(inputs):
        candidates: list[str | int] = [
            *names[position],
            position,
            *[ONLY_INPUT] * (wanted == [position]),
        ]
        if present := [key for key in candidates if key in data.columns]:
            keys[position] = present[0]
        elif (
            wanted == [position]
            and len(arrays := data.columns.keys() - {LABELS}) == 1
            and len(graph.entries) == 1
        ):
            keys[position] = arrays.pop()  # As np.savez(file, array) names it, or any other way.
        elif position in wanted:
            raise InputError(
                f"{data.name} has no array for the input {names[position][-1]!r} "
                f"({text.shape(input.free_shape)}); it has "
                f"{text.listing(map(repr, data.columns)) or 'none'}. Use an .npz file with an "
                f"array for each of {text.listing(repr(names[each][-1]) for each in wanted)}."
            )
    columns = {position: data.columns[key] for position, key in keys.items()}
    rows = _row_count(data, {key: data.columns[key] for key in keys.values()})
    labels = data.columns.get(LABELS) if LABELS not in keys.values() else None
    return _Feed(
        data.name,
        entry.index,
        inputs,
        tuple(columns.get(position) for position in range(len(inputs))),
        labels if labels is not None and _length(labels) == rows else None,
        data.chosen(rows),
        min((_batch(column, inputs[position]) for position, column in columns.items()), default=1),
        settings,
    )


def _names(graph: Graph, entry: Subgraph, position: int) -> list[str]:
    """The keys that serve an input, the most specific first; the last is the one to suggest."""
    own = graph.tensors[entry.inputs[position]].name
    signatures = [each for each in graph.signatures if each.subgraph == entry.index]
    given = [name for each in signatures for name, at in each.inputs.items() if at == position]
    names = [own, *given] if own not in given else given
    return [*(f"{each.key}/{name}" for each in signatures for name in names), *names]


def _length(column: Column) -> int:
    return len(column) if isinstance(column, list) or column.ndim else 0


def _row_count(data: RawData, columns: Mapping[str | int, Column]) -> int:
    counts = {key: _length(column) for key, column in columns.items()}
    if len(set(counts.values())) > 1:
        told = text.listing(f"{count:,} for {key!r}" for key, count in counts.items())
        raise InputError(f"{data.name} has unequal numbers of samples: {told}. Make them equal.")
    if 0 in counts.values():
        raise InputError(f"{data.name} has no samples. The first axis of an array counts them.")
    return next(iter(counts.values()), 1)


def _batch(column: Column, input: Tensor) -> int:
    shape = _row(column, 0, input).shape
    if input.shape and not fitted_shape(shape, input):
        return input.shape[0] if fitted_shape((input.shape[0], *shape), input) else 1
    return 1


Samples = Dataset | Sequence[Sample]


def spread(samples: Samples, most: int) -> Iterator[Sample]:
    """At most this many, from all over: a folder's samples come class by class."""
    picked = np.linspace(0, len(samples) - 1, min(most, len(samples))).round().astype(int)
    return (samples[index] for index in picked.tolist())
