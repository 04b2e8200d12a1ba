"""A few samples side by side, as pictures, curves or tokens."""

from collections.abc import Sequence
from itertools import groupby

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, QSizeF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from quantlens.data.preview import LABEL_COLOUR, SHOWN, Tile
from quantlens.graph import Array
from quantlens_gui.widgets import markup, theme
from quantlens_gui.widgets.basic import GAP

_COLUMNS, _CAPTION, _INSET = 4, 20, 6
_MAX_ASPECT = 3
_TEXT_COLUMNS, _TOKEN_HEIGHT = 3, 16
_CURVE_TONES = "accent", "amber", "bars", "text"


class SampleTiles(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.tiles: Sequence[Tile] = ()
        self.setAccessibleName("Samples")
        self.setMinimumSize(QSize(480, 240))

    def show_tiles(self, tiles: Sequence[Tile]) -> None:
        self.tiles = tiles
        self.update()

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent):
            under = (t for at, t in enumerate(self.tiles) if self.cell(at).contains(event.pos()))
            tips = (tip for tile in under for tip in (tile.name, " ".join(tile.tokens or ())))
            QToolTip.showText(event.globalPos(), markup.tooltip(*tips))
            return True
        return super().event(event)

    def cell(self, at: int) -> QRectF:
        columns = _TEXT_COLUMNS if self.tiles and self.tiles[0].tokens else _COLUMNS
        width, height = (self.width() + GAP) / columns, self.height() / (SHOWN // columns)
        return QRectF(at % columns * width, at // columns * height, width - GAP, height)

    def paintEvent(self, event: QPaintEvent) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setFont(theme.font(11))
        painter.setOpacity(1 if self.isEnabled() else 0.45)  # About to be replaced.
        for at, tile in enumerate(self.tiles):
            cell = self.cell(at)
            area = cell.adjusted(0, 0, 0, -_CAPTION - 2)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("band"))
            painter.drawRoundedRect(area, 5, 5)
            inner = area.adjusted(_INSET, _INSET, -_INSET, -_INSET)
            if tile.tokens:
                _paint_tokens(painter, inner, tile.tokens)
            elif tile.picture is not None:
                _paint_boxes(painter, _paint_picture(painter, inner, tile.picture), tile.boxes)
            elif tile.curves is not None:
                _paint_curves(painter, inner, tile.curves)
            caption = painter.fontMetrics().elidedText(
                tile.caption, Qt.TextElideMode.ElideMiddle, int(cell.width())
            )
            painter.setPen(theme.colour("muted"))
            below = QRectF(cell.left(), area.bottom(), cell.width(), _CAPTION - 2)
            painter.drawText(below, Qt.AlignmentFlag.AlignCenter, caption)


def _paint_picture(painter: QPainter, area: QRectF, picture: Array) -> QRectF:
    """Returns where it lies."""
    height, width, _ = picture.shape
    content = picture.tobytes()  # The image only borrows these.
    image = QImage(content, width, height, 3 * width, QImage.Format.Format_RGB888)
    zoom = min(area.width() / width, area.height() / height)
    target = QRectF(0, 0, width * zoom, height * zoom)
    if height > _MAX_ASPECT * width or width > _MAX_ASPECT * height:
        target = QRectF(area)  # Most likely a spectrogram, which has no proportions to keep.
    target.moveCenter(area.center())
    # A small input shows its true pixels.
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, zoom < 2)
    painter.drawImage(target, image)
    return target


def _paint_boxes(painter: QPainter, area: QRectF, boxes: Sequence[Sequence[float]]) -> None:
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.setPen(QPen(QColor(*LABEL_COLOUR), 1.5))
    for left, top, right, bottom in boxes:
        corner = area.topLeft() + QPointF(left * area.width(), top * area.height())
        size = QSizeF((right - left) * area.width(), (bottom - top) * area.height())
        painter.drawRect(QRectF(corner, size))


def _paint_tokens(painter: QPainter, area: QRectF, tokens: Sequence[str]) -> None:
    """Each on a plate of its own. A long run of one token, such as the padding, is counted."""
    place = area.topLeft()
    for token, run in groupby(tokens):
        count, shown = len(list(run)), " ".join(token.split()) or repr(token)
        for words in [f"{shown} × {count}"] if count > 2 else [shown] * count:
            width = min(painter.fontMetrics().horizontalAdvance(words) + 6, area.width())
            if place.x() + width > area.right():
                place = QPointF(area.left(), place.y() + _TOKEN_HEIGHT + 2)
            if place.y() + _TOKEN_HEIGHT > area.bottom() + _INSET:
                return
            plate = QRectF(place, QSizeF(width, _TOKEN_HEIGHT))
            painter.fillRect(plate, theme.colour("selected"))
            painter.setPen(theme.colour("text"))
            painter.drawText(plate, Qt.AlignmentFlag.AlignCenter, words)
            place += QPointF(width + 2, 0)


def _paint_curves(painter: QPainter, area: QRectF, curves: Array) -> None:
    step = area.width() / curves.shape[1]
    for tone, curve in zip(_CURVE_TONES, curves.tolist(), strict=False):
        points = [
            QPointF(area.left() + (at + 0.5) * step, area.bottom() - level / 255 * area.height())
            for at, level in enumerate(curve)
        ]
        painter.setPen(QPen(theme.colour(tone), 1))
        painter.drawPolyline(points)
        if step > 4:
            painter.setPen(QPen(theme.colour(tone), 4, c=Qt.PenCapStyle.RoundCap))
            painter.drawPoints(points)
