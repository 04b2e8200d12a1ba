"""`effort=best`: trying each accuracy method, and keeping those that help."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from quantlens.data import Dataset, Sample
from quantlens.graph import Use
from quantlens.passes import PassRunner
from quantlens.pipeline import Pipeline
from quantlens.plan import Decision
from quantlens.recipe import SETTINGS, Recipe
from quantlens.refine.judge import Judge, Score
from quantlens.refine.walk import WEIGHT_METHODS
from quantlens.runtime import Child, RuntimeFailure, Scratch
from quantlens.task import Task

_LEAST_SAMPLES, _MOST_SAMPLES = 8, 256
_HELD_OUT = 3  # One sample in this many.
# In dB. A smaller gain may be luck, and so may a small loss in the probabilities themselves.
_LEAST_GAIN, _MOST_LUCK = 0.15, 2.0

# Tried in this order, each on top of those that were kept.
_FOR_ACTIVATIONS: tuple[Mapping[str, Any], ...] = (
    {"global_pool_to_mean": True},
    {"equalize_channels": True},
    {"range_method": "mse"},
)
# Each is tried only if those before it do not help.
_FOR_WEIGHTS: tuple[Mapping[str, Any], ...] = (
    dict.fromkeys(WEIGHT_METHODS, True),
    {"compensate_rounding": True},
)


@dataclass(frozen=True)
class Choice:
    settings: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def applied_to(self, recipe: Recipe) -> Recipe:
        return recipe.with_settings(self.settings)


class Effort:
    def __init__(self, passes: PassRunner, dataset: Dataset | None) -> None:
        self._passes, self._dataset = passes, dataset
        self._choices: dict[Recipe, Choice] = {}
        self._trial: Pipeline | None = None

    def known_choice(self, recipe: Recipe) -> Choice | None:
        if recipe.settings.effort != "best":
            return Choice()
        if not self._dataset or len(self._dataset) < _LEAST_SAMPLES:
            needs = f"effort=best needs {_LEAST_SAMPLES} samples or more to judge its methods by"
            return Choice(warnings=(f"{needs}, so it acts as effort=fast.",))
        return self._choices.get(recipe)

    def choose(self, recipe: Recipe, task: Task) -> Choice:
        if choice := self.known_choice(recipe):
            return choice
        fitting, held_out = self._split(recipe)
        self._trial = self._trial or Pipeline(self._passes, fitting)
        try:
            with Scratch(task) as scratch, Child(task) as child:
                judge = Judge(self._passes.source, held_out, recipe.settings, scratch, child)
                choice = Choice(_Search(recipe, self._trial, judge, task).run())
        except RuntimeFailure as failure:
            choice = Choice(
                warnings=(f"effort=best acts as fast, since a trial failed: {failure}.",)
            )
        self._choices[recipe] = choice
        return choice

    def _split(self, recipe: Recipe) -> tuple[Sequence[Sample], Sequence[Sample]]:
        dataset = self._dataset or ()
        if recipe.settings.data_stream is True or recipe.settings.data_feedback:
            stream = list(islice(dataset, _MOST_SAMPLES))
            cut = len(stream) - len(stream) // _HELD_OUT
            return stream[:cut], stream[cut:]
        # Spread over the whole, since a folder's samples come class by class.
        samples = list(islice(dataset, 0, None, -(-len(dataset) // _MOST_SAMPLES)))
        return [each for index, each in enumerate(samples) if index % _HELD_OUT], samples[
            ::_HELD_OUT
        ]


class _Search:
    def __init__(self, recipe: Recipe, trial: Pipeline, judge: Judge, task: Task) -> None:
        self._recipe, self._trial, self._judge, self._task = recipe, trial, judge, task
        self._kept: dict[str, Any] = {}
        self._scored: list[tuple[Mapping[Use, Decision], Score]] = []

    def run(self) -> dict[str, Any]:
        for methods in filter(self._is_open, _FOR_ACTIVATIONS):
            # Judged beside 8-bit weights, since the error of 4-bit ones would drown their effect.
            self._keep_if_better(methods, weight_bits=8)
        for methods in filter(self._is_open, _FOR_WEIGHTS):
            if self._keep_if_better(methods):
                break
        # This one is judged on held-out logits as it runs; here it only must not backfire.
        plain = {"weight_bits": 8, **dict.fromkeys(WEIGHT_METHODS, False)}
        logits = {"softmax_ranges": True}
        if (
            self._is_open(logits)
            and self._score(plain | logits).outputs > self._score(plain).outputs - _MOST_LUCK
        ):
            self._kept |= logits
        return self._kept

    def _is_open(self, methods: Mapping[str, Any]) -> bool:
        """Whether they can act in this recipe, and the user has left any of them alone."""
        return any(
            self._recipe.settings.get(key) == SETTINGS[key].default
            and not self._recipe.modes.isdisjoint(SETTINGS[key].modes)
            for key in methods
        )

    def _keep_if_better(self, methods: Mapping[str, Any], **beside: Any) -> bool:
        helps = self._score({**methods, **beside}).steady > self._score(beside).steady + _LEAST_GAIN
        if helps:
            self._kept |= methods
        return helps

    def _score(self, settings: Mapping[str, Any]) -> Score:
        recipe = self._recipe.with_settings({**self._kept, **settings})
        snapshot = self._trial.snapshot(recipe, self._task, "needed", refining=True)
        for reads, score in self._scored:
            if reads == snapshot.plan.reads:  # The method found nothing to change.
                return score
        self._task.report("Judging", len(self._scored), len(self._scored) + 1)
        self._scored.append((snapshot.plan.reads, self._judge.score(snapshot.result)))
        return self._scored[-1][1]
