"""Text for a decoder, cut into passages that it reads as in use: prefill, then token by token.

No cache is kept here. Each model that reads a passage hands its own from call to call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from quantlens.data.dataset import Feed
from quantlens.data.decoder import Decoder, DecoderEntry
from quantlens.data.hold_out import LEAST_TO_SPLIT
from quantlens.data.readers.text import MASKED
from quantlens.data.sample import Call, Carried, Sample, Tokens, with_carried
from quantlens.graph import Array, Tensor

DECODE_STEPS = 32
MOST_PASSAGES = 128
LEAST_TOKENS = 3  # One to prefill, one to decode, and one to predict.

_LONG_EVERY, _LONGEST = 4, 2048  # Some passages fill the cache, to reach the later positions.
_SHORTEST = 16


class Passage(NamedTuple):
    name: str
    ids: Array  # The last is only predicted.


def wanted_length(decoder: Decoder, index: int) -> int:
    """The tokens that the passage at this place in the order can use."""
    prefill = _prefill_for(decoder, index)
    is_long = index // max(len(decoder.prefills), 1) % _LONG_EVERY == _LONG_EVERY - 1
    steps = max(DECODE_STEPS, decoder.decode.length)
    room = decoder.cache_length - decoder.decode.length + 1  # The last call must fit as a whole.
    if prefill is None:
        return min(steps, room) + 1
    chunks = max(min(decoder.cache_length, _LONGEST) // prefill.length, 1) if is_long else 1
    return min(chunks * prefill.length + steps, room) + 1


def _prefill_for(decoder: Decoder, index: int) -> DecoderEntry | None:
    """The prefill signatures take turns."""
    return decoder.prefills[index % len(decoder.prefills)] if decoder.prefills else None


def cut_places(decoder: Decoder, total: int, reserved: int) -> list[slice]:
    """Passages from all over a text. A short text gets short ones, so that some can be held out.

    `reserved` is the number of special tokens that start each passage.
    """
    wanted = [max(wanted_length(decoder, at) - reserved, 1) for at in range(MOST_PASSAGES)]
    if sum(wanted[:LEAST_TO_SPLIT]) > total:
        longest = min(max(total // LEAST_TO_SPLIT, _SHORTEST), total)
        wanted = [min(each, longest) for each in wanted]
    lengths = wanted[: np.searchsorted(np.cumsum(wanted), total, side="right")]
    gap = (total - sum(lengths)) // len(lengths)
    starts = np.cumsum([0, *lengths[:-1]]) + gap * np.arange(len(lengths))
    return [slice(start, start + each) for start, each in zip(starts, lengths, strict=True)]


@dataclass(frozen=True, eq=False)
class PassageFeed(Feed):
    """The passages that start with one signature."""

    decoder: Decoder = field(kw_only=True)
    first: DecoderEntry = field(kw_only=True)
    passages: Sequence[Passage] = field(kw_only=True)

    def __getitem__(self, index: int) -> Sample:
        return as_sample(self.passages[index], self.first, self.decoder.decode)


def as_sample(passage: Passage, first: DecoderEntry, decode: DecoderEntry) -> Sample:
    """Of a prompt, only the last call is judged."""
    name, ids = passage
    spans = list(_spans(len(ids) - 1, first, decode))
    calls: list[Call] = []
    for at, (entry, start, stop) in enumerate(spans):
        inputs = _inputs(entry, ids[start:stop], start, spans[at - 1][0] if at else None)
        is_judged = entry is decode or (spans[at + 1][0] is decode and entry.scores_every_token)
        calls.append(
            Call(entry.subgraph, inputs, entry.logits if is_judged else None, stop - start)
        )
    prompt = sum(call.tokens for call in calls if call.logits is None)
    read, following = ids[None, prompt:-1], ids[None, prompt + 1 :]
    tokens = Tokens(read, following, np.ones(read.shape, bool), ids[:prompt])
    opening = tuple(with_carried(calls[0].inputs, ()))
    return Sample(first.subgraph, opening, name=name, tokens=tokens, passage=tuple(calls))


def _spans(
    count: int, first: DecoderEntry, decode: DecoderEntry
) -> Iterator[tuple[DecoderEntry, int, int]]:
    """Each call's signature, and the tokens that it reads."""
    steps = min(max(DECODE_STEPS, decode.length), max(count // 2, 1))
    prompt = 0 if first is decode else count - steps
    for entry, begin, end in (first, 0, prompt), (decode, prompt, count):
        for start in range(begin, end, entry.length):
            yield entry, start, min(start + entry.length, end)


def _inputs(
    entry: DecoderEntry, ids: Array, start: int, before: DecoderEntry | None
) -> tuple[Array | Carried, ...]:
    """A short prompt is repeated to fill its call. No token of the passage attends to that part."""
    positions = np.arange(start, start + entry.length)
    carried = {
        slot.input: Carried(before.caches[key].output)
        for key, slot in entry.caches.items()
        if before
    }

    def value(input: Tensor) -> Array:
        dtype = "float32" if input.is_quantized else input.dtype
        role = entry.tokens.roles.get(input)
        if role == "ids":
            values = np.resize(ids, entry.length)
        elif role == "positions":
            values = positions
        elif role in ("mask", "additive mask"):
            visible = np.arange(input.shape[-1]) <= positions[:, None]
            values = visible if role == "mask" else np.where(visible, 0, MASKED)
        else:
            return _zeros(input.shape, dtype)
        with np.errstate(over="ignore"):  # In float16, a hidden token gets −inf.
            return np.resize(values, input.shape).astype(dtype)

    return tuple(carried.get(at) or value(input) for at, input in enumerate(entry.inputs))


@cache
def _zeros(shape: tuple[int, ...], dtype: str) -> Array:
    """One array serves every empty cache of a shape, so it is also sent to a child only once."""
    zeros = np.zeros(shape, dtype)
    zeros.flags.writeable = False
    return zeros
