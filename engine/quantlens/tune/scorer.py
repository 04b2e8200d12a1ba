"""Running candidates on LiteRT, and comparing them with the float model."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from quantlens.data import Sample
from quantlens.evaluate.top1 import top1_hits
from quantlens.export.error import ErrorSum
from quantlens.graph import Graph, TensorId
from quantlens.runtime import on_first_that_runs
from quantlens.runtime.beside import Runner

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


class Scorer:
    """Scores on the first kernels that run the source."""

    def __init__(self, runner: Runner, source: Graph, samples: Sequence[Sample]) -> None:
        self._runner = runner
        self._baseline = on_first_that_runs(partial(runner.baseline, source, samples))

    def score(self, candidate: Graph) -> Score:
        errors: dict[TensorId, list[ErrorSum]] = defaultdict(list)  # One for each sample.
        hits = []
        for sample, pairs in self._runner.beside(self._baseline, candidate):
            for pair in pairs:
                if pair.is_real:
                    errors[pair.id].append(ErrorSum())
                    errors[pair.id][-1].add(pair.expected, pair.actual)
            if (scored := top1_hits(sample.labels, pairs)) is not None:
                hits.append(scored)
        noise = max(map(_noise, errors.values()), default=(_RUINED, 0.0))
        if not hits:
            return Score(*noise, None, None, 0.0)
        in_float, own = np.concatenate(hits).T
        lost = in_float.astype(int) - own
        drop, spread = (100 * each / len(lost) for each in (lost.sum(), np.abs(lost).sum() ** 0.5))
        return Score(*noise, float(own.mean()), float(drop), float(spread))

    @property
    def has_real_outputs(self) -> bool:
        return any(pair.is_real for _, pairs in self._baseline.with_itself() for pair in pairs)

    @property
    def has_labels(self) -> bool:
        runs = self._baseline.with_itself()
        return any(top1_hits(sample.labels, pairs) is not None for sample, pairs in runs)


def _noise(samples: Sequence[ErrorSum]) -> tuple[float, float]:
    signals, errors = np.array([(each.signal, each.error) for each in samples]).T
    if not math.isfinite(errors.sum()):
        return _RUINED, 0.0
    total = float(signals.sum()) or 1.0  # An output that is always 0 has its error taken as it is.
    noise = float(errors.sum()) / total
    return noise, float(np.linalg.norm(errors - noise * signals)) / total
