"""Painting each kind of panel in a drawing."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen, QTextDocument

from quantlens._util import text
from quantlens.metrics.drawing import Bars, Box, Curves, Mark, Panel, Picture, Words
from quantlens_gui.widgets import markup, theme

_TONES = {Mark.SAME: "accent", Mark.DIFFERS: "amber_bars", Mark.LABEL: "hybrid", Mark.PLAIN: "bars"}
# A photo is the same in both themes, so what is drawn on it is too.
_ON_PHOTO = {
    Mark.SAME: "#5CB0FF",
    Mark.DIFFERS: "#FFB340",
    Mark.LABEL: "#5FE3B0",
    Mark.PLAIN: "#FFFFFF",
}
_INK = "#10141B"
_INSET, _BAR_PITCH, _MANY_DOTS = 8, 30, 50
_PIXELS_A_CAPTION = 8000
_FLAGS = Qt.AlignmentFlag


def colour_of(mark: Mark | str) -> QColor:
    return theme.colour(_TONES[mark]) if isinstance(mark, Mark) else QColor(mark)


def paint_panel(painter: QPainter, area: QRectF, panel: Panel) -> None:
    painter.save()
    painter.setClipRect(area)
    if not isinstance(panel, Picture):
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(theme.colour("band"))
        painter.drawRoundedRect(area, 5, 5)
        area = area.adjusted(_INSET, _INSET - 2, -_INSET, 2 - _INSET)
    match panel:
        case Picture():
            _paint_picture(painter, area, panel)
        case Bars():
            _paint_bars(painter, area, panel)
        case Curves():
            _paint_curves(painter, area, panel)
        case Words():
            _paint_words(painter, area, panel)
    painter.restore()


def _paint_picture(painter: QPainter, area: QRectF, picture: Picture) -> None:
    height, width, _ = picture.pixels.shape
    content = picture.pixels.tobytes()  # The image only borrows these.
    # A small picture shows its true pixels.
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, area.width() < 4 * width)
    painter.drawImage(area, QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for box in picture.boxes:
        for colour, thickness in (_INK, 3), (_ON_PHOTO[box.mark], 1.8):
            painter.setPen(QPen(QColor(colour), thickness))
            painter.drawRect(_rectangle(area, box))
    _paint_captions(painter, area, picture)
    radius = 1.5 if len(picture.dots) > _MANY_DOTS else 3.5
    painter.setPen(QPen(QColor(_INK), radius / 4))
    for dot in picture.dots:
        painter.setBrush(QColor(_ON_PHOTO[dot.mark]))
        painter.drawEllipse(_point(area, dot.x, dot.y), radius, radius)


def _paint_captions(painter: QPainter, area: QRectF, picture: Picture) -> None:
    """Best first. Those that would cover another, or much of the photo, are left out."""
    painter.setFont(theme.font(10))
    taken: list[QRectF] = []
    most = area.width() * area.height() / _PIXELS_A_CAPTION
    for box in reversed(picture.boxes):
        corner = _point(area, box.left, box.top)
        width, height = painter.fontMetrics().horizontalAdvance(box.caption) + 6, 13
        left = max(min(corner.x() - 1, area.right() - width), area.left())
        tag = QRectF(left, max(corner.y() - height, area.top()), width, height)
        if len(taken) < most and not any(map(tag.intersects, taken)):
            taken.append(tag)
            painter.fillRect(tag, QColor(_ON_PHOTO[box.mark]))
            painter.setPen(QColor(_INK))
            painter.drawText(tag, _FLAGS.AlignCenter, box.caption)


def _paint_bars(painter: QPainter, area: QRectF, panel: Bars) -> None:
    if not panel.bars:
        painter.setPen(theme.colour("muted"))
        painter.drawText(area, _FLAGS.AlignCenter, "Nothing is found.")
        return
    pitch = min(max(area.height() / len(panel.bars), 20), _BAR_PITCH)
    for at, bar in enumerate(panel.bars):
        line = QRectF(area.left(), area.top() + at * pitch, area.width(), 16)
        painter.setFont(theme.font(12, bold=bar.mark is Mark.DIFFERS))
        metrics = painter.fontMetrics()
        room = int(line.width()) - metrics.horizontalAdvance(bar.figure) - _INSET
        painter.setPen(theme.colour("amber" if bar.mark is Mark.DIFFERS else "text"))
        name = metrics.elidedText(bar.name, Qt.TextElideMode.ElideRight, room)
        painter.drawText(line, _FLAGS.AlignVCenter | Qt.TextFlag.TextSingleLine, name)
        painter.drawText(line, _FLAGS.AlignVCenter | _FLAGS.AlignRight, bar.figure)
        track = QRectF(line.left(), line.bottom() + 1, line.width(), 3)
        painter.fillRect(track, theme.colour("line"))
        track.setWidth(bar.share * line.width())
        painter.fillRect(track, colour_of(bar.mark))


def _paint_curves(painter: QPainter, area: QRectF, panel: Curves) -> None:
    painter.setFont(theme.font(10))
    painter.setPen(theme.colour("muted"))
    painter.drawText(area, _FLAGS.AlignTop, text.number(panel.high, 3))
    painter.drawText(area, _FLAGS.AlignBottom, text.number(panel.low, 3))
    area = area.adjusted(0, 14, 0, -14)
    for heights, mark in panel.curves:
        last = max(len(heights) - 1, 1)
        painter.setPen(QPen(colour_of(mark), 1))
        painter.drawPolyline(
            [_point(area, at / last, 1 - each) for at, each in enumerate(heights.tolist())]
        )


def _paint_words(painter: QPainter, area: QRectF, panel: Words) -> None:
    spans = (
        markup.toned(word.text, "amber", bold=True)
        if word.mark is Mark.DIFFERS
        else markup.toned(word.text)
        for word in panel.words
    )
    document = QTextDocument(defaultFont=theme.font(12), documentMargin=0)
    document.setHtml(f'<div style="white-space:pre-wrap">{"".join(spans)}</div>')
    document.setTextWidth(area.width())
    painter.translate(area.topLeft())
    document.drawContents(painter)


def _point(area: QRectF, x: float, y: float) -> QPointF:
    return QPointF(area.left() + x * area.width(), area.top() + y * area.height())


def _rectangle(area: QRectF, box: Box) -> QRectF:
    return QRectF(_point(area, box.left, box.top), _point(area, box.right, box.bottom))
