"""Running an export beside its source, on each kernel set where the source runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from quantlens import text
from quantlens.data import Sample
from quantlens.errors import JobError
from quantlens.export.error import ErrorSum
from quantlens.graph import Graph, TensorId
from quantlens.recipe import Settings
from quantlens.runtime import KERNEL_SETS, Child, Outputs, RuntimeFailure, Scratch, run_samples
from quantlens.task import Task

CHECK_SAMPLES = 8
LOW_SQNR = 15.0  # Plain int8 gives about 40 dB, and garbage this or less.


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
    source: Graph,
    result: Graph,
    written: Path,
    real: Sequence[Sample],
    noise: Sequence[Sample],
    settings: Settings,
    task: Task,
) -> Check:
    """Raises JobError if the export fails where its source runs, or gives a new NaN."""
    samples, sqnr, refusal = [*real, *noise], {}, ""
    with Scratch(task) as scratch, ExitStack() as children:
        child = children.enter_context(Child(task))
        before = scratch.runnable(source)
        after = written if result.format == "tflite" else scratch.runnable(result)
        for done, kernels in enumerate(KERNEL_SETS):
            task.report("Checking", done, len(KERNEL_SETS))
            try:
                expected = list(run_samples(child, before, source, kernels, samples, settings))
            except RuntimeFailure as failure:
                refusal = refusal or str(failure)
                child = children.enter_context(Child(task))  # The failure may have been a crash.
                continue
            try:
                actual = list(run_samples(child, after, source, kernels, samples, settings))
            except RuntimeFailure as failure:
                raise _blocked(f"does not run on the {kernels} kernels: {failure}") from None
            sqnr[kernels] = _compare(source, samples, expected, actual, kernels)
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


def _compare(
    source: Graph,
    samples: Sequence[Sample],
    expected: Sequence[Outputs],
    actual: Sequence[Outputs],
    kernels: str,
) -> dict[str, float]:
    sums: dict[TensorId, ErrorSum] = defaultdict(ErrorSum)
    for sample, wanted, got in zip(samples, expected, actual, strict=True):
        for id, reference, value in zip(
            source.subgraphs[sample.entry].outputs, wanted, got, strict=False
        ):
            # Indices are not nearer for being close, and some outputs' shapes follow the values.
            if reference.dtype.kind != "f" or reference.shape != value.shape:
                continue
            if (np.isnan(value) & ~np.isnan(reference)).any():
                raise _blocked(f"gives NaN in {source.tensors[id].name!r} on the {kernels} kernels")
            sums[id].add(reference, value)
    names = [source.tensors[id].name for id in sums]
    return {
        name if names.count(name) == 1 else f"{name} ({id})": total.sqnr
        for name, (id, total) in zip(names, sums.items(), strict=True)
    }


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
