"""Edits that write rules."""


from quantlens.plan import Status
from quantlens.reasons import ranges, weights
from quantlens.recipe import HandRange, Recipe, Rule
from quantlens.report import Snapshot
from quantlens.stats import TensorStats
from quantlens_gui.state.document import Document


def can_set_range(snapshot: Snapshot, id: str) -> bool:
    decision = snapshot.decision(id)
    locked = decision.reasons[0].cause in (ranges.FIXED, weights.BIAS, weights.HALF)
    return decision.status is Status.QUANTIZED and not locked


def hand_range(snapshot: Snapshot, id: str) -> HandRange | None:
    return snapshot.selection.ranges.get(id, (None,))[0]


def percentile_range(stats: TensorStats, percentile: float) -> HandRange:
    tail = (1 - percentile / 100) / 2
    return HandRange(stats.quantile(tail), stats.quantile(1 - tail))


def _with_range(document: Document, id: str, range: HandRange) -> Recipe:
    name = document.view.snapshot.name_of(id)
    rules = [rule for rule in document.recipe.rules if not (rule.tensor == name and rule.range)]
    rules += [Rule(tensor=name, range=range)] * (range != (None, None))
    return document.recipe.with_rules(rules)


def with_bound(document: Document, id: str, side: int, value: float | None) -> Recipe:
    hand = hand_range(document.view.snapshot, id) or HandRange(None, None)
    return _with_range(document, id, hand._replace(**{hand._fields[side]: value}))


def set_range(document: Document, id: str, range: HandRange) -> None:
    document.edit(_with_range(document, id, range))
