"""Matching text, or rows of token ids, to a decoder with a KV cache."""

from collections.abc import Iterator

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.dataset import Dataset, Diagnostic, spread_indices
from quantlens.data.decoder import Decoder
from quantlens.data.load import RawData
from quantlens.data.passages import (
    LEAST_TOKENS,
    MOST_PASSAGES,
    Passage,
    PassageFeed,
    cut_places,
    wanted_length,
)
from quantlens.data.readers.text import Texts, check_ids
from quantlens.data.storage import Column
from quantlens.data.text_binding import tokenizer_warnings
from quantlens.data.tokenizer import Tokenizer
from quantlens.graph import Array, Graph
from quantlens.recipe import Settings

_MOST_LINES = 20_000  # Far more than the passages hold, and quick to encode.


def bind_passages(
    data: RawData,
    texts: Texts | None,
    tokenizer: Tokenizer | None,
    graph: Graph,
    decoder: Decoder,
    settings: Settings,
) -> Dataset | None:
    """None if the data is neither text nor one array of token ids."""
    warnings = []
    if texts and tokenizer:
        passages = list(_of_text(texts, tokenizer, decoder))
        warnings += tokenizer_warnings(tokenizer, decoder.decode.tokens)
    elif (rows := _rows_of_ids(data)) is not None:
        passages = list(_of_ids(data.name, rows, decoder))
    else:
        return None
    for name, ids in passages:
        check_ids(ids, name, decoder.decode.tokens, tokenizer if texts else None)
        if len(ids) < LEAST_TOKENS:
            raise InputError(
                f"{name} has {text.count(len(ids), 'token')}, too few to prefill and then decode. "
                "Give a few thousand tokens in all."
            )
    firsts = decoder.prefills or (decoder.decode,)
    feeds = tuple(
        PassageFeed(
            data.name,
            first.subgraph,
            first.inputs,
            tuple(own if each is first.tokens.ids else None for each in first.inputs),
            None,
            None,
            range(len(own)),
            1,
            settings,
            token_inputs=first.tokens,
            decoder=decoder,
            first=first,
            passages=own,
        )
        for turn, first in enumerate(firsts)
        if (own := passages[turn :: len(firsts)])
    )
    reached = {decoder.decode.subgraph, *(each.entry for each in feeds)}
    if others := [repr(each.key) for each in graph.signatures if each.subgraph not in reached]:
        warnings.append(
            f"No passage of {data.name} reaches {text.listing(others)}, so nothing is measured or "
            "judged there. A signature needs the cache of the one that decodes, and enough text."
        )
    return Dataset(feeds, tuple(map(Diagnostic, warnings)), tokenizer)


def _of_text(texts: Texts, tokenizer: Tokenizer, decoder: Decoder) -> Iterator[Passage]:
    """The lines are joined, and each passage starts as the tokenizer starts a text."""
    lines = spread_indices(len(texts.items), _MOST_LINES)
    encoded = [
        tokenizer.encode(texts.items[at] + "\n", texts.name(at), special=False).ids for at in lines
    ]
    ids, ends = np.concatenate(encoded), np.cumsum(list(map(len, encoded)))
    if not ids.size:
        raise InputError(f"{texts.where} gives no tokens with {tokenizer.path}.")
    first = lines[int(np.argmax(ends > 0))]
    opening = tokenizer.opening_ids(texts.items[first] + "\n", texts.name(first))
    for place in cut_places(decoder, len(ids), len(opening)):
        line = int(np.searchsorted(ends, place.start, side="right"))
        name = texts.name(lines[line])
        if skipped := place.start - (ends[line] - len(encoded[line])):
            name += f", from token {skipped + 1}"
        yield Passage(name, np.concatenate([opening, ids[place]]))


def _rows_of_ids(data: RawData) -> Column | None:
    columns = list(data.columns.values())
    if len(columns) != 1 or not len(columns[0]):
        return None
    first = np.asarray(columns[0][0])
    return columns[0] if first.dtype.kind in "iu" and first.squeeze().ndim <= 1 else None


def _of_ids(where: str, rows: Column, decoder: Decoder) -> Iterator[Passage]:
    """Each row is a passage. Rows of one id are one long text."""
    if np.size(rows[0]) == 1:
        for place in cut_places(decoder, len(rows), 0):
            ids = [np.ravel(rows[at])[0] for at in range(place.start, place.stop)]
            yield Passage(f"{where}: from token {place.start}", np.array(ids, int))
        return
    for turn, at in enumerate(spread_indices(len(rows), MOST_PASSAGES)):
        row: Array = np.ravel(rows[at])[: wanted_length(decoder, turn)]
        yield Passage(f"{where}: sample {at}", row.astype(int))
