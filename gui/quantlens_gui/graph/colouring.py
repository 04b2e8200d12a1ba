"""The ways to colour the graph: by precision, by error, or by time with the delegate's cuts."""

from PySide6.QtGui import QColor

from quantlens._util import text
from quantlens.explain.breakdown import OperatorCost
from quantlens_gui.graph.diagram import Node
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import theme

BY_TIME = "Time and cuts"
Legend = list[tuple[str, str]]  # Words, and the tone of their swatch.

_TONES = {"float": "amber_bars", "conversion": "bars", "edge": "bars", "unchanged": "bars"}
_GOOD_DB, _BAD_DB = 45.0, 10.0
_LARGE_SHARE = 0.15  # Of the time. From there on, a node has its strongest fill.


class Colouring:
    """By precision, which needs no figures."""

    def __init__(self, document: Document) -> None:
        self._document = document

    @property
    def is_stale(self) -> bool:
        return False

    def want(self, wanted: bool) -> None:
        """Start or stop the work that gives its figures."""

    def legend(self) -> Legend:
        return [
            ("integer", "accent_bars"),
            ("hybrid", "hybrid"),
            ("left in float", "amber_bars"),
            ("by design; conversions dashed", "bars"),
        ]

    def style(self, node: Node) -> tuple[QColor, int, str]:
        tone = "hybrid" if node.kind == "hybrid" else _TONES.get(node.kind, "accent_bars")
        return theme.colour(tone), 16 if tone == "bars" else 56, node.detail

    def explain(self, node: Node) -> str:
        """Why it has its colour, where that takes a sentence."""
        return ""


class _ByError(Colouring):
    def __init__(self, document: Document, own: bool) -> None:
        super().__init__(document)
        self._own = own

    @property
    def is_stale(self) -> bool:
        evaluation = self._document.evaluation
        return bool(evaluation.layers) and evaluation.layers_stale

    def want(self, wanted: bool) -> None:
        self._document.evaluation.want_layers(self, wanted)

    def legend(self) -> Legend:
        evaluation = self._document.evaluation
        if not evaluation.layers:
            return [(evaluation.why_not or "Measuring each layer…", "bars")]
        return [
            (f"{_GOOD_DB:.0f} dB or more", "accent_bars"),
            (f"{_BAD_DB:.0f} or less", "amber_bars"),
            ("not measured", "bars"),
        ]

    def style(self, node: Node) -> tuple[QColor, int, str]:
        layers = self._document.evaluation.layers
        errors = next((layers[id] for id in node.tensors if id in layers), None)
        error = None if errors is None else errors.own if self._own else errors.total
        if error is None:
            return theme.colour("bars"), 16, node.detail
        badness = min(max((_GOOD_DB - error) / (_GOOD_DB - _BAD_DB), 0), 1)
        colour = theme.colour("amber_bars" if badness > 0.5 else "accent_bars")
        strength = round(20 + 200 * abs(badness - 0.5) ** 1.5 * (2 if badness > 0.5 else 1))
        return colour, strength, text.decibels(error)


class _ByTime(Colouring):
    @property
    def is_stale(self) -> bool:
        costs = self._document.costs
        return costs.breakdown is not None and costs.is_stale

    def want(self, wanted: bool) -> None:
        self._document.costs.want(self, wanted)

    def legend(self) -> Legend:
        costs = self._document.costs
        if costs.breakdown is None:
            return [(costs.why_not or "Adding up the costs…", "bars")]
        return [
            ("deeper for more time, as estimated", "accent_bars"),
            ("a cut: the delegate or device declines it", "amber_bars"),
        ]

    def style(self, node: Node) -> tuple[QColor, int, str]:
        costs = self._costs(node)
        shares = [each.share for each in costs if each.share is not None]
        detail = f"{sum(shares):.1%} of the time" if shares else node.detail
        strength = round(16 + 110 * min(sum(shares) / _LARGE_SHARE, 1) ** 0.5)
        if cuts := sum(bool(each.cut) for each in costs):
            words = text.count(cuts, "cut") if node.block else "cut"
            return theme.colour("amber_bars"), max(strength, 56), f"{words} · {detail}"
        return theme.colour("accent_bars" if costs else "bars"), strength, detail

    def explain(self, node: Node) -> str:
        cuts = [each.cut for each in self._costs(node) if each.cut]
        more = [f"Open the block to see {len(cuts) - 1:,} more."] if len(cuts) > 1 else []
        return " ".join([*cuts[:1], *more])

    def _costs(self, node: Node) -> list[OperatorCost]:
        found = self._document.costs.breakdown
        known = found.operators if found else {}
        return [known[id] for id in node.operators if id in known]


def colourings(document: Document) -> dict[str, Colouring]:
    """By their titles."""
    return {
        "Precision": Colouring(document),
        "Own error": _ByError(document, own=True),
        "Built-up error": _ByError(document, own=False),
        BY_TIME: _ByTime(document),
    }
