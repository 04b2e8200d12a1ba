"""The strip at the top: the files, the mode, the totals, and Export."""

import math

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QPushButton, QToolButton

from quantlens._util import text
from quantlens.metrics.verdict import KEEPS_TASK
from quantlens.plan import Status
from quantlens.recipe import SETTINGS
from quantlens.workspace.obstacles import NoRanges
from quantlens_gui.commands import Commands
from quantlens_gui.panels.setting_editor import editor_for
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import PADDING, STRETCH, RichText, Text, button, column, line, row
from quantlens_gui.widgets.markup import link, toned

_HEIGHT, _NAME_PIXELS = 56, 170
_ERROR_TITLE = "Agreement · SQNR"
_ABOUT_ERROR = (
    "Agreement is how well the export does the float model's task, from 0 to 100. SQNR is the "
    "signal to error of the worst output. Both are measured on LiteRT. Click for the details."
)


class Header(QFrame):
    skipped_wanted = Signal()
    error_wanted = Signal()

    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__()
        self._document = document
        self.model = button("", commands.open_model.trigger, icon="folder-open-outline")
        self.data = button("", commands.open_data.trigger, icon="database-outline")
        self.mode = editor_for(SETTINGS["mode"])
        self.mode.edited.connect(lambda mode: document.set("mode", mode))
        self.sizes, self.tensors, self.error = (RichText(wrap=False) for _ in range(3))
        self.sizes.setToolTip(
            markup.tooltip("The source file, and the model that an export will write.")
        )
        self.tensors.followed.connect(self.skipped_wanted)
        self.error.followed.connect(self.error_wanted)
        self._tensors_title = Text("Tensors", "caption")
        self._error_title = Text(_ERROR_TITLE, "caption")
        self.error.setMinimumWidth(self.fontMetrics().horizontalAdvance("100.0 · 00.0 dB +0.0"))
        self.export = button(" Export…", commands.export.trigger, "primary", "tray-arrow-up")

        self.setProperty("look", "header")
        self.setFixedHeight(_HEIGHT)
        totals = row(
            column(Text("Size", "caption"), self.sizes, gap=0),
            line(vertical=True),
            column(self._tensors_title, self.tensors, gap=0),
            line(vertical=True),
            column(self._error_title, self.error, gap=0),
            gap=14,
        )
        self.setLayout(
            row(
                *(self.model, self.data, 4, Text("Mode", "muted"), self.mode),
                *(_tool(commands.undo), _tool(commands.redo)),
                *(STRETCH, totals, 12, self.export),
                margins=(PADDING, 10, PADDING, 10),
            )
        )
        document.edited.connect(self._show_job)
        document.changed.connect(self._show_totals)
        document.planning.stale_timer.changed.connect(self._show_totals)
        document.evaluation.changed.connect(self._show_error)

    def _show_job(self) -> None:
        model, data = self._document.sources.model, self._document.sources.data
        _name(self.model, model.name, str(model), "Click to open another model.")
        about = "Samples of the model's input. They give each activation its range."
        _name(self.data, data.name if data else "Choose data…", str(data or ""), about)
        self.mode.show_value(self._document.recipe.settings.mode)

    def _show_totals(self) -> None:
        view = self._document.view
        summary = view.snapshot.summary
        known = not (self._document.is_plan_pending or self._document.planning.stale_timer.is_stale)
        before = toned(f"{text.byte_size(summary.source_bytes)} → ", "muted", pixels=12)
        lacks_ranges = isinstance(view.snapshot.obstacle, NoRanges)
        after = "–" if lacks_ranges else text.byte_size(summary.estimated_bytes)
        self.sizes.setText(before + _figure(after, known))
        already = len(view.groups.having(Status.ALREADY_QUANTIZED))
        title = f"Tensors · {already:,} already quantized" if already else "Tensors"
        self._tensors_title.setText(title)
        tone = "amber" if summary.skipped and known else "muted"
        skipped = link(" skipped", "skipped", tone) if summary.skipped else toned(" skipped", tone)
        count = link(f"{summary.skipped:,}", "skipped", "amber" if summary.skipped else "text")
        self.tensors.setText(
            _figure(f"{summary.quantized:,}", known)
            + toned(" quantized", "muted", pixels=12)
            + "&nbsp;&nbsp;"
            + (_large(count) if known else _figure("", known))
            + f'<span style="font-size:12px">{skipped}</span>'
        )
        self._show_error()

    def _show_error(self) -> None:
        if not self._document.is_open:
            return
        evaluation = self._document.evaluation
        errors, stale = evaluation.outputs, evaluation.outputs_stale
        verdict = errors.verdict if errors else None
        self._error_title.setText(_ERROR_TITLE + " · stale" * bool(errors and stale))
        about = [verdict.sentence, _ABOUT_ERROR] if verdict else [_ABOUT_ERROR]
        self.error.setToolTip(
            markup.tooltip(*([evaluation.why_not] if evaluation.why_not else about))
        )
        if errors is None:
            waiting = stale and not evaluation.why_not
            self.error.setText(_large(toned("…" if waiting else "–", "muted")))
            return
        tone, agreement = "muted" if stale else "text", verdict.agreement if verdict else None
        is_poor = not stale and verdict is not None and not verdict.reaches(KEEPS_TASK)
        figure = "–" if agreement is None else f"{agreement:.1f}"
        parts = [_large(link(figure, "error", "amber" if is_poor else tone))]
        if errors.sqnr is not None:
            parts.append(toned("· ", "muted") + toned(text.decibels(errors.sqnr), tone, pixels=12))
            baseline = self._document.view.baseline_recipe
            before = evaluation.sqnr_of.get(baseline, math.inf) if baseline else math.inf
            if not stale and 0.05 <= abs(gain := errors.sqnr - before) < math.inf:
                words = f"{gain:+.1f}".replace("-", "−")
                parts.append(toned(words, "accent" if gain > 0 else "amber", pixels=12))
        self.error.setText(" ".join(parts))


def _figure(figure: str, known: bool) -> str:
    return _large(toned(figure) if known else toned("…", "muted"))


def _large(html: str) -> str:
    return f'<span style="font-size:15px;font-weight:600">{html}</span>'


def _name(chooser: QPushButton, name: str, *tips: str) -> None:
    shown = chooser.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, _NAME_PIXELS)
    chooser.setMinimumWidth(80)  # In a narrow window, the totals matter more.
    chooser.setText(" " + markup.caption(shown))
    chooser.setToolTip(markup.tooltip(*tips))


def _tool(action: QAction) -> QToolButton:
    tool = QToolButton()
    tool.setDefaultAction(action)
    return tool
