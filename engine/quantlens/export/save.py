"""The export itself."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from quantlens.data import Dataset, noise_samples
from quantlens.export.check import CHECK_SAMPLES, Check, check_export
from quantlens.files import replacing
from quantlens.formats import write_model
from quantlens.report import Snapshot
from quantlens.task import Task

_NOT_RUN = Check("unchecked", "Unchecked: it was not run.")


@dataclass(frozen=True)
class Exported:
    path: Path
    bytes: int
    check: Check
    warnings: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "bytes": self.bytes,
            "check": self.check.to_json(),
            "warnings": list(self.warnings),
        }


def export_model(
    snapshot: Snapshot, dataset: Dataset | None, target: Path, check: bool, task: Task
) -> Exported:
    if snapshot.obstacle:
        raise snapshot.obstacle
    with replacing(target) as draft:
        write_model(snapshot.result, draft, task)
        size = draft.stat().st_size
        checked = _check(snapshot, dataset, draft, task) if check else _NOT_RUN
        task.raise_if_cancelled()
    return Exported(target, size, checked, (*snapshot.warnings, *checked.warnings))


def _check(snapshot: Snapshot, dataset: Dataset | None, written: Path, task: Task) -> Check:
    """On the data, and on noise for each signature that has none."""
    source, settings = snapshot.source, snapshot.recipe.settings
    real = list(islice(dataset or (), CHECK_SAMPLES))
    covered = {sample.entry for sample in real}
    noise = noise_samples(source, CHECK_SAMPLES, skipped=covered)
    checked = check_export(source, snapshot.result, written, real, noise, settings, task)
    if checked.status == "unchecked" and real and noise:  # The source may refuse the noise alone.
        return check_export(source, snapshot.result, written, real, [], settings, task)
    return checked
