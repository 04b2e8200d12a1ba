"""Judging an export by its task, and running it on each kernel set where the source runs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from quantlens._util import text
from quantlens._util.errors import JobError
from quantlens.data import Sample, noise_samples
from quantlens.data.noise import noise_passages
from quantlens.metrics import Comparison, Judge, Runner, Verdict
from quantlens.metrics.verdict import verdict_json
from quantlens.runtime import KERNEL_SETS, RuntimeFailure
from quantlens.workspace.bound import BoundData
from quantlens.workspace.snapshot import Snapshot

CHECK_SAMPLES = 8  # For the kernel sets that the verdict does not come from.
LOW_SQNR = 15.0  # Plain int8 gives about 40 dB, and garbage this or less.
_ALIKE_DB = 2.0  # The kernel sets round differently.


@dataclass(frozen=True)
class Check:
    status: str  # "passed"; or "unchecked", if it was not asked for or the source cannot run.
    message: str
    # For each kernel set, the signal to error in dB of each real-valued output, by name.
    sqnr: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    verdict: Verdict | None = None  # None without data.

    @property
    def detail(self) -> str:
        """The message, without the verdict that it starts with."""
        return self.message.removeprefix(self.verdict.sentence if self.verdict else "").lstrip()

    def to_json(self) -> dict[str, Any]:
        sqnr = {
            k: {name: text.finite(db) for name, db in each.items()} for k, each in self.sqnr.items()
        }
        return {
            "status": self.status,
            "message": self.message,
            "sqnr": sqnr,
            **verdict_json(self.verdict),
        }


def check_export(snapshot: Snapshot, bound: BoundData, written: Path, runner: Runner) -> Check:
    """Raises JobError if the export fails where its source runs, or gives a new NaN."""
    source, judge = snapshot.source, bound.judge
    real = list(islice(judge.samples if judge else (), CHECK_SAMPLES))
    if real and real[0].passage:  # Each is many runs already, so one for each prefill will do.
        real = list({each.entry: each.shortened() for each in reversed(real)}.values())
    noise = noise_passages(source, skipped=_reached(real))
    noise += noise_samples(source, CHECK_SAMPLES, skipped=_reached([*real, *noise]))
    run = _Run(snapshot, written if source.format == "tflite" else None, runner)
    sqnr = run.on_each_kernel_set(Judge(source, [*real, *noise], bound.settings))
    if not sqnr and real and noise:  # The source may refuse the noise alone.
        sqnr, noise = run.on_each_kernel_set(Judge(source, real, bound.settings)), []
    if not sqnr:
        message = f"Unchecked: the source model does not run on LiteRT either ({run.refusal})."
        return Check("unchecked", message, warnings=(message,))
    kernels = next(iter(sqnr))
    if judge is None:
        return _on_noise(snapshot, sqnr, noise)
    found = run.compared(judge, kernels)
    sqnr[kernels] = {**sqnr[kernels], **found.sqnr_by_name}
    sentences = [found.verdict.sentence] if found.verdict else []
    sentences.append(_ran(sqnr, text.count(found.samples, "sample"), kernels))
    warnings = *_warnings(found), *bound.label_warnings(found)
    return Check("passed", " ".join(sentences), sqnr, warnings, found.verdict)


def _reached(samples: Sequence[Sample]) -> set[int]:
    return {call.entry for sample in samples for call in sample.calls}


@dataclass
class _Run:
    snapshot: Snapshot
    file: Path | None
    runner: Runner
    refusal: str = ""  # Why the source failed to run, where it first did.

    def on_each_kernel_set(self, judge: Judge) -> dict[str, Mapping[str, float]]:
        sqnr: dict[str, Mapping[str, float]] = {}
        for done, kernels in enumerate(KERNEL_SETS):
            self.runner.progress.report("Checking", done, len(KERNEL_SETS))
            if first := next(iter(sqnr), None):
                # The builtin float kernels are slow. If the export does as well there as it did
                # on the first set, they have nothing to add.
                with suppress(JobError):
                    found = self.compared(judge, kernels, first).sqnr_by_name
                    if all(
                        found.get(name, -math.inf) >= db - _ALIKE_DB
                        for name, db in sqnr[first].items()
                    ):
                        sqnr[kernels] = found
                        continue
            try:
                judge.run_source(self.runner, kernels)
            except RuntimeFailure as failure:
                self.refusal = self.refusal or str(failure)
            else:
                sqnr[kernels] = self.compared(judge, kernels).sqnr_by_name
        return sqnr

    def compared(self, judge: Judge, kernels: str, source_kernels: str | None = None) -> Comparison:
        result = self.snapshot.result
        try:
            found = judge.compare(
                self.runner, result, kernels, source_kernels=source_kernels, file=self.file
            )
        except RuntimeFailure as failure:
            raise _Blocked(f"does not run on the {kernels} kernels: {failure}") from None
        if output := output_with_new_nan(found):
            raise _Blocked(f"gives NaN in {output} on the {kernels} kernels")
        return found


class _Blocked(JobError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"The quantized model {what}. Nothing was written. A rule with mode=float keeps an "
            "operator out of it; --no-check writes the file regardless."
        )


def output_with_new_nan(comparison: Comparison) -> str | None:
    return next((repr(each.name) for each in comparison.outputs if each.has_new_nan), None)


def require_agreement(snapshot: Snapshot, check: Check) -> None:
    """Raises JobError if the user gave a min_agreement that the export does not reach."""
    goal, verdict = snapshot.recipe.settings.min_agreement, check.verdict
    if isinstance(goal, str) or not goal or (verdict and (verdict.agreement or 0) >= goal):
        return
    if verdict is None:
        raise JobError(
            f"min_agreement={goal:g} cannot be shown without data "
            "that the model runs on. Nothing was written."
        )
    size = text.byte_size(snapshot.summary.estimated_bytes)
    nearest = " ".join([verdict.sentence, *snapshot.choice.sentences])
    raise JobError(
        f"min_agreement={goal:g} cannot be met, so nothing was written. "
        f"The nearest result has {size}. {nearest}"
    )


def _ran(sqnr: Mapping[str, Mapping[str, float]], samples: str, kernels: str) -> str:
    message, outputs = f"Ran on the {text.listing(sqnr)} kernels", sqnr[kernels]
    if outputs:
        which = "its worst output" if len(outputs) > 1 else "its output"
        least = text.decibels(min(outputs.values()))
        message += f"; on {samples}, the signal to error of {which} is {least}"
    return message + "."


def _on_noise(
    snapshot: Snapshot, sqnr: Mapping[str, Mapping[str, float]], noise: Sequence[Sample]
) -> Check:
    samples = f"{text.count(len(noise), 'sample')} of noise"
    ran = _ran(sqnr, samples, next(iter(sqnr)))
    message = f"{ran} That shows only that it runs: give --data to judge it."
    # Noise lies outside any measured range, so it says something only of float activations.
    worst = {
        name: min(each.get(name, db) for each in sqnr.values())
        for name, db in next(iter(sqnr.values())).items()
    }
    warnings = tuple(
        f"The output {name!r} is far from the source's: {text.decibels(db)} on {samples}."
        for name, db in worst.items()
        if db < LOW_SQNR and not snapshot.stats
    )
    return Check("passed", message, sqnr, warnings)


def _warnings(found: Comparison) -> Iterator[str]:
    if found.not_finite:
        names = text.listing(found.not_finite)
        yield f"The float model itself gives NaN for {names}, left out of the verdict."
    if (verdict := found.verdict) and not verdict.reaches(verdict.task.lost_below):
        yield verdict.sentence
