"""A few samples side by side, as pictures or as curves."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QPointF, QRectF, QSize, Qt
from PySide6.QtGui import QHelpEvent, QImage, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QToolTip, QWidget

from quantlens.data.preview import SHOWN, Tile
from quantlens.graph import Array
from quantlens_gui.widgets import markup, theme
from quantlens_gui.widgets.basic import GAP

_COLUMNS, _CAPTION, _INSET = 4, 20, 6
_MAX_ASPECT = 3
_ROWS = SHOWN // _COLUMNS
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
            QToolTip.showText(event.globalPos(), markup.tooltip(*(tile.name for tile in under)))
            return True
        return super().event(event)

    def cell(self, at: int) -> QRectF:
        width, height = (self.width() + GAP) / _COLUMNS, self.height() / _ROWS
        return QRectF(at % _COLUMNS * width, at // _COLUMNS * height, width - GAP, height)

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
            if tile.picture is not None:
                _paint_picture(painter, inner, tile.picture)
            if tile.curves is not None:
                _paint_curves(painter, inner, tile.curves)
            caption = painter.fontMetrics().elidedText(
                tile.caption, Qt.TextElideMode.ElideMiddle, int(cell.width())
            )
            painter.setPen(theme.colour("muted"))
            below = QRectF(cell.left(), area.bottom(), cell.width(), _CAPTION - 2)
            painter.drawText(below, Qt.AlignmentFlag.AlignCenter, caption)


def _paint_picture(painter: QPainter, area: QRectF, picture: Array) -> None:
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
