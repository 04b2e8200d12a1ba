"""The export itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from quantlens.data import Dataset, noise_samples
from quantlens.errors import InputError
from quantlens.export.check import CHECK_SAMPLES, Check, check_export
from quantlens.files import check_writable, replacing
from quantlens.formats import write_model
from quantlens.report import Snapshot
from quantlens.task import Task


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


def check_target(target: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a target that cannot be written, or that is one of the job's own `inputs`."""
    check_writable(target)
    for path in filter(None, inputs):
        if target.resolve() == path.resolve() or (
            target.exists() and path.exists() and target.samefile(path)
        ):
            raise InputError(
                f"Writing {target} would overwrite {path.name}, a source of this job. "
                "Choose another name."
            )


def export_model(
    snapshot: Snapshot, dataset: Dataset | None, target: Path, check: bool, task: Task
) -> Exported:
    if snapshot.obstacle:
        raise snapshot.obstacle
    source, settings = snapshot.source, snapshot.recipe.settings
    checked = Check("unchecked", "Unchecked: it was not run.")
    with replacing(target) as draft:
        write_model(snapshot.result, draft, task)
        size = draft.stat().st_size
        if check:
            samples = (
                list(islice(dataset, CHECK_SAMPLES))
                if dataset
                else noise_samples(source, CHECK_SAMPLES)
            )
            checked = check_export(
                source, snapshot.result, draft, samples, not dataset, settings, task
            )
        task.raise_if_cancelled()
    return Exported(target, size, checked, (*snapshot.warnings, *checked.warnings))
