"""What to draw of one sample. A task makes it, and the window and the HTML report render it."""

from quantlens.metrics.drawing.given import Given
from quantlens.metrics.drawing.values import (
    Bar,
    Bars,
    Box,
    Curve,
    Curves,
    Dot,
    Drawing,
    Key,
    Mark,
    Panel,
    Picture,
    Word,
    Words,
)

__all__ = [
    "Bar",
    "Bars",
    "Box",
    "Curve",
    "Curves",
    "Dot",
    "Drawing",
    "Given",
    "Key",
    "Mark",
    "Panel",
    "Picture",
    "Word",
    "Words",
]
