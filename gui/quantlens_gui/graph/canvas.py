"""Painting a diagram, and moving about in it. Only what is on screen is drawn."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QHelpEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QWheelEvent,
)
from PySide6.QtWidgets import QToolTip, QWidget

from quantlens_gui.graph.diagram import COLUMN, LAYER, Diagram, Node
from quantlens_gui.kit import markup, theme

# A node's colour, how strongly it is filled from 0 to 255, and its second line.
Style = Callable[[Node], tuple[QColor, int, str]]

_BOX = QRectF(-88, -21, 176, 42)
_LEAST_ZOOM, _MOST_ZOOM, _LEAST_FOR_TEXT = 0.04, 2.0, 0.42
_ZOOM_KEYS = {Qt.Key.Key_Plus: 1.25, Qt.Key.Key_Equal: 1.25, Qt.Key.Key_Minus: 0.8}
_STEP_KEYS = {Qt.Key.Key_Down: 1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: -1, Qt.Key.Key_Left: -1}


class Canvas(QWidget):
    chosen = Signal(str)
    entered = Signal(int)  # A subgraph.

    def __init__(self, style: Style) -> None:
        super().__init__()
        self.diagram: Diagram | None = None
        self.zoom = 1.0
        self.selected: int | None = None
        self._style = style
        self._centre = QPointF()  # Of the view, in the diagram.
        self._pressed = self._last = QPointF()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setAccessibleName("Graph")

    def show_diagram(self, diagram: Diagram | None) -> None:
        old, self.diagram, self.selected = self.diagram, diagram, None
        if diagram and (old is None or old.subgraph != diagram.subgraph):
            self.fit(least=0.75)
        elif diagram and not self._visible().size:
            self.fit(least=self.zoom)
        self.update()

    def fit(self, least: float = _LEAST_ZOOM) -> None:
        """Show it all or, where that would be smaller than `least`, its start."""
        if self.diagram and self.diagram.nodes:
            centres = self.diagram.centres
            low, high = centres.min(0), centres.max(0)
            width, height = (high - low + (COLUMN + 20, LAYER + 20)).tolist()
            self.zoom = max(min(self.width() / width, self.height() / height, 1.0), least)
            x, y = (low + high) / 2
            x = x if width * self.zoom <= self.width() + 1 else centres[0][0]
            self._centre = QPointF(x, min(y, low[1] + self.height() / self.zoom / 2 - LAYER * 0.6))
            self.update()

    def follow(self, key: str | None) -> None:
        nodes = self.diagram.nodes if self.diagram else []
        if self.selected is None or nodes[self.selected].key != key:
            owners = (at for at, node in enumerate(nodes) if key in node.tensors)
            named = (at for at, node in enumerate(nodes) if key == node.key)
            self._mark(next(owners, next(named, None)))

    def place_of(self, at: int) -> QPointF:
        """A node's centre, on the screen."""
        assert self.diagram
        offset = QPointF(*self.diagram.centres[at]) - self._centre
        return QRectF(self.rect()).center() + offset * self.zoom

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        around = around or QRectF(self.rect()).center()
        held = self._in_diagram(around)
        self.zoom = min(max(self.zoom * factor, _LEAST_ZOOM), _MOST_ZOOM)
        self._centre += held - self._in_diagram(around)
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            self.zoom_by(1.0015 ** event.angleDelta().y(), event.position())
        else:
            self._centre -= QPointF(event.angleDelta()) / self.zoom
            self.update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed = self._last = event.position()

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self._centre -= (event.position() - self._last) / self.zoom
        self._last = event.position()
        self.update()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if (event.position() - self._pressed).manhattanLength() < 4:
            self._choose(self._node_at(event.position()))

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._enter(self._node_at(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _ZOOM_KEYS:
            self.zoom_by(_ZOOM_KEYS[key])
        elif key in _STEP_KEYS and self.diagram and self.diagram.nodes:
            at = 0 if self.selected is None else self.selected + _STEP_KEYS[key]
            self._choose(at % len(self.diagram.nodes))
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._enter(self.selected)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.diagram:
            at, words = self._node_at(QPointF(event.pos())), []
            if at is not None:
                node = self.diagram.nodes[at]
                words = [node.title, self._style(node)[2]]
                words += [f"Also reads {name}" for name in self.diagram.stubs.get(at, ())]
                words += ["Double-click to enter its subgraph."] * bool(node.callees)
            QToolTip.showText(event.globalPos(), markup.tooltip(*words), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:  # Qt crashes if an exception leaves a painter open.
            self._paint(painter)

    def _paint(self, painter: QPainter) -> None:
        if self.diagram is None:
            painter.setPen(theme.colour("muted"))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Laying out the graph…")
            return
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, self.zoom >= _LEAST_FOR_TEXT / 2)
        painter.translate(QRectF(self.rect()).center())
        painter.scale(self.zoom, self.zoom)
        painter.translate(-self._centre)
        self._paint_edges(painter, self.diagram)
        for at in self._visible().tolist():
            self._paint_node(painter, self.diagram, at)

    def _paint_edges(self, painter: QPainter, diagram: Diagram) -> None:
        reach, edges = self.height() / self.zoom / 2, list(diagram.edges)
        tops, bottoms = (diagram.spans - self._centre.y()).T
        for at in np.flatnonzero((tops < reach) & (bottoms > -reach)):
            edge = edges[at]
            start, end = (QPointF(*diagram.centres[node]) for node in edge)
            points = [start + QPointF(0, _BOX.bottom())]
            for x, y in diagram.layout.bends.get(edge, ()):
                points += [
                    QPointF(x * COLUMN, y * LAYER + dy) for dy in (_BOX.top(), _BOX.bottom())
                ]
            points.append(end + QPointF(0, _BOX.top()))
            path = QPainterPath(points[0])
            for above, below in pairwise(points):
                middle = (above.y() + below.y()) / 2
                path.cubicTo(QPointF(above.x(), middle), QPointF(below.x(), middle), below)
            tone = "amber_bars" if diagram.edges[edge] else "bars"
            painter.strokePath(path, QPen(theme.colour(tone), 1.4 if self.zoom > 0.7 else 0))

    def _paint_node(self, painter: QPainter, diagram: Diagram, at: int) -> None:
        node, box = diagram.nodes[at], _BOX.translated(*diagram.centres[at])
        colour, strength, detail = self._style(node)
        if self.zoom < _LEAST_FOR_TEXT:
            painter.fillRect(box, theme.colour("text") if at == self.selected else colour)
            return
        pen = QPen(colour, 1.2)
        if at == self.selected:
            pen = QPen(theme.colour("text"), 2.4)
        elif node.kind == "conversion":
            pen.setStyle(Qt.PenStyle.DashLine)
        painter.setPen(pen)
        painter.setBrush(QColor(colour.red(), colour.green(), colour.blue(), strength))
        radius = _BOX.bottom() if node.kind in ("edge", "conversion") else 6
        painter.drawRoundedRect(box, radius, radius)
        inner = box.adjusted(9, 4, -9, -20)
        _write(painter, inner, node.title + " »" * bool(node.callees), "text", 12)
        _write(painter, inner.translated(0, 16), detail, "muted", 11)
        if names := diagram.stubs.get(at):
            stub = QRectF(box.center().x() + 8, box.top() - 16, 90, 15)
            _write(painter, stub, "↓ " + ", ".join(name[-24:] for name in names), "muted", 10)

    def _visible(self) -> np.ndarray:
        assert self.diagram
        reach = np.array([self.width(), self.height()]) / self.zoom / 2 + (COLUMN / 2, LAYER / 2)
        offsets = np.abs(self.diagram.centres - (self._centre.x(), self._centre.y()))
        return np.flatnonzero((offsets < reach).all(axis=1))

    def _in_diagram(self, point: QPointF) -> QPointF:
        return self._centre + (point - QRectF(self.rect()).center()) / self.zoom

    def _node_at(self, point: QPointF) -> int | None:
        if self.diagram is None:
            return None
        spot, centres = self._in_diagram(point), self.diagram.centres
        hits = (
            at for at in self._visible().tolist() if _BOX.translated(*centres[at]).contains(spot)
        )
        return next(hits, None)

    def _mark(self, at: int | None) -> None:
        self.selected = at
        inside = QRectF(self.rect()).adjusted(60, 20, -60, -20)
        if self.diagram and at is not None and not inside.contains(self.place_of(at)):
            x, y = self.diagram.centres[at]
            sideways = not inside.left() < self.place_of(at).x() < inside.right()
            self._centre = QPointF(x if sideways else self._centre.x(), y)
        self.update()

    def _choose(self, at: int | None) -> None:
        if self.diagram and at is not None:
            self._mark(at)
            self.chosen.emit(self.diagram.nodes[at].key)

    def _enter(self, at: int | None) -> None:
        if self.diagram and at is not None and (callees := self.diagram.nodes[at].callees):
            self.entered.emit(callees[-1])  # A loop's body, not its condition.


def _write(painter: QPainter, box: QRectF, words: str, tone: str, pixels: int) -> None:
    painter.setFont(theme.font(pixels, bold=tone == "text"))
    painter.setPen(theme.colour(tone))
    shown = painter.fontMetrics().elidedText(words, Qt.TextElideMode.ElideMiddle, int(box.width()))
    painter.drawText(box, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextSingleLine, shown)
