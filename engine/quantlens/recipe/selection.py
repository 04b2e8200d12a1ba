"""What a recipe's rules select in a graph."""

import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from quantlens.blocks import find_blocks, find_caches
from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.ops.sharing import Reader, Sharing, shared_weights
from quantlens.recipe.recipe import Recipe
from quantlens.recipe.rule import HandRange, Rule
from quantlens.recipe.settings import Settings
from quantlens.recipe.settings.declare import WITH_SYMMETRIC_WEIGHTS

T = TypeVar("T")

BY_SEARCH = 0  # The number of every rule that the search added.
# The settings, apart from the mode, that decide how a layer's weights are stored.
_OF_WEIGHTS = ("weight_bits", "block_size", "per_channel", "min_elements", "skip_shared_weights")

# Every edit selects again, and must not search a large model again for each rule.
_SEARCHES: WeakKeyDictionary[Graph, dict[Hashable, Any]] = WeakKeyDictionary()


class Selection:
    """Rules are numbered from 1, as users see them."""

    def __init__(
        self,
        recipe: Recipe,
        graph: Graph,
        source: Graph | None = None,
        became: Mapping[TensorId, Sequence[TensorId]] | None = None,
        made_with: Mapping[TensorId, Sequence[TensorId]] | None = None,
        widened: Iterable[OperatorId] = (),
    ) -> None:
        """A rule that names a tensor of `source` follows it to what it `became` in `graph`.

        Where a pass took a tensor's writer apart, a rule's settings also hold for the writers of
        the tensors that it is now `made_with`. The `widened` operators start from int16x8.
        """
        self.recipe = recipe
        self._graph = graph
        self._source = source or graph
        self._became = became or {}
        self.made_with = made_with or {}
        self.sharing: Sharing = shared_weights(graph) if recipe.settings.share_weights else {}
        self._settings = dict.fromkeys(widened, replace(recipe.settings, mode="int16x8"))
        self.mode_rules: dict[OperatorId, int] = {}
        self.ranges: dict[TensorId, tuple[HandRange, int]] = {}
        self.edge_types: dict[TensorId, str] = {}
        self.named: dict[TensorId, int] = {}  # The tensors that a rule selects by name.
        self.unmatched: list[int] = []
        own = (rule for rule in recipe.rules if not rule.by_search)
        for rule in (rule for rule in recipe.rules if rule.by_search):
            self._add(rule, BY_SEARCH)
        for number, rule in enumerate(own, start=1):
            if rule.enabled:
                self._add(rule, number)

    def settings(self, operator: Operator) -> Settings:
        return self._settings.get(operator.id, self.recipe.settings)

    @property
    def ruled(self) -> Collection[OperatorId]:
        """The operators that have settings of their own."""
        return self._settings.keys()

    @cached_property
    def around_named(self) -> frozenset[OperatorId]:
        """The operators that read or write a tensor which a rule names, or gives a range."""
        return frozenset(each.id for each in self._graph.around(*self.named, *self.ranges))

    @cached_property
    def kind_rules(self) -> Mapping[str, int]:
        """For each kind of operator that the user's rules select, in lower case, the first rule."""
        own = enumerate((rule for rule in self.recipe.rules if not rule.by_search), start=1)
        return {rule.op.lower(): at for at, rule in reversed([*own]) if rule.enabled and rule.op}

    @cached_property
    def apart_from_ranges(self) -> Hashable:
        """Equal for two selections in one graph that differ only in their hand ranges."""
        rules = enumerate(self.recipe.rules, start=1)
        return self.recipe.settings, *(
            (number, replace(rule, range=None))
            for number, rule in rules
            if rule.enabled and (rule.settings or rule.edge_type)
        )

    def _add(self, rule: Rule, number: int) -> None:
        if rule.names:
            tensors = [id for name in rule.names for id in self._tensors(name)]
            parts = [part for id in tensors for part in self.made_with.get(id, ())]
            operators = [each for id in (*tensors, *parts) for each in self._graph.owners(id)]
            self.named.update(dict.fromkeys(tensors, number))
        else:
            if rule.block:
                operators = _cached(_in_blocks, self._graph, rule.block)
            else:
                operators = _cached(_of_kind, self._graph, str(rule.op).lower())
            tensors = [id for operator in operators for id in operator.outputs]
        if not tensors and not operators:
            self.unmatched.append(number)

        overrides = dict(rule.settings)
        self._override(operators, overrides, number)
        if self.sharing:
            self._override_sharers(operators, overrides, number)
        if rule.range:
            copies = [each.weights.id for id in tensors for each in self._readers_of(id)]
            self.ranges.update(dict.fromkeys((*tensors, *copies), (rule.range, number)))
        if rule.edge_type:
            ends = [end for id in tensors for end in find_caches(self._graph).get(id, [id])]
            self.edge_types.update(dict.fromkeys(ends, rule.edge_type))

    def _override(
        self, operators: Iterable[Operator], overrides: Mapping[str, Any], number: int
    ) -> None:
        overridden = cache(lambda settings: replace(settings, **overrides))
        for operator in operators if overrides else ():
            self._settings[operator.id] = overridden(self.settings(operator))
            if "mode" in overrides:
                self.mode_rules[operator.id] = number

    def _override_sharers(
        self, operators: Iterable[Operator], overrides: Mapping[str, Any], number: int
    ) -> None:
        """What a rule says about a layer's weights holds for every layer that reads those."""
        layers = [each.layer for op in operators for each in self.sharing.get(op.id, ())]
        of_weights = {key: value for key, value in overrides.items() if key in _OF_WEIGHTS}
        self._override(layers, of_weights, number)
        if mode := overrides.get("mode"):
            modes = WITH_SYMMETRIC_WEIGHTS if mode in WITH_SYMMETRIC_WEIGHTS else (mode,)
            unlike = [each for each in layers if self.settings(each).mode not in modes]
            self._override(unlike, {"mode": mode}, number)

    def _readers_of(self, weights: TensorId) -> Sequence[Reader]:
        """Where a tensor is shared weights, all the layers that read its bytes."""
        groups = (self.sharing.get(each.id, ()) for each in self._graph.readers(weights))
        return next((group for group in groups if any(r.weights.id == weights for r in group)), ())

    def _tensors(self, pattern: str) -> Iterator[TensorId]:
        graphs = self._source, self._graph
        names = pattern, unicodedata.normalize("NFC", pattern)  # macOS types accents apart.
        ids = [id for name in names for graph in graphs for id in graph.names.get(name, ())]
        ids = ids or [pattern for graph in graphs if pattern in graph.tensors]
        ids = ids or [id for graph in graphs for id in _cached(_matching, graph, pattern)]
        for id in dict.fromkeys(ids):
            yield from [id] if id in self._graph.tensors else self._became.get(id, ())


def _cached(search: Callable[[Graph, str], list[T]], graph: Graph, text: str) -> list[T]:
    searches = _SEARCHES.setdefault(graph, {})
    if (search, text) not in searches:
        searches[search, text] = search(graph, text)
    return list(searches[search, text])


def _of_kind(graph: Graph, kind: str) -> list[Operator]:
    operators = graph.operators.values()
    return [each for each in operators if kind in (each.kind.lower(), each.display_kind.lower())]


def _in_blocks(graph: Graph, selector: str) -> list[Operator]:
    blocks = find_blocks(graph).selected_by(selector)
    return [graph.operators[id] for block in blocks for id in block.operators]


def _matching(graph: Graph, glob: str) -> list[TensorId]:
    return [id for name, ids in graph.names.items() if fnmatchcase(name, glob) for id in ids]
