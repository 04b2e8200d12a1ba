"""Drawing a text, and the token that each model would write after each of its tokens."""

from quantlens._util import text
from quantlens.graph import Array
from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.values import Drawing, Key, Mark, Word, Words

_MOST_TOKENS, _MOST_PROMPT = 64, 24


def draw_next_tokens(wanted: Array, got: Array, divergence: float, given: Given) -> Drawing:
    """Of a long text, the part from just before the first difference."""
    differs = wanted != got
    start = max(min(int(differs.argmax()) - _MOST_PROMPT, len(differs) - _MOST_TOKENS), 0)
    shown = slice(start, start + _MOST_TOKENS)
    marks = [Mark.DIFFERS if each else Mark.PLAIN for each in differs[shown]]

    def pieces(ids: Array) -> list[str]:
        return given.tokenizer.pieces(ids) if given.tokenizer else list(map(str, ids))

    def words(ids: Array, marks: list[Mark]) -> list[Word]:
        """Tokens stand apart, since predictions do not join up into words."""
        visible = (each.replace("\n", "↵").strip() or "␣" for each in pieces(ids))
        return [Word(f"{each} ", mark) for each, mark in zip(visible, marks, strict=True)]

    others = given.input_panel
    if given.tokens is not None and given.tokens.is_token.sum() == len(wanted):
        ids = given.tokens.ids[given.tokens.is_token]
        before = given.tokens.prompt[-_MOST_PROMPT:] if not start else ids[:0]
        prompt = words(before, [Mark.PLAIN] * len(before))
        opening = [*prompt, Word("▸ ")] if prompt else []
        others = {"Text": Words([*opening, *words(ids[shown], marks)])}
    summary = (
        f"The next token differs after {int(differs.sum())} of {text.count(len(differs), 'token')}"
        f". The KL divergence is {text.number(divergence, 3)}."
    )
    legend = [Key("The next token differs", Mark.DIFFERS)]
    ours, theirs = (Words(words(each[shown], marks)) for each in (wanted, got))
    return Drawing(summary, ours, theirs, dict(others), legend)
