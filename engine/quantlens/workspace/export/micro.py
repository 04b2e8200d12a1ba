"""Running an export on TFLite Micro, which is an optional package."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from quantlens._util import text
from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens.data import Sample
from quantlens.metrics import Judge, Runner
from quantlens.recipe import Settings
from quantlens.runtime import Child, RuntimeFailure
from quantlens.runtime.micro import MicroModel
from quantlens.runtime.model import Streaming
from quantlens.workspace.device import Device
from quantlens.workspace.export.check import LOW_SQNR, Check, output_with_new_nan
from quantlens.workspace.snapshot import Snapshot

MICRO = "Micro"  # Its name among the kernel sets.
_NOT_INSTALLED = (
    "Not run on TFLite Micro: that needs the package tflite-micro, which Quantlens's extra "
    "`targets` installs on x86-64 Linux."
)
_LARGEST_ARENA = 2**31 - 1
_NOISE_BETWEEN_KERNELS = 3.0  # In dB.


def is_installed() -> bool:
    return find_spec("tflite_micro") is not None


def check_on_micro(
    snapshot: Snapshot,
    device: Device,
    written: Path,
    samples: Sequence[Sample],
    settings: Settings,
    check: Check,
    progress: Progress,
) -> Check:
    """Adds to the check on LiteRT. Raises JobError for a failure that was not flagged."""
    if not device.loads:
        message = f"{check.message} Unchecked on TFLite Micro, which would refuse it."
        return replace(check, status="unchecked", message=message)
    if not is_installed():
        return replace(check, message=f"{check.message} {_NOT_INSTALLED}")
    progress.report("Checking on TFLite Micro", 0, 1)
    with Child(progress) as child:
        try:
            _load(child, snapshot, written, settings)
            actual = [child.call("run", sample.inputs) for sample in samples]
        except RuntimeFailure as failure:
            said = str(failure).removeprefix("LiteRT ")
            raise _blocked(f"does not run on TFLite Micro: {said}") from None
    if check.status != "passed":  # LiteRT lacks some of Micro's operators.
        return replace(check, message=f"{check.message} It runs on TFLite Micro.")
    judge = Judge(snapshot.source, samples, settings)
    with Runner(progress) as runner:
        found = judge.score(runner, actual, MICRO, judge.kernels(runner))
    if output := output_with_new_nan(found):
        raise _blocked(f"gives NaN in {output} on TFLite Micro")
    return _with_figures(check, found.sqnr_by_name)


def _load(child: Child, snapshot: Snapshot, path: Path, settings: Settings) -> None:
    result = snapshot.result
    main, tensors = result.subgraphs[0], result.tensors
    inputs, outputs = ([tensors[id].encoding for id in ids] for ids in (main.inputs, main.outputs))
    ample = min(2**20 + sum(1024 + 16 * each.size for each in tensors.values()), _LARGEST_ARENA)
    streaming = Streaming.of(snapshot.source, settings)
    if any(operator.kind == "VAR_HANDLE" for operator in result.operators.values()):
        # Micro resets both kinds of state or neither.
        streaming = replace(streaming, state_tensors=streaming.resource_variables)
    child.create(MicroModel, path, ample, inputs, outputs, streaming)


def _blocked(what: str) -> JobError:
    return JobError(
        f"The quantized model {what}. Nothing was written; --no-check writes the file regardless."
    )


def _with_figures(check: Check, sqnr: Mapping[str, float]) -> Check:
    on_litert = next(iter(check.sqnr.values()))
    warnings = (
        f"On TFLite Micro the output {name!r} is far from the source's: {text.decibels(db)}."
        for name, db in sqnr.items()
        if db < min(LOW_SQNR, on_litert.get(name, math.inf) - _NOISE_BETWEEN_KERNELS)
    )
    figure = f", at {text.decibels(min(sqnr.values()))}" if sqnr else ""
    return replace(
        check,
        message=f"{check.message} Ran on TFLite Micro too{figure}.",
        sqnr={**check.sqnr, MICRO: sqnr},
        warnings=(*check.warnings, *warnings),
    )
