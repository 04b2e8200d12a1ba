"""Painting a diagram, in its own coordinates. Only what is in view is drawn."""

from collections.abc import Callable, Set
from itertools import pairwise

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen

from quantlens_gui.graph.diagram import COLUMN, LAYER, Diagram, Node
from quantlens_gui.widgets import theme

# A node's colour, how strongly it is filled from 0 to 255, and its second line.
Style = Callable[[Node], tuple[QColor, int, str]]

_BOX = QRectF(-98, -21, 196, 42)
_MIN_ZOOM_FOR_TEXT = 0.42


class Drawing:
    def __init__(self, diagram: Diagram, style: Style) -> None:
        self.diagram, self._style = diagram, style
        self._edges = list(diagram.edges)
        self._paths: dict[int, QPainterPath] = {}  # Of the edges that have been in view.

    def nodes_in(self, area: QRectF) -> list[int]:
        reach = np.add(area.size().toTuple(), (COLUMN, LAYER)) / 2
        offsets = np.abs(self.diagram.centres - area.center().toTuple())
        return np.flatnonzero((offsets < reach).all(axis=1)).tolist()

    def node_at(self, spot: QPointF) -> int | None:
        near = self.nodes_in(QRectF(spot, spot))
        return next((at for at in near if self._box(at).contains(spot)), None)

    def paint(
        self,
        painter: QPainter,
        area: QRectF,
        zoom: float,
        marked: int | None,
        group: Set[str],
    ) -> None:
        """`marked` is the selected node, and `group` has the operators selected with it."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, zoom >= _MIN_ZOOM_FOR_TEXT / 2)
        width = 1.4 if zoom > 0.7 else 0  # Qt draws a width of 0 as one pixel, which is quickest.
        pens = [QPen(theme.colour(tone), width) for tone in ("bars", "amber_bars")]
        tops, bottoms = self.diagram.spans.T
        for at in np.flatnonzero((tops < area.bottom()) & (bottoms > area.top())).tolist():
            if at not in self._paths:
                self._paths[at] = self._path(at)
            painter.strokePath(self._paths[at], pens[self.diagram.edges[self._edges[at]]])
        for at in self.nodes_in(area):
            operators = self.diagram.nodes[at].operators
            selected = not group.isdisjoint(operators) if group else at == marked
            if zoom >= _MIN_ZOOM_FOR_TEXT:
                self._paint_node(painter, at, selected)
            else:
                colour = self._style(self.diagram.nodes[at])[0]
                painter.fillRect(self._box(at), theme.colour("text") if selected else colour)

    def _box(self, at: int) -> QRectF:
        return _BOX.translated(*self.diagram.centres[at].tolist())

    def _path(self, at: int) -> QPainterPath:
        edge, top, bottom = self._edges[at], _BOX.top(), _BOX.bottom()
        (start_x, start_y), (end_x, end_y) = (self.diagram.centres[n].tolist() for n in edge)
        points = [(start_x, start_y + bottom)]
        for x, y in self.diagram.layout.bends.get(edge, ()):
            points += [(x * COLUMN, y * LAYER + top), (x * COLUMN, y * LAYER + bottom)]
        points.append((end_x, end_y + top))
        path = QPainterPath(QPointF(*points[0]))
        for (above_x, above_y), (x, y) in pairwise(points):
            middle = (above_y + y) / 2
            path.cubicTo(above_x, middle, x, middle, x, y)
        return path

    def _paint_node(self, painter: QPainter, at: int, selected: bool) -> None:
        node, box = self.diagram.nodes[at], self._box(at)
        colour, strength, detail = self._style(node)
        pen = QPen(theme.colour("text"), 2.4) if selected else QPen(colour, 1.2)
        if node.kind == "conversion" and not selected:
            pen.setStyle(Qt.PenStyle.DashLine)
        painter.setPen(pen)
        painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), strength))
        radius = _BOX.bottom() if node.kind in ("edge", "conversion") else 6
        painter.drawRoundedRect(box, radius, radius)
        inner = box.adjusted(9, 4, -9, -20)
        _write(
            painter,
            inner,
            f"{node.title} »" if node.callees or node.block else node.title,
            "text",
            12,
        )
        _write(painter, inner.translated(0, 16), detail, "muted", 11)
        if names := self.diagram.stubs.get(at):
            stub = QRectF(box.center().x() + 8, box.top() - 16, 90, 15)
            _write(painter, stub, "↓ " + ", ".join(name[-24:] for name in names), "muted", 10)


def _write(painter: QPainter, box: QRectF, words: str, tone: str, pixels: int) -> None:
    painter.setFont(theme.font(pixels, bold=tone == "text"))
    painter.setPen(theme.colour(tone))
    shown = painter.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, int(box.width()))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, shown)
