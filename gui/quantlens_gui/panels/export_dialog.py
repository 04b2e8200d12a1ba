"""What an export will hold, before it is written."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from quantlens import text
from quantlens.report import Snapshot
from quantlens.report.alerts import NoRanges
from quantlens_gui.kit import markup
from quantlens_gui.kit.fields import Toggle
from quantlens_gui.kit.widgets import STRETCH, Glyph, Text, button, column, frame, row

_MOST_WARNINGS, _MOST_CHARACTERS = 5, 420
_NO_RANGES = "This mode needs ranges for the activations. Choose data, or use dynamic mode."


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, snapshot: Snapshot, in_float: list[str]) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Export")
        self.setMinimumWidth(540)
        summary, obstacle = snapshot.summary, snapshot.obstacle
        before, after = summary.source_bytes, summary.estimated_bytes
        facts = {
            "Size, estimated": f"{text.byte_size(before)} → {text.byte_size(after)} ({after / before:.0%})",
            "Tensors": f"{summary.quantized:,} quantized, {summary.skipped:,} skipped",
            "Integer layers": f"{summary.integer_layers:,} of {summary.layers:,}",
            "Operators in float": f"{len(in_float):,}: {text.listing(in_float, most=4)}"
            if in_float
            else "none",
            "Conversions": f"{summary.conversions:,}",
        }
        form = QFormLayout(horizontalSpacing=20)
        for title, fact in facts.items():
            form.addRow(Text(title, "muted"), Text(fact, wrap=True))

        warnings = list(snapshot.warnings[:_MOST_WARNINGS])
        if more := len(snapshot.warnings[_MOST_WARNINGS:]):
            warnings.append(f"{more:,} more are listed under Findings.")
        notes = [_note("alert", "amber", warning) for warning in warnings]
        if obstacle:
            lack = _NO_RANGES if isinstance(obstacle, NoRanges) else str(obstacle)
            notes = [_note("close-octagon", "error", lack)]

        self.check = Toggle("Run it on LiteRT beside the source first")
        self.check.setChecked(True)
        self.beside = Toggle("Save the recipe and a report beside it")
        self.save = button("Choose a file and export…", self.accept, "primary")
        self.save.setDefault(True)
        self.save.setEnabled(obstacle is None)
        self.setLayout(
            column(
                Text(f"Export in {snapshot.recipe.settings.mode} mode", "title"),
                *(form, *notes, column(self.check, self.beside, gap=2)),
                row(STRETCH, button("Cancel", self.reject), self.save),
                gap=14,
                margins=(20, 18, 20, 18),
            )
        )


def _note(icon: str, tone: str, words: str) -> QWidget:
    label = Text(markup.shortened(words, _MOST_CHARACTERS), wrap=True)
    return frame(row(Glyph(icon, tone), label, margins=(10, 8, 10, 8)), "amber card")
