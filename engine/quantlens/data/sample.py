"""One sample: the inputs for a run of a model or, for a decoder, the calls that read a passage."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantlens.data.annotations import Boxes
from quantlens.graph import Array

FEW_STEPS = 4  # The decode steps of a passage that is measured rather than judged.
UNKNOWN = -1  # In place of the token that follows the last one.


class Carried(NamedTuple):
    """In place of an input's value: what the call before gave at this output."""

    output: int


class Call(NamedTuple):
    entry: int
    inputs: tuple[Array | Carried, ...]
    logits: int | None = None  # The position of the output to judge, if this call is judged.
    tokens: int = 0  # How many of its tokens are the passage's. The rest fill up a prefill.


def with_carried(inputs: Sequence[Array | Carried], before: Sequence[Array]) -> list[Array]:
    """A call's inputs, given the outputs of the call before it."""
    return [before[each.output] if isinstance(each, Carried) else each for each in inputs]


class Tokens(NamedTuple):
    """The tokens that the rows of a token-wise output stand for. All but `prompt` are 2-D."""

    ids: Array
    following: Array
    is_token: Array  # False for padding.
    prompt: Array  # What a decoder has read before them.

    @classmethod
    def padded(cls, ids: Array, is_token: Array) -> "Tokens":
        following = np.full(ids.shape, UNKNOWN)
        following[:, :-1] = np.where(is_token[:, 1:] & is_token[:, :-1], ids[:, 1:], UNKNOWN)
        return cls(ids, following, is_token, np.zeros(0, int))


class Sample(NamedTuple):
    """For a passage, `entry` and `inputs` are its first call, which starts from an empty cache."""

    entry: int  # The subgraph that it is for.
    inputs: tuple[Array, ...]
    labels: Array | None = None
    name: str = "A sample"  # For messages: a file's path, or "data.npz: sample 17".
    padding: int = 0  # How many of its last rows only fill up a fixed batch.
    file: Path | None = None  # The file of a folder that it comes from; in a batch, the first.
    # Its boxes or its mask, placed as the image is. A batch has `Boxes.by_image`, or stacked masks.
    annotation: Boxes | Array | None = None
    tokens: Tokens | None = None
    passage: tuple[Call, ...] = ()

    def without_padding(self, outputs: Sequence[Array]) -> list[Array]:
        """The outputs, with zeros in the rows that stand for padding tokens."""
        if self.tokens is None or (is_token := self.tokens.is_token).all():
            return list(outputs)
        return [
            np.where(is_token[..., None], each, 0) if each.shape[:-1] == is_token.shape else each
            for each in outputs
        ]

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.passage or (Call(self.entry, self.inputs),)

    @property
    def output_entry(self) -> int:
        """The subgraph whose outputs are judged."""
        return self.calls[-1].entry

    def shortened(self, steps: int = FEW_STEPS) -> "Sample":
        """A passage with only its first decode steps, for work that each call costs much."""
        decodes = [at for at, call in enumerate(self.passage) if call.entry == self.output_entry]
        if len(decodes) <= steps:
            return self
        kept = self.passage[: decodes[steps]]
        assert self.tokens is not None
        judged = sum(call.tokens for call in kept if call.logits is not None)
        ids, following, is_token, prompt = self.tokens
        tokens = Tokens(ids[:, :judged], following[:, :judged], is_token[:, :judged], prompt)
        return self._replace(passage=kept, tokens=tokens)
