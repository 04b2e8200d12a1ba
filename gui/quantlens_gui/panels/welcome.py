"""What shows before a model is open."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QWidget

from quantlens_gui.commands import Commands
from quantlens_gui.state.sources import Sources
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    STRETCH,
    ElidedText,
    Icon,
    Text,
    WidgetList,
    button,
    column,
    frame,
    row,
)

_MAX_RECENT = 5


class Welcome(QWidget):
    chosen = Signal(object)

    def __init__(self, commands: Commands) -> None:
        super().__init__()
        self.open = button("Open model…", commands.open_model.trigger, "primary")
        self.example = button("Try the example", commands.open_example.trigger)
        self.detector = button("Repair an example detector", commands.open_detector.trigger)
        self._recent = WidgetList(gap=4)
        title = Text("Drop a .tflite, .circle, .litertlm or .task file here", "hero")
        about = Text(
            "See whether it still works once quantized, repair it, and export a checked file.\n"
            "Drop samples with it: a folder of photos or recordings, or an .npz, .csv or text file."
        )
        for label in title, about:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        area = column(
            row(STRETCH, Icon("chart-histogram", "accent", 56), STRETCH),
            *(title, about, 8),
            row(STRETCH, self.open, self.example, self.detector, STRETCH),
            self._recent,
            gap=12,
            margins=(56, 48, 56, 48),
        )
        self.setLayout(column(STRETCH, row(STRETCH, frame(area, "drop"), STRETCH), STRETCH))

    def show_recent(self, recent: list[Sources]) -> None:
        lines = [self._line(sources) for sources in recent[:_MAX_RECENT]]
        title = Text("Recent", "heading")
        title.setContentsMargins(0, 16, 0, 2)
        self._recent.fill([title, *lines] if lines else [])

    def _line(self, sources: Sources) -> QWidget:
        name = markup.shortened(sources.model.name, 40)
        opener = button(name, partial(self.chosen.emit, sources), "link")
        folder = ElidedText(str(sources.model.parent), "muted")
        folder.setMaximumWidth(380)
        return frame(row(opener, folder, STRETCH))
