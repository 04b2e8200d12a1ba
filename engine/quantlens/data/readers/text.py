"""Lines of text, and the ids, masks and token types that an encoder gets for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.storage import opening
from quantlens.data.token_inputs import Role, TokenInputs
from quantlens.data.tokenizer import Encoded, Tokenizer
from quantlens.graph import Array, Tensor

MASKED = float(np.finfo(np.float32).min)  # What an additive mask holds for a hidden token.
FREE_LENGTH = 512  # The most tokens for a model that takes any number, unless the tokenizer says.


class Texts(NamedTuple):
    where: str  # The name of the data, for messages.
    items: Sequence[str]
    lines: Array | None = None  # The line number of each, if they come from a file.

    def name(self, index: int) -> str:
        place = f"sample {index}" if self.lines is None else f"line {self.lines[index]}"
        return f"{self.where}: {place}"


def read_lines(path: Path) -> Texts:
    """Without blank lines, and without the spaces around each."""
    try:
        with opening(path), path.open(encoding="utf-8-sig") as stream:
            lines = {number: line.strip() for number, line in enumerate(stream, start=1)}
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    lines = {number: line for number, line in lines.items() if line}
    if not lines:
        raise InputError(f"{path} has no text. Give it one sentence or paragraph a line.")
    if any("\0" in line for line in lines.values()):
        raise InputError(f"{path} holds null characters, so it is no plain text. Save it as UTF-8.")
    return Texts(str(path), list(lines.values()), np.array(list(lines)))


def check_ids(ids: Array, name: str, inputs: TokenInputs, tokenizer: Tokenizer | None) -> None:
    if (wrong := ids[(ids < 0) | (ids >= inputs.vocabulary)]).size:
        advice = f"{tokenizer.path} belongs to another model" if tokenizer else "Check the ids"
        raise InputError(
            f"{name} has the token id {wrong[0]}, but the model's embedding table has "
            f"{text.count(inputs.vocabulary, 'row')}. {advice}: use the model's own tokenizer."
        )


class EncodedTexts:
    """Each text is encoded when it is asked for."""

    def __init__(self, texts: Texts, tokenizer: Tokenizer, inputs: TokenInputs) -> None:
        self.texts, self.tokenizer, self.inputs = texts, tokenizer, inputs
        self._most = inputs.length or tokenizer.usual_length or FREE_LENGTH
        is_batch = len(inputs.ids.shape) > 1 and inputs.ids.shape[0] > 1
        self.padded_length = self._most if inputs.length or is_batch else None
        has_types = "types" in inputs.roles.values()
        self._are_pairs = has_types and all(each.count("\t") == 1 for each in texts.items)

    def __getitem__(self, index: int) -> Encoded:
        line, name = self.texts.items[index], self.texts.name(index)
        first, _, second = line.partition("\t")
        given = (first, second) if self._are_pairs else line
        encoded = self.tokenizer.encode(given, name, self._most)
        if not encoded.ids.size:
            raise InputError(f"{name} gives no tokens with {self.tokenizer.path}. Remove it.")
        check_ids(encoded.ids, name, self.inputs, self.tokenizer)
        return encoded


@dataclass(frozen=True, eq=False)
class TextColumn:
    """What one input gets for each text, padded at the end."""

    encoded: EncodedTexts
    input: Tensor
    role: Role

    def __len__(self) -> int:
        return len(self.encoded.texts.items)

    def __getitem__(self, index: int) -> Array:
        ids, types = self.encoded[index]
        length = self.encoded.padded_length or len(ids)
        padding = (0, length - len(ids))
        if self.role == "ids":
            return np.pad(ids, padding, constant_values=self.encoded.tokenizer.pad_id)
        if self.role == "types":
            return np.pad(types, padding)
        if self.role == "positions":
            return np.arange(length)
        is_token = np.arange(length) < len(ids)
        mask = is_token if self.role == "mask" else np.where(is_token, 0, MASKED)
        shape = [length if side < 0 else side for side in self.input.free_shape[1:-1]]
        return np.broadcast_to(mask, (*shape, length))
