"""What an export and an evaluation return. The attributes are keys of the commands' JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from quantlens.explain import export_warnings
from quantlens.metrics import Comparison
from quantlens.metrics.verdict import Verdict, verdict_json
from quantlens.workspace import Exported


@dataclass(frozen=True, kw_only=True)
class Score:
    """The field's own score of the source and the quantized model: in percent, or a perplexity."""

    name: str
    reference: float
    other: float


@dataclass(frozen=True, kw_only=True)
class _Judged:
    verdict: str | None
    """In a sentence. This and the others are None without data."""
    task: str | None
    task_reason: str | None
    agreement: float | None
    """With the float model, from 0 to 100."""
    uncertainty: float | None
    """One standard error of the agreement."""
    held_out: int
    """How many samples judged it without being calibrated on."""
    empty: int
    """How many samples prove nothing, since the float model finds nothing in them."""
    score: Score | None
    kl_divergence: float | None
    """Of a language model from the float one, in nats a token."""
    worst: Sequence[tuple[str, float]]
    """The names and agreements of the samples that agree least."""


def _judged(verdict: Verdict | None) -> dict[str, Any]:
    values = verdict_json(verdict)
    worst = tuple((each["name"], each["agreement"]) for each in values["worst"])
    return values | {"score": values["score"] and Score(**values["score"]), "worst": worst}


@dataclass(frozen=True, kw_only=True)
class Hurt:
    """One tensor's share of the loss in the task."""

    id: str
    name: str
    share: float
    """From 0 to 1."""
    cause: str
    """One of "rounding", "clipping", "weights" and "shared range"."""


@dataclass(frozen=True, kw_only=True)
class Check(_Judged):
    """How an export ran beside its source."""

    status: str
    """Either "passed" or "unchecked". An export that fails its check raises instead."""
    message: str
    sqnr: Mapping[str, Mapping[str, float]]
    """The signal to error in dB, by kernel set and then by output."""


@dataclass(frozen=True, kw_only=True)
class Device:
    """What firmware needs to know of an export."""

    resolver: Sequence[str]
    """Lines of C++ that register its operators."""
    arena_bytes: int | None
    """Its working memory on TFLite Micro; None for another target, or if Micro would refuse it."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """A model that has been written."""

    path: Path
    bytes: int
    """The size of the model."""
    file_bytes: int
    """The size of the file, which is larger for a C array or a bundle."""
    header: Path | None
    """The .h file that declares a C array; None if none was written."""
    check: Check
    warnings: Sequence[str]
    device: Device | None
    """None for target=litert."""

    @classmethod
    def _of(cls, exported: Exported) -> Self:
        check, device = exported.check, exported.device
        return cls(
            path=exported.path,
            bytes=exported.bytes,
            file_bytes=exported.file_bytes,
            header=exported.header,
            check=Check(
                status=check.status,
                message=check.message,
                sqnr=check.sqnr,
                **_judged(check.verdict),
            ),
            warnings=export_warnings(exported),
            device=Device(resolver=device.resolver, arena_bytes=device.arena_bytes)
            if device
            else None,
        )


@dataclass(frozen=True, kw_only=True)
class Output:
    """The error at one output."""

    id: str
    name: str
    sqnr: float | None
    """The signal to error in dB; None for an output that holds no real values."""
    largest: float | None
    """The largest error of one real value."""
    equal: float | None
    """For other outputs, such as indices: the share of values that agree."""


@dataclass(frozen=True, kw_only=True)
class Top1:
    """The share of the labelled samples that the source, and the quantized model, get right."""

    reference: float
    other: float


@dataclass(frozen=True, kw_only=True)
class Evaluation(_Judged):
    """A plan's verdict, and its error against its source."""

    samples: int
    kernels: str
    outputs: Sequence[Output]
    sqnr: float | None
    """Of the worst output, in dB; None if no output holds real values."""
    top1: Top1 | None
    """None without labels."""

    @classmethod
    def _of(cls, errors: Comparison) -> Self:
        top1 = errors.top1
        return cls(
            **_judged(errors.verdict),
            samples=errors.samples,
            kernels=errors.kernels,
            outputs=tuple(
                Output(id=o.id, name=o.name, sqnr=o.sqnr, largest=o.largest, equal=o.equal)
                for o in errors.outputs
            ),
            sqnr=errors.sqnr,
            top1=Top1(reference=top1.reference, other=top1.other) if top1 else None,
        )
