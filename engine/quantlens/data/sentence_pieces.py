"""A SentencePiece model, with the calls that `Tokenizer` makes of a tokenizer.json."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class _Encoding(NamedTuple):
    ids: list[int]
    type_ids: list[int]


class SentencePieces:
    def __init__(self, content: bytes) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor()
        try:
            self._model.LoadFromSerializedProto(content)
        except RuntimeError as error:
            raise ValueError("it is neither JSON nor a SentencePiece model") from error

    def get_vocab_size(self) -> int:
        return int(self._model.GetPieceSize())

    def token_to_id(self, token: str) -> int | None:
        id = int(self._model.PieceToId(token))
        return None if self._model.IsUnknown(id) else id

    def id_to_token(self, id: int) -> str | None:
        return str(self._model.IdToPiece(id)) if id < self.get_vocab_size() else None

    def encode(
        self, text: str | tuple[str, str], add_special_tokens: bool, truncation: Any
    ) -> _Encoding:
        """The only special token comes first, so the caller's own cut is all that is needed."""
        has_start = add_special_tokens and self._model.bos_id() >= 0
        ids = self._model.Encode(
            text if isinstance(text, str) else " ".join(text), add_bos=has_start
        )
        return _Encoding(ids, [0] * len(ids))

    def decode(self, ids: Sequence[int], skip_special_tokens: bool) -> str:
        known = [id for id in ids if 0 <= id < self.get_vocab_size()]
        if skip_special_tokens or not known:
            return str(self._model.Decode(known))
        # Decoding drops the space that opens a text, and a single token must show its own.
        return "".join(map(self._model.IdToPiece, known)).replace("\u2581", " ")
