"""The export itself."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from quantlens import text
from quantlens.data import Dataset, Sample, noise_samples
from quantlens.export.c_array import is_c_source, write_c_array
from quantlens.export.check import CHECK_SAMPLES, Check, check_export
from quantlens.export.micro import check_on_micro
from quantlens.files import Writer
from quantlens.formats import write_model
from quantlens.report import Snapshot
from quantlens.report.device import Device, device_of
from quantlens.report.handover import edge_formulas
from quantlens.runtime.beside import Runner
from quantlens.task import Task

_NOT_RUN = Check("unchecked", "Unchecked: it was not run.")


@dataclass(frozen=True)
class Exported:
    path: Path
    bytes: int  # Of the model, also where the file is its C array.
    check: Check
    warnings: tuple[str, ...]
    device: Device | None
    file_bytes: int

    @property
    def size_text(self) -> str:
        model = text.byte_size(self.bytes)
        if is_c_source(self.path):
            return f"an array of {model}, as {text.byte_size(self.file_bytes)} of source code"
        return model

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "bytes": self.bytes,
            "file_bytes": self.file_bytes,
            "check": self.check.to_json(),
            "warnings": list(self.warnings),
            "device": self.device.to_json() if self.device else None,
        }


def export_model(
    snapshot: Snapshot,
    dataset: Dataset | None,
    writer: Writer,
    target: Path,
    check: bool,
    task: Task,
) -> Exported:
    if snapshot.obstacle:
        raise snapshot.obstacle
    device, as_array = device_of(snapshot), is_c_source(target)
    with writer.replacing(target) as draft:
        model = draft.with_name("model") if as_array else draft
        # The runner's process starts up while the model is written.
        with Runner(snapshot.recipe.settings, task) if check else nullcontext() as runner:
            write_model(snapshot.applied(task), model, task)
            checked = _check(snapshot, dataset, model, runner, task) if runner else _NOT_RUN
        size = model.stat().st_size
        if check and device and device.runs_on_micro:
            samples = _micro_samples(snapshot, dataset)
            checked, device = check_on_micro(snapshot, device, model, samples, checked, task)
        if as_array:
            write_c_array(model, draft, target, _firmware_notes(snapshot, device), task)
        file_size = draft.stat().st_size
        task.raise_if_cancelled()
    skips_vela = device.array_warnings if as_array and device else ()
    warnings = (*snapshot.warnings, *checked.warnings, *skips_vela)
    return Exported(target, size, checked, warnings, device, file_size)


def _firmware_notes(snapshot: Snapshot, device: Device | None) -> Iterator[str]:
    """With no tensor's name, since that could hold anything."""
    for edge in edge_formulas(snapshot.result):
        yield f"An {edge.side} is {edge.type}: {edge.formula}"
    if device:
        yield from (f"{title}: {fact}." for title, fact in device.facts().items())
        yield from ("", *device.resolver)


def _micro_samples(snapshot: Snapshot, dataset: Dataset | None) -> list[Sample]:
    """Micro runs the first subgraph only, in its stored shapes."""
    source = snapshot.source
    shapes = [source.tensors[id].shape for id in source.subgraphs[0].inputs]
    real = [
        sample
        for sample in islice(dataset or (), CHECK_SAMPLES)
        if sample.entry == 0 and [value.shape for value in sample.inputs] == shapes
    ]
    return real or noise_samples(source, CHECK_SAMPLES, skipped=range(1, len(source.subgraphs)))


def _check(
    snapshot: Snapshot, dataset: Dataset | None, written: Path, runner: Runner, task: Task
) -> Check:
    """On the data, and on noise for each signature that has none."""
    source = snapshot.source
    real = list(islice(dataset or (), CHECK_SAMPLES))
    covered = {sample.entry for sample in real}
    noise = noise_samples(source, CHECK_SAMPLES, skipped=covered)
    checked = check_export(source, snapshot.result, written, real, noise, runner, task)
    if checked.status == "unchecked" and real and noise:  # The source may refuse the noise alone.
        return check_export(source, snapshot.result, written, real, [], runner, task)
    return checked
