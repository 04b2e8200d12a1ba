"""Running an export beside its source, on each kernel set where the source runs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from quantlens import text
from quantlens.data import Sample
from quantlens.errors import JobError
from quantlens.export.error import ErrorSum
from quantlens.graph import Graph, TensorId
from quantlens.runtime import KERNEL_SETS, RuntimeFailure
from quantlens.runtime.beside import Baseline, Paired, Runner
from quantlens.task import Task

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
    source: Graph,
    result: Graph,
    written: Path,
    real: Sequence[Sample],
    noise: Sequence[Sample],
    runner: Runner,
    task: Task,
) -> Check:
    """Raises JobError if the export fails where its source runs, or gives a new NaN."""
    samples, sqnr, refusal = [*real, *noise], {}, ""
    file = written if result.format == "tflite" else None
    baseline = None
    for done, kernels in enumerate(KERNEL_SETS):
        task.report("Checking", done, len(KERNEL_SETS))
        if baseline:
            # The builtin float kernels are slow. If the export does as well there as it did
            # on the first set, they have nothing to add.
            borrowed = Baseline(source, samples, kernels, baseline.outputs())
            with suppress(RuntimeFailure, NewNaN):
                found = sqnr_by_output(source, runner.beside(borrowed, result, file=file))
                if _is_as_good(found, sqnr[baseline.kernels]):
                    sqnr[kernels] = found
                    continue
        try:
            baseline = runner.baseline(source, samples, kernels)
        except RuntimeFailure as failure:
            refusal = refusal or str(failure)
            continue
        try:
            sqnr[kernels] = sqnr_by_output(source, runner.beside(baseline, result, file=file))
        except RuntimeFailure as failure:
            raise _blocked(f"does not run on the {kernels} kernels: {failure}") from None
        except NewNaN as output:
            raise _blocked(f"gives NaN in {output} on the {kernels} kernels") from None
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


class NewNaN(Exception):
    """Its message is the output's name."""


def _is_as_good(sqnr: Mapping[str, float], other: Mapping[str, float]) -> bool:
    return all(sqnr.get(name, -math.inf) >= db - _ALIKE_DB for name, db in other.items())


def sqnr_by_output(source: Graph, runs: Iterable[Paired]) -> dict[str, float]:
    sums: dict[TensorId, ErrorSum] = defaultdict(ErrorSum)
    for id, expected, actual in [pair for _, pairs in runs for pair in pairs if pair.is_real]:
        if (np.isnan(actual) & ~np.isnan(expected)).any():
            raise NewNaN(repr(source.tensors[id].name))
        sums[id].add(expected, actual)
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
