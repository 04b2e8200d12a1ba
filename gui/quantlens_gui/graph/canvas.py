"""The graph's canvas: panning, zooming and selecting nodes."""

from collections.abc import Callable

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PySide6.QtWidgets import QToolTip, QWidget

from quantlens_gui.graph.diagram import COLUMN, LAYER, Diagram, Node
from quantlens_gui.graph.drawing import Drawing, Style
from quantlens_gui.widgets import markup, theme
from quantlens_gui.widgets.focus import mark_as_main

_MIN_ZOOM, _MAX_ZOOM = 0.04, 2.0
_STALE_OPACITY = 0.4
_ZOOM_KEYS = {Qt.Key.Key_Plus: 1.25, Qt.Key.Key_Equal: 1.25, Qt.Key.Key_Minus: 0.8}
_STEP_KEYS = {Qt.Key.Key_Down: 1, Qt.Key.Key_Right: 1, Qt.Key.Key_Up: -1, Qt.Key.Key_Left: -1}


class Canvas(QWidget):
    chosen = Signal(str)
    several_chosen = Signal(list)  # Shift takes a range in running order, and Ctrl one more.
    entered = Signal(int)  # A subgraph.
    opened = Signal(str)  # The name of a block.

    def __init__(self, style: Style, explain: Callable[[Node], str]) -> None:
        super().__init__()
        self._explain = explain
        self.stale = False
        self.zoom = 1.0
        self.selected: int | None = None
        self.group: frozenset[str] = frozenset()
        self._anchor: int | None = None  # Where a range starts.
        self._style = style
        self._drawing: Drawing | None = None
        self._centre = QPointF()  # Of the view, in the diagram.
        self._pressed = self._last = QPointF()
        mark_as_main(self)
        self.setAccessibleName("Graph")

    @property
    def diagram(self) -> Diagram | None:
        return self._drawing.diagram if self._drawing else None

    def show_diagram(self, diagram: Diagram | None) -> None:
        old, self.selected, self._anchor = self.diagram, None, None
        self._drawing = Drawing(diagram, self._style) if diagram else None
        if diagram and (old is None or old.subgraph != diagram.subgraph):
            self.fit(least=0.75)
        elif self._drawing and not self._drawing.nodes_in(self._in_view):
            self.fit(least=self.zoom)
        self.update()

    def fit(self, least: float = _MIN_ZOOM) -> None:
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
        diagram = self.diagram
        if diagram and (self.selected is None or diagram.nodes[self.selected].key != key):
            self._anchor = diagram.node_of.get(key or "")
            self._mark(self._anchor)

    def place_of(self, at: int) -> QPointF:
        """A node's centre, on the screen."""
        assert self.diagram
        offset = QPointF(*self.diagram.centres[at]) - self._centre
        return QRectF(self.rect()).center() + offset * self.zoom

    def zoom_by(self, factor: float, around: QPointF | None = None) -> None:
        around = around or QRectF(self.rect()).center()
        held = self._in_diagram(around)
        self.zoom = min(max(self.zoom * factor, _MIN_ZOOM), _MAX_ZOOM)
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
            self._choose(self._node_at(event.position()), event.modifiers())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._enter(self._node_at(event.position()))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _ZOOM_KEYS:
            self.zoom_by(_ZOOM_KEYS[key])
        elif key in _STEP_KEYS and self.diagram and self.diagram.nodes:
            at = 0 if self.selected is None else self.selected + _STEP_KEYS[key]
            self._choose(at % len(self.diagram.nodes), event.modifiers())
        elif key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._enter(self.selected)
        else:
            super().keyPressEvent(event)

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self.diagram:
            at, words = self._node_at(QPointF(event.pos())), []
            if at is not None:
                node = self.diagram.nodes[at]
                words = [node.title, self._style(node)[2], self._explain(node)]
                words += [f"Also reads {name}" for name in self.diagram.stubs.get(at, ())]
                if node.callees:
                    words.append("Double-click to enter its subgraph.")
                if node.block:
                    words.append("Double-click to show its operators.")
            QToolTip.showText(event.globalPos(), markup.tooltip(*words), self)
            return True
        return super().event(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:  # Qt crashes if an exception leaves a painter open.
            if self._drawing is None:
                painter.setPen(theme.colour("muted"))
                painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, "Laying out the graph…")
                return
            painter.setOpacity(_STALE_OPACITY if self.stale else 1)
            painter.translate(QRectF(self.rect()).center())
            painter.scale(self.zoom, self.zoom)
            painter.translate(-self._centre)
            self._drawing.paint(painter, self._in_view, self.zoom, self.selected, self.group)

    @property
    def _in_view(self) -> QRectF:
        screen = QRectF(self.rect())
        return QRectF(self._in_diagram(screen.topLeft()), self._in_diagram(screen.bottomRight()))

    def _in_diagram(self, point: QPointF) -> QPointF:
        return self._centre + (point - QRectF(self.rect()).center()) / self.zoom

    def _node_at(self, point: QPointF) -> int | None:
        return self._drawing.node_at(self._in_diagram(point)) if self._drawing else None

    def _mark(self, at: int | None) -> None:
        self.selected = at
        inside = QRectF(self.rect()).adjusted(60, 20, -60, -20)
        if self.diagram and at is not None and not inside.contains(self.place_of(at)):
            x, y = self.diagram.centres[at]
            sideways = not inside.left() < self.place_of(at).x() < inside.right()
            self._centre = QPointF(x if sideways else self._centre.x(), y)
        self.update()

    def _choose(self, at: int | None, modifiers: Qt.KeyboardModifier) -> None:
        if self.diagram is None or at is None:
            return
        nodes, anchor = self.diagram.nodes, at if self._anchor is None else self._anchor
        node = nodes[at]
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            spanned = nodes[min(anchor, at) : max(anchor, at) + 1]
            group = {id for each in spanned for id in each.operators}
        elif modifiers & Qt.KeyboardModifier.ControlModifier:
            group, anchor = {*(self.group or nodes[anchor].operators)} ^ {*node.operators}, at
        else:
            group, anchor = {node.block.name} if node.block else set(), at
        self._mark(at)
        self.chosen.emit(node.key)
        self._anchor = anchor
        self.several_chosen.emit(list(group))

    def _enter(self, at: int | None) -> None:
        node = self.diagram.nodes[at] if self.diagram and at is not None else None
        if node and node.block:
            self.opened.emit(node.block.name)
        elif node and node.callees:
            self.entered.emit(node.callees[-1])  # A loop's body, not its condition.
