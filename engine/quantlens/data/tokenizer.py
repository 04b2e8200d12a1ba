"""A tokenizer.json, without the padding and truncation that it stores; or a SentencePiece model."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quantlens._util.errors import InputError
from quantlens.data.sentence_pieces import SentencePieces
from quantlens.data.storage import opening
from quantlens.formats.bundles import read_bundle, split_path
from quantlens.graph import Array

_PAD_TOKENS = ("[PAD]", "<pad>", "<|pad|>")
_SENTENCE_PIECE_START = b"\x0a"  # The tag of its first piece, which is also a line break.


class Encoded(NamedTuple):
    ids: Array
    types: Array


class Tokenizer:
    """Any thread may use it."""

    def __init__(self, path: Path) -> None:
        import tokenizers

        self.path, content = path, _content(path)
        padding = truncation = None
        self._compiled: Any
        try:
            if content.startswith(_SENTENCE_PIECE_START) and not content.rstrip().endswith(b"}"):
                self._compiled = SentencePieces(content)
            else:
                stored = tokenizers.Tokenizer.from_str(content.decode("utf-8-sig"))
                padding, truncation = stored.padding, stored.truncation
                stored.padding = stored.truncation = None
                self._compiled = stored.compile()
        except ValueError as error:
            raise InputError(
                f"{path} is no tokenizer.json ({error}). Set data.tokenizer to the file of that "
                "name which comes with the model, or which save_pretrained writes."
            ) from error
        self.size = self._compiled.get_vocab_size()
        self.usual_length = truncation.max_length if truncation else None
        known = (id for each in _PAD_TOKENS if (id := self._compiled.token_to_id(each)) is not None)
        self.pad_id = padding.pad_id if padding else next(known, 0)

    def encode(
        self, text: str | tuple[str, str], name: str, most: int | None = None, special: bool = True
    ) -> Encoded:
        """A text that is cut to `most` tokens keeps its special tokens, such as the last [SEP]."""
        from tokenizers import Truncation

        truncation = Truncation(max_length=most) if most else None
        try:
            encoded = self._compiled.encode(text, add_special_tokens=special, truncation=truncation)
        except ValueError as error:
            raise InputError(f"{name} cannot be encoded by {self.path}: {error}.") from None
        return Encoded(np.array(encoded.ids[:most], int), np.array(encoded.type_ids[:most], int))

    def decode(self, ids: Array) -> str:
        """The text, without the special tokens and the padding."""
        return str(self._compiled.decode(ids.ravel().tolist(), skip_special_tokens=True))

    def opening_ids(self, text: str, name: str) -> Array:
        """The special tokens, such as <bos>, that come before a text's own."""
        whole, own = (self.encode(text, name, special=each).ids for each in (True, False))
        starts = (at for at in range(len(whole)) if np.array_equal(whole[at : at + len(own)], own))
        return whole[: next(starts, 0)]

    def pieces(self, ids: Array) -> list[str]:
        """Each token as it reads in a text. A part of a character reads as it is stored."""
        return [self._piece(id) for id in ids.ravel().tolist()]

    def _piece(self, id: int) -> str:
        if id < 0 or (stored := self._compiled.id_to_token(id)) is None:
            return f"<{id}>"
        decoded = self._compiled.decode([id], skip_special_tokens=False)
        return str(stored if not decoded or "\ufffd" in decoded else decoded)


def _content(path: Path) -> bytes:
    """The path may be that of a bundle, or lead through one."""
    file, name = split_path(path)
    if not (bundle := read_bundle(file)):
        with opening(path):
            return path.read_bytes()
    named = (each for each in bundle.members if each.name == name)
    if not (member := next(named, None) if name else bundle.tokenizer()):
        raise InputError(f"{path} is no tokenizer. `quantlens inspect` lists what a bundle holds.")
    return bundle.read_tokenizer(member)
