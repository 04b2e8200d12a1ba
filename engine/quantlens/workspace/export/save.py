"""The export itself."""

from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from quantlens._util import text
from quantlens._util.files import Writer
from quantlens._util.progress import Progress
from quantlens.data import Sample, Samples, noise_samples
from quantlens.formats import write_model
from quantlens.metrics import Runner
from quantlens.workspace.bound import BoundData
from quantlens.workspace.device import Device, exported_device
from quantlens.workspace.edge_formulas import edge_formulas
from quantlens.workspace.export.c_array import is_c_source, write_c_array
from quantlens.workspace.export.c_header import header_path, is_free, placed_header
from quantlens.workspace.export.check import CHECK_SAMPLES, Check, check_export, require_agreement
from quantlens.workspace.export.into_bundle import bundle_to_write
from quantlens.workspace.export.micro import check_on_micro
from quantlens.workspace.snapshot import Snapshot

_NOT_RUN = Check("unchecked", "Unchecked: it was not run.")


@dataclass(frozen=True)
class Exported:
    snapshot: Snapshot
    path: Path
    bytes: int  # Of the model, also where the file is its C array or a bundle.
    check: Check
    device: Device | None
    file_bytes: int
    header: Path | None = None  # The header that declares a C array.
    is_in_bundle: bool = False

    @property
    def is_model_file(self) -> bool:
        return not self.is_in_bundle and not is_c_source(self.path)

    @property
    def file_warnings(self) -> tuple[str, ...]:
        warnings = self.device.array_warnings if self.device and is_c_source(self.path) else ()
        if not self.header and (taken := header_path(self.path)):
            warnings += (
                f"{taken.name} is not a header that Quantlens wrote for this array, so it was left "
                "as it is. To get one, move that file away or export under another name.",
            )
        return warnings

    @property
    def size_text(self) -> str:
        model = text.byte_size(self.bytes)
        if is_c_source(self.path):
            source = f"{text.byte_size(self.file_bytes)} of source code"
            declared = f", declared in {self.header.name}" if self.header else ""
            return f"an array of {model}, as {source}{declared}"
        if self.is_in_bundle:
            return f"{model}, in a bundle of {text.byte_size(self.file_bytes)}"
        return model


def export_model(
    snapshot: Snapshot,
    bound: BoundData,
    writer: Writer,
    target: Path,
    check: bool,
    progress: Progress,
) -> Exported:
    if snapshot.obstacle:
        raise snapshot.obstacle
    check |= snapshot.recipe.settings.min_agreement not in ("auto", 0)  # Only a run can show it.
    device, as_array = exported_device(snapshot), is_c_source(target)
    bundle = bundle_to_write(snapshot.source, target)
    # The header goes first, and is taken back if the array cannot take its own place.
    with ExitStack() as beside, writer.replacing(target) as draft:
        model = draft.with_name("model") if as_array or bundle else draft
        # The runner's process starts up while the model is written.
        with Runner(progress) if check else nullcontext() as runner:
            write_model(snapshot.applied(progress), model, progress)
            checked = check_export(snapshot, bound, model, runner) if runner else _NOT_RUN
        require_agreement(snapshot, checked)
        size = model.stat().st_size
        if check and device and device.runs_on_micro:
            for_micro = _micro_samples(snapshot, bound.judge.samples if bound.judge else ())
            checked = check_on_micro(
                snapshot, device, model, for_micro, bound.settings, checked, progress
            )
        if as_array:
            write_c_array(model, draft, target, _firmware_notes(snapshot, device), progress)
        elif bundle and snapshot.source.source:
            bundle.write({snapshot.source.source.path: model}, draft, progress)
        file_size = draft.stat().st_size
        progress.raise_if_cancelled()
        if (header := header_path(target)) and is_free(header):
            beside.enter_context(placed_header(writer.protecting(target), header, target))
        else:
            header = None
    return Exported(snapshot, target, size, checked, device, file_size, header, bool(bundle))


def _firmware_notes(snapshot: Snapshot, device: Device | None) -> Iterator[str]:
    """With no tensor's name, since that could hold anything."""
    for edge in edge_formulas(snapshot.result):
        yield f"An {edge.side} is {edge.type}: {edge.formula}"
    if device:
        yield from (f"{title}: {fact}." for title, fact in device.facts().items())
        yield from ("", *device.resolver)


def _micro_samples(snapshot: Snapshot, samples: Samples) -> list[Sample]:
    """Micro runs the first subgraph only, in its stored shapes."""
    source = snapshot.source
    shapes = [source.tensors[id].shape for id in source.subgraphs[0].inputs]
    real = [
        sample._replace(passage=())
        for sample in islice(samples, CHECK_SAMPLES)
        if sample.entry == 0 and [value.shape for value in sample.inputs] == shapes
    ]
    return real or noise_samples(source, CHECK_SAMPLES, skipped=range(1, len(source.subgraphs)))
