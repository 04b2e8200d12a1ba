"""What `Session.profile` returns. The attributes are keys of `quantlens profile --json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from quantlens import cost
from quantlens.targets.micro.memory import tensor_bytes


@dataclass(frozen=True, kw_only=True)
class Cut:
    """An operator that XNNPACK leaves to LiteRT's builtin kernels."""

    operator: str
    """Its id."""
    kind: str
    code: str
    message: str
    remedy: str
    """Empty if there is none."""


@dataclass(frozen=True, kw_only=True)
class LiveTensor:
    """A tensor that takes room in the arena."""

    id: str
    name: str
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Peak:
    """Where the most of TFLite Micro's arena is in use."""

    operator: str | None
    """The id of the operator that is running; None in a model that has none."""
    tensors: Sequence[LiveTensor]
    """The largest first."""
    scratch_bytes: int
    """What that operator's kernel borrows."""
    persistent_bytes: int
    """Records and states, which take their room all the time."""

    @classmethod
    def _of(cls, arena: cost.Arena) -> Self:
        return cls(
            operator=arena.peak_operator.id if arena.peak_operator else None,
            tensors=tuple(
                LiveTensor(id=each.id, name=each.name, bytes=tensor_bytes(each))
                for each in arena.peak_tensors
            ),
            scratch_bytes=arena.peak_scratch_bytes,
            persistent_bytes=arena.persistent_bytes,
        )


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What one model costs to store and to run."""

    bytes: int
    latency_ms: float | None
    """Of one call on one thread; None if either model does not run on LiteRT."""
    macs: int
    """The multiply-accumulates of its convolutions and matrix products in one call."""
    arena_bytes: int | None
    """Its working memory on TFLite Micro; None unless target=tflm."""
    partitions: int
    """The pieces of its first subgraph that XNNPACK runs."""
    operators: int
    cuts: Sequence[Cut]
    peak: Peak | None
    """None unless target=tflm."""

    @classmethod
    def _of(cls, model: cost.ModelCost, latency_ms: float | None) -> Self:
        return cls(
            bytes=model.bytes,
            latency_ms=latency_ms,
            macs=model.macs,
            arena_bytes=model.arena.bytes if model.arena else None,
            partitions=model.partitions,
            operators=len(model.graph.operators),
            cuts=tuple(Cut(**each.to_json()) for each in model.cuts),
            peak=Peak._of(model.arena) if model.arena else None,
        )


@dataclass(frozen=True, kw_only=True)
class Profile:
    """What an export would cost, beside its source."""

    reference: Cost
    other: Cost
    latency_ratio: float | None
    """The export's latency over the source's."""
    latency_spread: tuple[float, float] | None
    """The quartiles of that ratio over the rounds of timing."""
    warnings: Sequence[str]

    @classmethod
    def _of(cls, profile: cost.Profile) -> Self:
        latency = profile.latency
        return cls(
            reference=Cost._of(profile.reference, latency.reference_ms if latency else None),
            other=Cost._of(profile.other, latency.other_ms if latency else None),
            latency_ratio=latency.ratio if latency else None,
            latency_spread=latency.spread if latency else None,
            warnings=profile.warnings,
        )
