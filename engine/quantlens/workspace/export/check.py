"""Running an export beside its source, on each kernel set where the source runs."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from quantlens._util import text
from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.data import Sample
from quantlens.metrics import Comparison, Judge, Runner
from quantlens.runtime import KERNEL_SETS, RuntimeFailure
from quantlens.workspace.snapshot import Snapshot

CHECK_SAMPLES = 8
LOW_SQNR = 15.0  # Plain int8 gives about 40 dB, and garbage this or less.
_ALIKE_DB = 2.0  # The kernel sets round differently.


@dataclass(frozen=True)
class Check:
    status: str  # "passed"; or "unchecked", if it was not asked for or the source cannot run.
    message: str
    # For each kernel set, the signal to error in dB of each real-valued output, by name.
    sqnr: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        sqnr = {
            k: {name: text.finite(db) for name, db in each.items()} for k, each in self.sqnr.items()
        }
        return {"status": self.status, "message": self.message, "sqnr": sqnr}


def check_export(
    snapshot: Snapshot,
    written: Path,
    real: Sequence[Sample],
    noise: Sequence[Sample],
    runner: Runner,
    progress: Progress,
) -> Check:
    """Raises JobError if the export fails where its source runs, or gives a new NaN."""
    judge, result = (
        Judge(snapshot.source, [*real, *noise], snapshot.recipe.settings),
        snapshot.result,
    )
    compare = partial(
        judge.compare, runner, result, file=written if result.format == "tflite" else None
    )
    sqnr: dict[str, Mapping[str, float]] = {}
    refusal = ""
    for done, kernels in enumerate(KERNEL_SETS):
        progress.report("Checking", done, len(KERNEL_SETS))
        if first := next(iter(sqnr), None):
            # The builtin float kernels are slow. If the export does as well there as it did
            # on the first set, they have nothing to add.
            with suppress(RuntimeFailure):
                found = compare(kernels, source_kernels=first)
                if not output_with_new_nan(found) and _is_as_good(found.sqnr_by_name, sqnr[first]):
                    sqnr[kernels] = found.sqnr_by_name
                    continue
        try:
            judge.run_source(runner, kernels)
        except RuntimeFailure as failure:
            refusal = refusal or str(failure)
            continue
        try:
            found = compare(kernels)
        except RuntimeFailure as failure:
            raise _blocked(f"does not run on the {kernels} kernels: {failure}") from None
        if output := output_with_new_nan(found):
            raise _blocked(f"gives NaN in {output} on the {kernels} kernels")
        sqnr[kernels] = found.sqnr_by_name
    if not sqnr:
        message = f"Unchecked: the source model does not run on LiteRT either ({refusal})."
        return Check("unchecked", message, warnings=(message,))
    parts = {"": real, " of noise": noise}
    told = (text.count(len(part), "sample") + kind for kind, part in parts.items() if part)
    return _passed(sqnr, text.listing(told))


def _blocked(what: str) -> JobError:
    return JobError(
        f"The quantized model {what}. Nothing was written. A rule with mode=float keeps an "
        "operator out of it; --no-check writes the file regardless."
    )


def output_with_new_nan(comparison: Comparison) -> str | None:
    return next((repr(each.name) for each in comparison.outputs if each.has_new_nan), None)


def _is_as_good(sqnr: Mapping[str, float], other: Mapping[str, float]) -> bool:
    return all(sqnr.get(name, -math.inf) >= db - _ALIKE_DB for name, db in other.items())


def _passed(sqnr: Mapping[str, Mapping[str, float]], samples: str) -> Check:
    worst: dict[str, float] = {}
    for outputs in sqnr.values():
        worst |= {name: min(db, worst.get(name, db)) for name, db in outputs.items()}
    message = f"Ran on the {text.listing(sqnr)} kernels with {samples}"
    if worst:
        which = "its worst output" if len(worst) > 1 else "its output"
        message += f"; the signal to error of {which} is {text.decibels(min(worst.values()))}"
    warnings = tuple(
        f"The output {name!r} is far from the source's: {text.decibels(db)} on {samples}."
        for name, db in worst.items()
        if db < LOW_SQNR
    )
    return Check("passed", message + ".", sqnr, warnings)
