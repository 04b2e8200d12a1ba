"""One sample at a time, worst first: a tab of its own, and a strip beneath some other tabs."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent, QShowEvent
from PySide6.QtWidgets import QWidget

from quantlens._util.errors import QuantlensError
from quantlens.metrics.drawing import Drawing
from quantlens.metrics.gallery import Gallery, RankedSample
from quantlens_gui.outputs.canvas import DrawingCanvas
from quantlens_gui.outputs.painting import colour_of
from quantlens_gui.outputs.strip import SampleStrip
from quantlens_gui.outputs.task_editor import TaskEditor
from quantlens_gui.state.document import Document
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import (
    PADDING,
    STRETCH,
    ElidedText,
    RichText,
    Text,
    column,
    frame,
    icon_button,
    row,
)
from quantlens_gui.widgets.focus import mark_as_main

_STEPS = {
    Qt.Key.Key_Left: -1,
    Qt.Key.Key_Up: -1,
    Qt.Key.Key_Right: 1,
    Qt.Key.Key_Down: 1,
    Qt.Key.Key_PageUp: -10,
    Qt.Key.Key_PageDown: 10,
}


class OutputsPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._job = Job(document.scheduler, "Drawing a sample", quiet=True)
        self._gallery: Gallery | None = None
        self._rank = 0
        self._asked: tuple[Gallery, int] | None = None
        # A sample that the user has gone to stays through edits, to show what they do to it.
        self._kept: str | None = None

        self.task, self.canvas, self.strip = TaskEditor(document), DrawingCanvas(), SampleStrip()
        mark_as_main(self.canvas)
        self.worse = icon_button("chevron-left", "Previous sample (Left)", lambda: self.step(-1))
        self.better = icon_button("chevron-right", "Next sample (Right)", lambda: self.step(1))
        self.title, self.name = Text("", "heading"), ElidedText("", "muted")
        self.agreement, self.summary = Text("", "muted"), Text("", "small", wrap=True)
        self.summary.setMinimumWidth(1)
        self.legend = RichText()
        self._legend_row = frame(row(self.legend))
        arrows = row(self.worse, self.better, gap=0)
        top = row(self.title, self.name, STRETCH, self.agreement, arrows)
        self.setLayout(
            column(
                *(self.task, top, self.strip, self.summary, self.canvas, self._legend_row),
                gap=4,
                margins=(PADDING, 6, PADDING, 6),
                grow=self.canvas,
            )
        )
        self.strip.chosen.connect(self.go_to)
        document.evaluation.changed.connect(self._follow)
        document.analysis.reset.connect(self._forget)

    @property
    def sample(self) -> RankedSample | None:
        return self._gallery.ranking[self._rank] if self._gallery else None

    def set_compact(self, is_compact: bool) -> None:
        for part in self.task, self.strip, self._legend_row:
            part.setVisible(not is_compact)

    def step(self, by: int) -> None:
        self.go_to(self._rank + by)

    def go_to(self, rank: int) -> None:
        if self._gallery:
            self._rank = min(max(rank, 0), len(self._gallery.ranking) - 1)
            self._kept = self._gallery.ranking[self._rank].name
            self.canvas.setFocus()
            self._show()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key = Qt.Key(event.key())
        if key in _STEPS:
            self.step(_STEPS[key])
        elif key == Qt.Key.Key_Home:
            self.go_to(0)
            self._kept = None
        elif key == Qt.Key.Key_End and self._gallery:
            self.go_to(len(self._gallery.ranking))
        else:
            super().keyPressEvent(event)

    def showEvent(self, event: QShowEvent) -> None:
        self._show()

    def _forget(self) -> None:
        self._kept = None

    def _follow(self) -> None:
        outputs = self._document.evaluation.outputs
        gallery = outputs.gallery if outputs else None
        if gallery is not self._gallery:
            names = [each.name for each in gallery.ranking] if gallery else []
            self._gallery = gallery
            self._rank = names.index(self._kept) if self._kept in names else 0
        self._show()

    def _show(self) -> None:
        evaluation, sample = self._document.evaluation, self.sample
        ranking = self._gallery.ranking if self._gallery else []
        self.strip.show_ranking(ranking, self._rank)
        self.worse.setEnabled(self._rank > 0)
        self.better.setEnabled(self._rank < len(ranking) - 1)
        self.canvas.is_stale = evaluation.outputs_stale
        self.name.setText(sample.short_name if sample else "")
        self.name.setToolTip(markup.tooltip(sample.name if sample else ""))
        self.agreement.setText(_agreement(sample, evaluation.outputs_stale))
        if not (self._gallery and sample):
            self._job.cancel()
            self._asked = None
            self.title.setText("Outputs")
            self._show_nothing(evaluation.why_not or "The outputs show once the model has run.")
            return
        place = "Worst" if self._rank == 0 else f"Sample {self._rank + 1:,}"
        self.title.setText(f"{place} of {len(ranking):,}")
        if self.isVisible() and self._asked != (self._gallery, sample.position):
            gallery, position = self._asked = self._gallery, sample.position
            self._job.start(lambda _: gallery.drawing(position), self._take, self._refuse)
        elif self.canvas.drawing:
            self._take(self.canvas.drawing)  # Its staleness or the theme may have changed.

    def _take(self, drawing: Drawing) -> None:
        self.canvas.drawing = drawing
        self.canvas.setAccessibleDescription(drawing.summary)
        self.canvas.update()
        keys = [
            f'<span style="color:{colour_of(colour).name()}">■</span>&nbsp;'
            + markup.toned(meaning.replace(" ", "\N{NO-BREAK SPACE}"), "muted", pixels=11)
            for meaning, colour in drawing.legend
        ]
        self.legend.setText("&nbsp; ".join(keys))
        self.canvas.setToolTip("<br>".join(keys))
        self.legend.setVisible(bool(drawing.legend))
        self.summary.setText(drawing.summary)
        self.summary.setEnabled(not self.canvas.is_stale)

    def _refuse(self, error: Exception) -> None:
        self._show_nothing(f"This sample cannot be shown. {error}")
        if not isinstance(error, QuantlensError):
            self._document.failed.emit(error)

    def _show_nothing(self, why: str) -> None:
        self.canvas.drawing, self.canvas.empty_text = None, why
        self.canvas.update()
        self.summary.setText("")
        self.legend.hide()


def _agreement(sample: RankedSample | None, is_stale: bool) -> str:
    if sample is None:
        return ""
    if is_stale:
        return "Out of date"
    return "It proves nothing" if sample.agreement is None else f"Agreement {sample.agreement:.0f}"
