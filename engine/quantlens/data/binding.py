"""Matching columns of data to a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.dataset import Dataset, Diagnostic, Feed, read_row
from quantlens.data.decoder import find_decoder
from quantlens.data.decoder_binding import bind_passages
from quantlens.data.diagnostics import diagnose
from quantlens.data.labels import (
    WRONGLY_PRESUMED,
    UnusableLabels,
    class_labels,
    detector_classes,
    names_by_number,
)
from quantlens.data.load import LABELS, RawData
from quantlens.data.preprocess import matching_shape
from quantlens.data.readers.audio import framed
from quantlens.data.readers.numpy_files import ONLY_INPUT
from quantlens.data.readers.text import Texts
from quantlens.data.storage import Column
from quantlens.data.text_binding import SET_TOKENIZER, load_tokenizer, text_columns, texts_of
from quantlens.data.token_inputs import token_inputs
from quantlens.data.tokenizer import Tokenizer
from quantlens.graph import Graph, Subgraph, Tensor
from quantlens.recipe import SETTINGS, Settings
from quantlens.recipe.feedback import feedback_pairs
from quantlens.recipe.settings import assignments

Names = Mapping[Tensor, Sequence[str]]  # The most specific first; the last is the one to suggest.

_MOST_MADE_UP = 1 << 26  # Values of one input that are repeats, or the zeros of a state.


def bind(data: RawData, graph: Graph, settings: Settings) -> Dataset:
    """Reads a few samples, so that data which does not fit is refused before any work."""
    tokenizer = load_tokenizer(settings, graph)
    texts = texts_of(data, graph, tokenizer)
    decoder = find_decoder(graph)
    if decoder and (read := bind_passages(data, texts, tokenizer, graph, decoder, settings)):
        return read
    feeds, diagnostics, failures = [], [], []
    for entry in graph.entries:
        keys = [each.key for each in graph.signatures if each.subgraph == entry.index]
        try:
            feed, warnings = _feed(data, graph, entry, settings, texts, tokenizer)
            feed[0]
        except InputError as error:
            if any(str(name).startswith(f"{key}/") for key in keys for name in data.columns):
                raise
            failures.append(error)
            key = text.listing(map(repr, keys)) or "of the first subgraph"
            diagnostics.append(
                Diagnostic(f"The signature {key} has no data, so it stays float. {error}")
            )
        else:
            feed, found = _diagnosed(feed, graph)
            feeds.append(feed)
            diagnostics += [*map(Diagnostic, warnings), *found]
    if not feeds:
        if data.may_be_text and not texts and any(token_inputs(graph, e) for e in graph.entries):
            raise InputError(
                f"To read {data.name} as lines of text, {SET_TOKENIZER}. As a table of token ids "
                f"it does not fit: {failures[0]}"
            )
        raise failures[0]
    distinct = {each.message: each for each in diagnostics}
    return Dataset(tuple(feeds), tuple(distinct.values()), tokenizer)


def _diagnosed(feed: Feed, graph: Graph) -> tuple[Feed, list[Diagnostic]]:
    """Raw pixels are scaled as the model's metadata says, unless the user has set a scaling."""
    found = list(diagnose(feed, graph))
    fix = next((each.fix for each in found if each.is_certain), None)
    # A mean and a std apply to every real-valued input, and the metadata speaks of one.
    reals = [each for each in feed.inputs if "float" in each.dtype or each.is_quantized]
    if not fix or len(reals) > 1 or any(feed.settings.get(k) != SETTINGS[k].default for k in fix):
        return feed, found
    scaled = replace(feed, settings=feed.settings.changed(fix))
    try:
        found_after = list(diagnose(scaled, graph))
    except InputError:  # The metadata does not suit the input, as with too many channels.
        return feed, found
    note = f"The pixels are scaled as the model's metadata says, with {assignments(fix)}."
    return scaled, [Diagnostic(note, fix), *found_after]


def _feed(
    data: RawData,
    graph: Graph,
    entry: Subgraph,
    settings: Settings,
    texts: Texts | None,
    tokenizer: Tokenizer | None,
) -> tuple[Feed, list[str]]:
    inputs = tuple(graph.tensors[id] for id in entry.inputs)
    fed_back = feedback_pairs(graph, settings)
    names = {input: _names(graph, entry, position) for position, input in enumerate(inputs)}
    wanted = {input: names[input] for input in inputs if input.id not in fed_back}
    columns: Mapping[Tensor, Column]
    labels: Column | None
    if texts and tokenizer:
        columns, warnings = text_columns(texts, tokenizer, graph, entry, list(wanted))
        labels, lines, rows = data.columns.get(LABELS), texts.lines, len(texts.items)
    elif data.csv and wanted:
        columns, labels, lines, warnings = data.csv.samples(wanted, settings)
        rows = len(lines)
    else:
        keys = _keys(data, names, wanted, len(graph.entries) == 1)
        columns, lines, warnings = {input: data.columns[keys[input]] for input in keys}, None, []
        labels = data.columns.get(LABELS) if LABELS not in keys.values() else None
        rows = _row_count(data, {key: data.columns[key] for key in keys.values()})
        if data.recordings and (input := next(iter(keys), None)):
            frames, warnings = framed(data.recordings, input, graph, settings)
            columns, rows = {input: frames}, len(frames)
            labels = None if labels is None else np.repeat(np.asarray(labels), frames.counts)
    batch = min((_batch(column, input, settings) for input, column in columns.items()), default=1)
    for input in inputs:
        if input.size > _MOST_MADE_UP and (input not in columns or rows < batch):
            raise InputError(
                f"{data.name} cannot fill the input {input.name!r}, which is "
                f"{text.shape(input.shape)}. Give a whole sample of that size, or check the model."
            )
    labels = labels if labels is not None and len(labels) == rows else None
    given_labels = labels
    no_accuracy, is_presumed = f"{data.name} gives no accuracy, since", False
    try:
        if labels is not None:
            labels, is_presumed = class_labels(labels, graph, entry, settings)
    except UnusableLabels as cause:
        labels = None
        warnings.append(f"{no_accuracy} {cause}")
    if annotations := data.annotations:
        annotations = annotations.for_classes(*detector_classes(graph, entry, settings))
    feed = Feed(
        data.name,
        entry.index,
        inputs,
        tuple(map(columns.get, inputs)),
        labels,
        lines,
        range(rows),
        batch,
        settings,
        annotations,
        f"{no_accuracy} {WRONGLY_PRESUMED}" if is_presumed else None,
        token_inputs(graph, entry),
        annotations.class_names() if annotations else names_by_number(given_labels, labels),
    )
    return feed, warnings


def _names(graph: Graph, entry: Subgraph, position: int) -> list[str]:
    own = graph.tensors[entry.inputs[position]].name
    signatures = [each for each in graph.signatures if each.subgraph == entry.index]
    given = [name for each in signatures for name, at in each.inputs.items() if at == position]
    names = [own, *given] if own not in given else given
    return [*(f"{each.key}/{name}" for each in signatures for name in names), *names]


def _keys(data: RawData, names: Names, wanted: Names, only_entry: bool) -> dict[Tensor, str | int]:
    keys: dict[Tensor, str | int] = {}
    for position, input in enumerate(names):
        is_only = list(wanted) == [input]
        candidates: list[str | int] = [*names[input], position]
        if is_only:
            candidates.append(ONLY_INPUT)
        if present := [key for key in candidates if key in data.columns]:
            keys[input] = present[0]
        elif is_only and only_entry and len(arrays := data.columns.keys() - {LABELS}) == 1:
            keys[input] = arrays.pop()  # As np.savez(file, array) names it, or any other way.
        elif input in wanted:
            raise InputError(
                f"{data.name} has no array for the input {names[input][-1]!r} "
                f"({text.shape(input.free_shape)}); it has "
                f"{text.listing(map(repr, data.columns)) or 'none'}. Use an .npz file with an "
                f"array for each of {text.listing(repr(each[-1]) for each in wanted.values())}."
            )
    return keys


def _row_count(data: RawData, columns: Mapping[str | int, Column]) -> int:
    counts = {key: len(column) for key, column in columns.items()}
    if len(set(counts.values())) > 1:
        told = text.listing(f"{count:,} for {key!r}" for key, count in counts.items())
        raise InputError(f"{data.name} has unequal numbers of samples: {told}. Make them equal.")
    if 0 in counts.values():
        raise InputError(f"{data.name} has no samples. The first axis of an array counts them.")
    return next(iter(counts.values()), 1)


def _batch(column: Column, input: Tensor, settings: Settings) -> int:
    """How many rows make one sample: more than one where the model's batch is fixed above 1."""
    if not input.shape or input.shape[0] <= 1:
        return 1
    shape = read_row(column, 0, input, settings).shape
    gathers = not matching_shape(shape, input) and matching_shape((input.shape[0], *shape), input)
    return input.shape[0] if gathers else 1
