"""The part of an outline that is listed, after filtering and folding."""

from typing import NamedTuple

from quantlens.graph import TensorId
from quantlens_gui.state.outline import Entry, Outline


class Term(NamedTuple):
    word: str
    by_reason: tuple[frozenset[TensorId], ...]  # These match whatever they are called.


class Listing(NamedTuple):
    """Cheap to compare, so that an edit which leaves the list alone does not make it again."""

    outline: Outline
    within: frozenset[TensorId] | None
    terms: tuple[Term, ...]
    folded: frozenset[str]

    def entries(self) -> list[Entry]:
        entries = self.outline.entries
        if self.within is not None or self.terms:
            entries = self._under_headings(self._matching())
        if folded := self.folded:
            entries = [entry for entry in entries if not entry.role or entry.heading not in folded]
        return entries

    def _matching(self) -> list[Entry]:
        found, within = self.outline.tensors, self.within
        if within is not None:
            found = [entry for entry in found if entry.key in within]
        for word, groups in self.terms:
            by_reason = frozenset().union(*groups)
            found = [entry for entry in found if word in entry.words or entry.key in by_reason]
        return found

    def _under_headings(self, tensors: list[Entry]) -> list[Entry]:
        first, listed, heading = self.outline.first, [], None
        for entry in tensors:
            if entry.heading != heading:
                heading = entry.heading
                listed.append(first[heading])
            listed.append(entry)
        return listed
