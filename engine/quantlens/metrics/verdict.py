"""Whether a candidate still does its model's task, in figures and in a sentence."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quantlens._util import text
from quantlens.graph import Array
from quantlens.metrics.tasks import Agreement, Record, Score, Task

_WORST_SAMPLES = 5


class Outcome(StrEnum):
    """Each reads well before "its task"."""

    KEEPS = "keeps"
    LOSES_SOME = "loses some of"
    FAILS = "does not keep"
    UNPROVEN = "is not proven to keep"


class Judged(NamedTuple):
    name: str
    record: Record


class WorstSample(NamedTuple):
    name: str
    agreement: float


@dataclass(frozen=True, eq=False)
class Verdict:
    task: Task
    samples: Mapping[int, Judged] = field(repr=False)  # By their position among the judge's.
    are_held_out: bool | None  # None where another tool may have calibrated on them.
    own_metric: float | None = None  # The user's function's agreement, which overrules the task's.

    @property
    def _records(self) -> list[Record]:
        return [each.record for each in self.samples.values()]

    @cached_property
    def _agreement(self) -> Agreement:
        return self.task.agreement(self._records)

    @property
    def agreement(self) -> float | None:
        """From 0 to 100. None if the float model finds nothing in any sample."""
        return self._agreement.value if self.own_metric is None else self.own_metric

    @property
    def uncertainty(self) -> float | None:
        """One standard error."""
        is_known = self.own_metric is None and self.agreement is not None
        return self._agreement.uncertainty if is_known else None

    @property
    def empty(self) -> int:
        """The samples that prove nothing, since the float model finds nothing in them."""
        return self._agreement.empty if self.own_metric is None else 0

    @property
    def held_out(self) -> int:
        return len(self.samples) if self.are_held_out else 0

    @cached_property
    def score(self) -> Score | None:
        return self.task.score(self._records)

    @cached_property
    def kl_divergence(self) -> float | None:
        return self.task.kl_divergence(self._records)

    @property
    def by_sample(self) -> Array:
        """The task's agreement on each of `samples`, or NaN where it proves nothing."""
        return self._agreement.by_sample

    @property
    def worst(self) -> list[WorstSample]:
        names, values = [each.name for each in self.samples.values()], self.by_sample
        order = np.argsort(values, kind="stable")[:_WORST_SAMPLES]  # NaN comes last.
        return [WorstSample(names[at], float(values[at])) for at in order if values[at] < 100]

    def on(self, positions: Collection[int]) -> "Verdict":
        """That of some of its samples."""
        kept = {at: each for at, each in self.samples.items() if at in positions}
        return Verdict(self.task, kept, self.are_held_out, self.own_metric) if kept else self

    def reaches(self, goal: float) -> bool:
        """Where a whole sample is right or wrong, one standard error of luck is allowed for."""
        is_coarse = self.task.counts_whole_samples and self.own_metric is None
        luck = math.sqrt(goal * (100 - goal) / len(self.samples)) if is_coarse else 0.0
        return self.agreement is not None and self.agreement + luck >= goal

    @property
    def outcome(self) -> Outcome:
        if self.agreement is None:
            return Outcome.UNPROVEN
        if self.reaches(self.task.kept_from):
            return Outcome.KEEPS
        return Outcome.LOSES_SOME if self.reaches(self.task.lost_below) else Outcome.FAILS

    @property
    def headline(self) -> str:
        """The outcome as a clause, with no figures."""
        return f"The quantized model {self.outcome} its {self.task.name.replace('_', ' ')} task"

    @property
    def measure(self) -> str:
        return self.task.measure if self.own_metric is None else "your metric"

    @property
    def judged_on(self) -> str:
        kind = {True: "held-out sample", False: "calibration sample", None: "sample"}
        return text.count(len(self.samples), kind[self.are_held_out])

    @property
    def sentence(self) -> str:
        if self.agreement is None:
            return (
                f"Nothing is proven about its {self.task.name} task: the float model finds nothing "
                f"in any of the {self.judged_on}."
            )
        figure = f"{self.agreement:.1f}" + (
            f" ± {self.uncertainty:.1f}" if self.uncertainty else ""
        )
        sentences = [
            f"{self.headline}: agreement with the float model is {figure} of 100 "
            f"({self.measure}), on {self.judged_on}."
        ]
        if self.empty:
            which = "that one proves" if self.empty == 1 else "those prove"
            sentences.append(
                f"The float model finds nothing in {self.empty:,} of them, so {which} nothing."
            )
        return " ".join([*sentences, *self.task.remarks(self._records)])

    def to_json(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            "task_reason": self.task.why,
            "verdict": self.sentence,
            "agreement": self.agreement,
            "uncertainty": self.uncertainty,
            "held_out": self.held_out,
            "empty": self.empty,
            "score": self.score and self.score._asdict(),
            "kl_divergence": self.kl_divergence,
            "worst": [each._asdict() for each in self.worst],
        }


def verdict_json(verdict: Verdict | None) -> dict[str, Any]:
    """The same keys with no data, when nothing is known of the task."""
    if verdict:
        return verdict.to_json()
    unknown = dict.fromkeys(("task", "task_reason", "verdict", "agreement", "uncertainty", "score"))
    return unknown | {"held_out": 0, "empty": 0, "kl_divergence": None, "worst": []}
