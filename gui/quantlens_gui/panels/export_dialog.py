"""What an export will hold, before it is written."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from quantlens import text
from quantlens.report import Snapshot
from quantlens.report.alerts import NoRanges
from quantlens.report.handover import Preflight
from quantlens_gui.kit import markup
from quantlens_gui.kit.fields import Toggle
from quantlens_gui.kit.widgets import STRETCH, Glyph, Text, button, column, frame, row

_MOST_WARNINGS, _MOST_CHARACTERS = 5, 420
_NO_RANGES = "This mode needs ranges for the activations. Choose data, or use dynamic mode."


class ExportDialog(QDialog):
    def __init__(self, parent: QWidget, snapshot: Snapshot, plan: Preflight) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Export")
        self.setMinimumWidth(540)
        before, after, obstacle = plan.source_bytes, plan.estimated_bytes, snapshot.obstacle
        sizes = f"{text.byte_size(before)} → {text.byte_size(after)}"
        in_float = text.listing(plan.float_operators, most=4)
        facts = {
            "Size, estimated": f"{sizes} ({after / before:.0%})",
            "Left in float": in_float or "no operator",
            "Conversions": f"{plan.conversions:,} between float and integers, or between scales",
        }
        form = QFormLayout(horizontalSpacing=20)
        for title, fact in facts.items():
            form.addRow(Text(title, "muted"), Text(fact, wrap=True))

        warnings = list(plan.warnings[:_MOST_WARNINGS])
        if more := len(plan.warnings[_MOST_WARNINGS:]):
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
                form,
                *notes,
                column(self.check, self.beside, gap=2),
                row(STRETCH, button("Cancel", self.reject), self.save),
                gap=14,
                margins=(20, 18, 20, 18),
            )
        )


def _note(icon: str, tone: str, words: str) -> QWidget:
    label = Text(markup.shortened(words, _MOST_CHARACTERS), wrap=True)
    return frame(row(Glyph(icon, tone), label, margins=(10, 8, 10, 8), grow=label), "amber card")
