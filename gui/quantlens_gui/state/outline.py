"""A graph as a flat list: each operator, followed by the tensors that are its own.

The operators of a block stand together, under a heading whose key is the block's name.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from quantlens.blocks import find_blocks
from quantlens.graph import Graph, Operator, OperatorId, Subgraph, TensorId
from quantlens.ops import Role, spec_for

_ROLE_WORDS = {Role.ACTIVATION: "const", Role.OTHER: "const"}
_BOILERPLATE = re.compile("^(serving_default_|onnx_tf_prefix_|__main__\\.)")
# PyTorch's converter writes each module as its class and then its name: torch.nn.Linear_dense.
_CLASS_PATH = re.compile(r"(?<![^/])(?:\w+\.)+[A-Z][A-Za-z0-9]*_(?=[^/])")
_FEWEST_FOR_PREFIX, _SHORT_NAME = 12, 24


class Entry(NamedTuple):
    key: str  # The id of a tensor or an operator, or the title of another heading.
    role: str  # Empty for a heading.
    heading: str  # The key of the heading that it stands under; a heading's own.
    words: str  # What the filter searches, in lower case.
    blocks: tuple[str, ...] = ()  # The names of the blocks that it stands in, the largest first.


class Outline:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.blocks = {block.name: block for block in find_blocks(graph)}
        self.entries = [entry for subgraph in graph.subgraphs for entry in self._of(subgraph)]
        self.tensors = [entry for entry in self.entries if entry.role]
        self.first = {entry.key: entry for entry in reversed(self.entries)}
        self.positions = {entry.key: at for at, entry in reversed([*enumerate(self.entries)])}
        self._prefix = _common_prefix(tensor.name for tensor in graph.tensors.values())

    @property
    def opening_key(self) -> str | None:
        """The first weights, which have a histogram to show before anything is measured."""
        weights = (entry for entry in self.tensors if entry.role == Role.WEIGHTS)
        return next((entry.key for entry in chain(weights, self.tensors)), None)

    def owner(self, key: str) -> OperatorId | None:
        """The operator that a tensor is listed under; an operator is its own."""
        heading = self.first[key].heading if key in self.first else None
        return heading if heading in self.graph.operators else None

    def short(self, name: str) -> str:
        """Drops the shared prefix, and what converters add."""
        return _BOILERPLATE.sub("", _own_path(name).removeprefix(self._prefix)) or name

    def _of(self, subgraph: Subgraph) -> list[Entry]:
        where = f" of subgraph {subgraph.index}" if len(self.graph.subgraphs) > 1 else ""
        entries = self._group(f"Inputs{where}", "inputs", [(id, "input") for id in subgraph.inputs])
        entries += self._operators([operator.id for operator in subgraph.operators], subgraph, ())
        listed = {entry.key for entry in entries}
        rest = [(id, "other") for id in subgraph.tensors if id not in listed]
        return entries + self._group(f"Other tensors{where}", "other", rest)

    def _operators(
        self, ids: Sequence[OperatorId], subgraph: Subgraph, within: tuple[str, ...]
    ) -> Iterator[Entry]:
        """A block stands where its last operator runs."""
        found = find_blocks(self.graph)
        blocks = found.innermost if within else found.outermost
        for id in ids:
            block, operator = blocks.get(id), self.graph.operators[id]
            if block is None or block.name in within:
                yield from self._group(id, operator.label, [*self._own(operator, subgraph)], within)
            elif id == block.operators[-1]:
                yield Entry(block.name, "", block.name, block.name.lower(), within)
                yield from self._operators(block.operators, subgraph, (*within, block.name))

    def _group(
        self,
        heading: str,
        title: str,
        members: Sequence[tuple[TensorId, str]],
        within: tuple[str, ...] = (),
    ) -> list[Entry]:
        if not members and heading not in self.graph.operators:
            return []
        title = " ".join([title, *within])
        entries = [Entry(heading, "", heading, title.lower(), within)]
        for id, role in dict(members).items():
            words = f"{self.graph.tensors[id].name} {id} {role} {title}"
            entries.append(Entry(id, role, heading, words.lower(), within))
        return entries

    def _own(self, operator: Operator, subgraph: Subgraph) -> Iterator[tuple[TensorId, str]]:
        spec = spec_for(operator)
        for _, slot, id in operator.uses():
            if id not in self.graph.writers and id not in subgraph.inputs:
                role = spec.role(operator, slot, self.graph)
                yield id, _ROLE_WORDS.get(role, role.value)
        yield from ((id, "gate") for id in operator.intermediates)
        yield from ((id, "output") for id in operator.outputs)


outline_of = lru_cache(maxsize=4)(Outline)  # Most edits keep the graph.


def abbreviate(words: str) -> str:
    """Without the long prefix of the recurrent operators, which crowds out what matters."""
    return words.replace("UNIDIRECTIONAL_SEQUENCE_", "")


def _own_path(name: str) -> str:
    """Without the further names that a converter joined with `;`, and without classes."""
    return _CLASS_PATH.sub("", name.partition(";")[0])


def _common_prefix(names: Iterable[str]) -> str:
    """The leading folders that a third of the names share, unless they are short anyway."""
    paths = [_own_path(name).split("/") for name in names]
    if sum(len("/".join(path)) for path in paths) <= _SHORT_NAME * len(paths):
        return ""
    needed = max(_FEWEST_FOR_PREFIX, len(paths) // 3)
    prefix: list[str] = []
    while True:
        depth = len(prefix)
        paths = [path for path in paths if len(path) > depth + 1 and path[:depth] == prefix]
        commonest = Counter(path[depth] for path in paths).most_common(1)
        if not commonest or commonest[0][1] < needed:
            return "".join(f"{folder}/" for folder in prefix)
        prefix.append(commonest[0][0])


class Term(NamedTuple):
    word: str
    by_reason: tuple[frozenset[TensorId], ...]  # These match whatever they are called.


class Listing(NamedTuple):
    """An outline after filtering and folding. It is cheap to compare, to avoid listing again."""

    outline: Outline
    within: frozenset[TensorId] | None
    terms: tuple[Term, ...]
    folded: frozenset[str]  # Headings, blocks among them.

    def entries(self) -> list[Entry]:
        entries = self.outline.entries
        if self.within is not None or self.terms:
            entries = self._under_headings(self._matching())
        if folded := self.folded:
            entries = [
                entry
                for entry in entries
                if (not entry.role or entry.heading not in folded)
                and folded.isdisjoint(entry.blocks)
            ]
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
        blocks: tuple[str, ...] = ()
        for entry in tensors:
            if entry.heading != heading:
                listed += [first[name] for name in entry.blocks if name not in blocks]
                heading, blocks = entry.heading, entry.blocks
                listed.append(first[heading])
            listed.append(entry)
        return listed
