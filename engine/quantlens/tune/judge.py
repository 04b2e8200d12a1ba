"""Running candidates on LiteRT, and comparing them with the float model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple, Self

import numpy as np

from quantlens.data import Sample
from quantlens.evaluate.top1 import top1_hits
from quantlens.export.error import ErrorSum
from quantlens.graph import Array, Graph
from quantlens.recipe import Settings
from quantlens.runtime import (
    Child,
    Outputs,
    RuntimeFailure,
    Scratch,
    on_first_that_runs,
    run_samples,
)
from quantlens.runtime.model import XNNPACK
from quantlens.task import Task

# Stands for a NaN or an infinity: far worse than any rounding, yet it can be added and ranked.
_RUINED = 1e6


class Score(NamedTuple):
    noise: float  # The worst output's error power, as a share of its signal's.
    noise_error: float  # The standard error of that, here and below.
    top1: float | None
    drop: float | None
    drop_error: float


def decibels(noise: float) -> float:
    return ErrorSum(1.0, noise).sqnr


class Runner:
    """Keeps one child process for many models."""

    def __init__(self, source: Graph, settings: Settings, task: Task) -> None:
        self._source, self._settings, self._task = source, settings, task
        self._kernels = XNNPACK
        self._stack = ExitStack()
        self._child: Child | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def reference(self, samples: Sequence[Sample]) -> list[Outputs]:
        """The source's outputs. The first kernels that run it are used from here on."""

        def run(kernels: str) -> list[Outputs]:
            self._kernels = kernels
            return self.outputs(self._source, samples)

        return on_first_that_runs(run)

    def outputs(self, graph: Graph, samples: Sequence[Sample]) -> list[Outputs]:
        self._child = self._child or self._stack.enter_context(Child(self._task))
        with Scratch(self._task) as scratch:
            path = scratch.runnable(graph)
            try:
                return list(
                    run_samples(
                        self._child, path, self._source, self._kernels, samples, self._settings
                    )
                )
            except RuntimeFailure:
                self._stack.close()  # The failure may have been a crash.
                self._child = None
                raise


class Judge:
    def __init__(self, runner: Runner, samples: Sequence[Sample]) -> None:
        self._runner, self._samples = runner, samples
        self._expected = runner.reference(samples)
        self._float_hits = self._hits(self._expected)

    @property
    def has_labels(self) -> bool:
        return self._float_hits is not None

    @property
    def has_real_outputs(self) -> bool:
        return any(value.dtype.kind == "f" for outputs in self._expected for value in outputs)

    def score(self, graph: Graph) -> Score:
        actual = self._runner.outputs(graph, self._samples)
        noise = max(map(_noise, self._errors(actual)), default=(_RUINED, 0.0))
        hits = self._hits(actual)
        if hits is None or self._float_hits is None:
            return Score(*noise, None, None, 0.0)
        lost = self._float_hits.astype(int) - hits
        drop, spread = (100 * each / len(lost) for each in (lost.sum(), np.abs(lost).sum() ** 0.5))
        return Score(*noise, float(hits.mean()), float(drop), float(spread))

    def _errors(self, actual: Sequence[Outputs]) -> list[list[ErrorSum]]:
        """For each real-valued output, the error in each sample."""
        errors = defaultdict(list)
        for sample, wanted, got in zip(self._samples, self._expected, actual, strict=True):
            for position, (reference, value) in enumerate(zip(wanted, got, strict=True)):
                if reference.dtype.kind == "f" and reference.shape == value.shape:
                    error = ErrorSum()
                    error.add(reference, value)
                    errors[sample.entry, position].append(error)
        return list(errors.values())

    def _hits(self, outputs: Sequence[Outputs]) -> Array | None:
        hits = [
            top1_hits(sample.labels, values)
            for sample, values in zip(self._samples, outputs, strict=True)
            if sample.labels is not None
        ]
        scored = [each for each in hits if each is not None]
        return np.concatenate(scored) if scored else None


def _noise(samples: Sequence[ErrorSum]) -> tuple[float, float]:
    signals, errors = np.array([(each.signal, each.error) for each in samples]).T
    if not math.isfinite(errors.sum()):
        return _RUINED, 0.0
    total = float(signals.sum()) or 1.0  # An output that is always 0 has its error taken as it is.
    noise = float(errors.sum()) / total
    return noise, float(np.linalg.norm(errors - noise * signals)) / total
