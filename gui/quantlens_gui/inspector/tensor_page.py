"""The page for one tensor: its place in the graph, its histogram, its range and its reasons."""

from functools import partial

from PySide6.QtWidgets import QStackedLayout, QWidget

from quantlens._util import text
from quantlens.calibrate import TensorStats
from quantlens.calibrate.range_methods import choose_range
from quantlens.explain import hand_tuning
from quantlens.graph import Array, Tensor
from quantlens.graph.encoding import BITS, stored_size
from quantlens.graph.ranges import Range
from quantlens.ops import spec_for
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.cards import Cards
from quantlens_gui.inspector.range_editor import RangeEditor
from quantlens_gui.plots.channels import ChannelPlot
from quantlens_gui.plots.histogram import Histogram, Picture
from quantlens_gui.state.badge import kept_range
from quantlens_gui.state.document import Document
from quantlens_gui.state.histograms import stored_form
from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import STRETCH, ElidedText, RichText, column, row
from quantlens_gui.widgets.fields import Toggle

_ROLES = {"const": "Constant"}


class TensorPage(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._id = ""
        self._channels_job = Job(document.scheduler, "Reading the channels", quiet=True)
        self._log_for = {True: False, False: True}  # By whether it is a constant.
        self.about = RichText(look="muted")
        self.about.followed.connect(document.selection.follow_link)
        self._counts = ElidedText("", "muted")
        self.log = _toggle("Log", "Log counts show the rare values that stretch a range.")
        self.grid = _toggle(
            "Grid", "A line at each integer. The wheel zooms; a double click resets."
        )
        self.by_channel = _toggle("Channels", "The min and max of each output channel.")
        self.methods = _toggle("Methods", "The range that each range_method would choose.")
        self.histogram, self.channels = Histogram(), ChannelPlot()
        self.range = RangeEditor(document, self.histogram)
        self.cards = Cards(document)
        self._plots = QStackedLayout()
        self._plots.addWidget(self.histogram)
        self._plots.addWidget(self.channels)
        options = row(
            self._counts, STRETCH, self.by_channel, self.methods, self.grid, self.log, gap=12
        )
        layout = column(
            self.about, options, self._plots, self.range, 4, self.cards, gap=3, grow=self._plots
        )
        self.setLayout(layout)

        self.log.toggled.connect(self._remember_log)
        for toggle in self.log, self.grid, self.by_channel, self.methods:
            toggle.edited.connect(self._show_values)
        document.histograms.arrived.connect(self._on_values)
        document.hurts.changed.connect(self._on_sensitivities)

    def show_subject(self, id: str) -> None:
        self._id = id
        self.about.setText(" · ".join(self._context()))
        self._show_values()
        self.cards.show_subject(id)

    @property
    def _tensor(self) -> Tensor:
        return stored_form(self._document.view.snapshot, self._id)

    def _remember_log(self, log: bool) -> None:
        self._log_for[self._tensor.data is not None] = log

    def _on_values(self) -> None:
        if self._id == self._document.selection.key and self.histogram.picture.stats is None:
            self._show_values()

    def _on_sensitivities(self) -> None:
        known = self._document.hurts.sensitivity(self._id)
        is_shown = self.isVisible() and self._id == self._document.selection.key
        if known and is_shown and known is not self.histogram.picture.sensitivity:
            self._show_values()

    def _show_values(self) -> None:
        snapshot, tensor = self._document.view.snapshot, self._tensor
        decision, stats = (
            snapshot.decision(self._id),
            self._document.histograms.of(snapshot, self._id),
        )
        self.range.show_subject(self._id, stats)
        self.log.show_value(self._log_for[tensor.data is not None])
        params, entry = decision.encoding.params, self._document.view.outline.first.get(self._id)
        has_channels = bool(entry and entry.role == "weights" and len(tensor.shape) > 1)
        has_channels &= tensor.has_values and tensor.id == self._id and "float" in tensor.dtype
        by_channel = has_channels and self.by_channel.isChecked()
        measured = self._id in (snapshot.stats or {})
        one_scale = bool(params and params.scale.size == 1 and kept_range(decision))
        self.by_channel.setVisible(has_channels)
        self.methods.setVisible(measured and self.range.movable)
        self.grid.setVisible(one_scale and not by_channel)
        self.log.setVisible(stats is not None and not by_channel)
        self._counts.setText("Min to max of each channel" if by_channel else self._caption(stats))
        self._plots.setCurrentIndex(int(by_channel))
        if by_channel:
            work = partial(hand_tuning.channel_extremes, snapshot, self._id)
            self._channels_job.start(lambda _: work(), self._show_channels)
        picture = Picture(
            self._id,
            stats,
            kept_range(decision),
            decision.encoding,
            self.range.movable,
            self._empty_text(),
            self._choices(stats),
            self._document.hurts.sensitivity(self._id),
        )
        self.histogram.show_picture(picture, self.log.isChecked(), self.grid.isChecked())

    def _show_channels(self, extremes: tuple[Array, Array] | None) -> None:
        if extremes:
            self.channels.show_extremes(*extremes)

    def _caption(self, stats: TensorStats | None) -> str:
        if stats is None:
            return ""
        nans = f", {stats.nans:,} of them NaN" if stats.nans else ""
        if self._tensor.data:
            return f"Counts of {text.count(stats.count, 'stored value')}{nans}"
        return f"Counts over {text.count(self._document.view.snapshot.samples, 'sample')}{nans}"

    def _empty_text(self) -> str:
        document = self._document
        if self._tensor.data:
            return "Reading…" if self._tensor.has_values else "Its values cannot be plotted."
        if document.sources.data is None:
            return "Not measured. Choose data to see its values."
        is_measuring = document.view.snapshot.pending and not document.planning.paused
        return "Measuring…" if is_measuring else "Not measured."

    def _choices(self, stats: TensorStats | None) -> tuple[tuple[str, Range], ...]:
        snapshot = self._document.view.snapshot
        if self.methods.isHidden() or not self.methods.isChecked() or stats is None:
            return ()
        dtype = snapshot.decision(self._id).encoding.dtype
        share = snapshot.recipe.settings.percentile
        names = {"minmax": "minmax", "percentile": f"percentile {share:g}", "mse": "mse"}
        return tuple(
            (name, choose_range(stats, each, dtype, share)) for each, name in names.items()
        )

    def _context(self) -> list[str]:
        view, id = self._document.view, self._id
        graph, tensor = view.snapshot.graph, view.snapshot.tensors[id]
        readers = graph.readers(id)
        entry = view.outline.first.get(id)
        parts = []
        if entry and (owner := graph.operators.get(entry.heading)):
            slots = (slot for _, slot, read in owner.uses() if read == id)
            role = spec_for(owner).slot_names.get(next(slots, -1)) or _ROLES.get(entry.role)
            parts.append(
                f"{role or entry.role.capitalize()} of {sentences.link_to(view, owner.id)}"
            )
            readers = [reader for reader in readers if reader is not owner]
        elif entry and entry.role == "input":
            parts.append("Input")
        if readers:
            parts.append("read by " + sentences.links_to(view, (reader.id for reader in readers)))
        if id not in graph.inner_owners:
            parts.append(text.shape(tensor.free_shape))
        if tensor.data and tensor.dtype in BITS:
            parts.append(text.byte_size(stored_size(tensor.dtype, tensor.size)))
        return parts


def _toggle(label: str, tip: str) -> Toggle:
    toggle = Toggle(label)
    toggle.setToolTip(markup.tooltip(tip))
    return toggle
