"""What an export will hold, before it is written."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFormLayout, QWidget

from quantlens._util import text
from quantlens.explain import warnings_of
from quantlens.metrics import Verdict
from quantlens.plan.decision import FLOAT_KERNEL
from quantlens.workspace import Snapshot
from quantlens.workspace.device import Device
from quantlens.workspace.export.micro import is_installed
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.panels.verdict import LOOKS
from quantlens_gui.widgets.banner import note
from quantlens_gui.widgets.basic import STRETCH, Text, button, column, copy_text, row
from quantlens_gui.widgets.fields import Toggle

_WIDTH, _MAX_WARNINGS = 540, 5
_NO_RANGES = "This mode needs ranges for the activations. Choose data, or use dynamic mode."


class ExportDialog(QDialog):
    def __init__(
        self,
        parent: QWidget,
        snapshot: Snapshot,
        device: Device | None,
        verdict: Verdict | None,
        other_models: int = 0,
    ) -> None:
        """`other_models` is how many more there are in the model's bundle."""
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Export")
        self.setMinimumWidth(_WIDTH)
        summary, obstacle = snapshot.summary, snapshot.obstacle
        before, after = summary.source_bytes, summary.estimated_bytes
        sizes = f"{text.byte_size(before)} → {text.byte_size(after)}"
        in_float = (
            snapshot.graph.operators[id].label
            for id, decision in snapshot.plan.operators.items()
            if decision.kernel == FLOAT_KERNEL
        )
        facts = {
            "Model size": "not known" if obstacle else f"{sizes} ({after / before:.0%})",
            "Left in float": text.listing(in_float, most=4) or "no operator",
            "Conversions": f"{summary.conversions:,} between float and integers, or between scales",
            **(device.facts() if device else {}),
        }
        form = QFormLayout(horizontalSpacing=20)
        for name, fact in facts.items():
            form.addRow(Text(name, "muted"), Text(fact, wrap=True))
        if device:
            form.addRow(Text("To register", "muted"), Text(", ".join(device.kinds), wrap=True))
            self.copy = button("Copy as C++", lambda: copy_text("\n".join(device.resolver)))
            form.addRow("", row(self.copy, STRETCH))

        warnings = list(warnings_of(snapshot)[:_MAX_WARNINGS])
        if more := len(warnings_of(snapshot)[_MAX_WARNINGS:]):
            warnings.append(f"{more:,} more are listed under Findings.")
        notes = [note("amber", warning) for warning in warnings]
        if verdict:
            notes.insert(0, note(LOOKS[verdict.outcome][1], verdict.sentence))
        if obstacle:
            lack = _NO_RANGES if isinstance(obstacle, NoRanges) else str(obstacle)
            notes = [note("error", lack)]

        on_micro = device is not None and device.runs_on_micro
        runtimes = "LiteRT and TFLite Micro" if on_micro and is_installed() else "LiteRT"
        self.check = Toggle(f"Run it on {runtimes} beside the source first")
        self.check.setChecked(True)
        self.beside = Toggle("Save the recipe and a report beside it")
        self.as_array = Toggle("Write it as a C array, with its .h file")
        options = (
            [self.check, self.beside, self.as_array] if on_micro else [self.check, self.beside]
        )
        others = "other model" if other_models == 1 else f"{other_models} other models"
        self.whole_bundle = Toggle(f"Quantize the bundle's {others} too, with the same settings")
        self.whole_bundle.toggled.connect(self.beside.setDisabled)  # Each is for one model.
        options += [self.whole_bundle] if other_models else []
        self.save = button("Choose a file and export…", self.accept, "primary")
        self.save.setDefault(True)
        self.save.setEnabled(obstacle is None)
        title = f"Export in {snapshot.recipe.settings.mode} mode"
        self.setLayout(
            column(
                Text(title + (f" for {device.target}" if device else ""), "title"),
                form,
                *notes,
                column(*options, gap=2),
                row(STRETCH, button("Cancel", self.reject), self.save),
                gap=14,
                margins=(20, 18, 20, 18),
            )
        )
        self.resize(_WIDTH, self.heightForWidth(_WIDTH))  # Qt would wrap the notes more narrowly.
