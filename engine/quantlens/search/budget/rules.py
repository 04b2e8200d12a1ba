"""From a type for each operator to a few rules that a person can read."""

import glob
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Set
from functools import cache
from typing import Any

from quantlens.graph import Operator, OperatorId
from quantlens.passes import Prepared
from quantlens.recipe import Recipe, Rule, Selection

_SEPARATOR = re.compile(r"[/.;:]")
_LONGEST_READABLE = 50  # Converters join the names of all that they fuse.
_MARK = (("mode", "float"),)

Selector = tuple[str, str]  # "op" or "tensor", and its value.


class RuleWriter:
    def __init__(self, prepared: Prepared, keeps_graph: Callable[[Rule], bool]) -> None:
        self._prepared, self._keeps_graph = prepared, keeps_graph
        # A rule that reaches into a rewritten part, such as an LSTM cell, keeps its pass away.
        self._rewritten = {
            id
            for id, operator in prepared.source.operators.items()
            if id not in prepared.graph.operators and operator.kind not in ("DEQUANTIZE", "DENSIFY")
        }
        self._selected = cache(self._select)

    def rules(
        self, base: Mapping[str, Any], wanted: Mapping[str, Mapping[OperatorId, Any]]
    ) -> list[Rule]:
        """`wanted` has each setting's value by operator. One that it leaves out may get any."""
        settings: dict[Selector, dict[str, Any]] = {}
        for key, values in wanted.items():
            for value in Counter(values.values()).keys() - {base[key]}:
                group = [id for id, each in values.items() if each == value]
                for selector in self._cover(group, values.keys() - group):
                    settings.setdefault(selector, {})[key] = value
        order = {id: position for position, id in enumerate(self._prepared.graph.operators)}
        selectors = sorted(
            settings, key=lambda s: (min(map(order.__getitem__, self._selected(s))), s)
        )
        return [Rule.parse({by: name, **settings[by, name]}) for by, name in selectors]

    def _cover(self, group: list[OperatorId], others: Set[OperatorId]) -> Iterator[Selector]:
        """Selectors that reach all of `group` and none of `others`, so their order is free."""
        left = set(group)
        for id in group:
            if id not in left:
                continue
            selectors = [
                each
                for each in _selectors(self._prepared.graph.operators[id], self._prepared)
                if id in self._selected(each) and self._selected(each).isdisjoint(others)
            ]
            if selectors:
                best = max(selectors, key=lambda each: len(self._selected(each) & left))
                left -= self._selected(best)
                yield best

    def _select(self, selector: Selector) -> frozenset[OperatorId]:
        by, name = selector
        rule = Rule(op=name, settings=_MARK) if by == "op" else Rule(tensor=name, settings=_MARK)
        recipe, source = Recipe(rules=(rule,)), self._prepared.source
        reaches_in = self._rewritten & Selection(recipe, source).mode_rules.keys()
        if reaches_in and not self._keeps_graph(rule):
            return frozenset()
        return frozenset(self._prepared.selection(recipe).mode_rules)


def _selectors(operator: Operator, prepared: Prepared) -> list[Selector]:
    """The selectors that may reach an operator. The plainest come first, and so win ties."""
    tensors, ids = prepared.graph.tensors, operator.outputs[:1]
    names = [name for id in ids if (name := tensors[id].name)]
    selectors = [
        *(("tensor", name) for name in names),
        ("op", operator.display_kind),
        *(("tensor", pattern) for name in names for pattern in _patterns(name)),
    ]
    selectors.sort(key=lambda selector: len(selector[1]) > _LONGEST_READABLE)
    # Names can repeat; and an operator that a pass made may answer only to its weights.
    constants = [tensors[id] for id in operator.inputs if id and tensors[id].data]
    others = [*ids, *(name for each in constants[:1] for name in (each.name, each.id) if name)]
    return [*selectors, *(("tensor", name) for name in others)]


def _patterns(name: str) -> Iterator[str]:
    cuts = [match.start() for match in _SEPARATOR.finditer(name)]
    yield from (glob.escape(name[: cut + 1]) + "*" for cut in reversed(cuts[:8]))
    yield from ("*" + glob.escape(name[cut:]) for cut in cuts[-4:])
    yield glob.escape(name) + "*"
    yield from ("*" + glob.escape(name[cut:]) + "*" for cut in cuts[-1:])
    if len(cuts) > 1:
        yield "*" + glob.escape(name[cuts[-2] : cuts[-1]]) + "*"
    yield "*"
