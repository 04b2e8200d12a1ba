"""`effort=best`: trying each accuracy method, and keeping those that help."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from quantlens.data import Dataset, Sample, spread
from quantlens.graph import Array, Use
from quantlens.passes import PassRunner
from quantlens.pipeline import Pipeline
from quantlens.plan import Decision
from quantlens.recipe import SETTINGS, Recipe, Settings
from quantlens.recipe.feedback import is_stream
from quantlens.refine import WEIGHT_METHODS
from quantlens.refine.judge import Gain, Judge
from quantlens.runtime import RuntimeFailure, on_first_that_runs
from quantlens.runtime.beside import Runner
from quantlens.task import Task

_LEAST_SAMPLES, _MOST_SAMPLES = 8, 192
_FOLDS = 3
# A model with no more than this is quick enough for each fold to be held out in turn.
_FEW_OPERATORS, _FEW_VALUES = 200, 1 << 21


class _Method(NamedTuple):
    settings: Mapping[str, Any]
    # The gain that it must show, in standard errors. A few dozen samples measure a gain only to
    # about 1 dB, so a method that seldom hurts has the benefit of the doubt.
    proof: float = -1.0
    # What it is judged beside: the error of 4-bit weights would drown that of the activations.
    beside: Mapping[str, Any] = {"weight_bits": 8}


# Tried in this order, each on top of those that were kept.
_METHODS = (
    _Method({"global_pool_to_mean": True}),
    _Method({"equalize_channels": True}),
    _Method({"range_method": "mse"}, proof=1.0),
    _Method(dict.fromkeys(WEIGHT_METHODS, True), beside={}),
    _Method({"compensate_rounding": True}, proof=1.0, beside={}),
)
# This one judges itself on held-out logits as it runs, softmax by softmax.
_SELF_JUDGING = {"softmax_ranges": True}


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
        self._folds: list[tuple[Pipeline, Sequence[Sample]]] = []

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
        self._folds = self._folds or [
            (Pipeline(self._passes, fitting), held_out)
            for fitting, held_out in self._splits(recipe.settings)
        ]
        try:
            choice = Choice(on_first_that_runs(partial(self._search, recipe, task)))
        except RuntimeFailure as failure:
            choice = Choice(warnings=(f"effort=best acts as fast: a trial failed: {failure}.",))
        self._choices[recipe] = choice
        return choice

    def _search(self, recipe: Recipe, task: Task, kernels: str) -> dict[str, Any]:
        with Runner(recipe.settings, task) as runner:
            folds = [
                (pipeline, Judge(runner, self._passes.source, held_out, kernels))
                for pipeline, held_out in self._folds
            ]
            return _Search(recipe, folds, task).run()

    def _splits(self, settings: Settings) -> Iterator[tuple[list[Sample], list[Sample]]]:
        """Samples to fit to, and samples to judge by."""
        dataset, source = self._dataset or (), self._passes.source
        if is_stream(source, settings):
            stream = list(islice(dataset, _MOST_SAMPLES))
            cut = len(stream) - len(stream) // _FOLDS
            yield stream[:cut], stream[cut:]
            return
        samples = list(spread(dataset, _MOST_SAMPLES))
        values = sum(tensor.size for tensor in source.tensors.values())
        is_small = len(source.operators) <= _FEW_OPERATORS and values <= _FEW_VALUES
        for fold in range(_FOLDS if is_small else 1):
            yield (
                [each for at, each in enumerate(samples) if at % _FOLDS != fold],
                samples[fold::_FOLDS],
            )


class _Search:
    def __init__(self, recipe: Recipe, folds: Sequence[tuple[Pipeline, Judge]], task: Task) -> None:
        self._recipe, self._folds, self._task = recipe, folds, task
        self._kept: dict[str, Any] = {}
        self._judged: list[tuple[Judge, Mapping[Use, Decision], Array]] = []

    def run(self) -> dict[str, Any]:
        for done, method in enumerate(_METHODS):
            self._task.report("Judging", done, len(_METHODS))
            if self._is_open(method) and self._helps(method):
                self._kept |= method.settings
        return self._kept | _SELF_JUDGING

    def _is_open(self, method: _Method) -> bool:
        """Whether it can act in this recipe's modes, and is not set already."""
        settings = self._recipe.with_settings(self._kept).settings
        return any(
            settings.get(key) == SETTINGS[key].default
            and not self._recipe.modes.isdisjoint(SETTINGS[key].modes)
            for key in method.settings
        )

    def _helps(self, method: _Method) -> bool:
        before, after = (
            self._errors(method.beside),
            self._errors({**method.beside, **method.settings}),
        )
        gain = Gain.between(before, after)
        return gain.decibels > method.proof * gain.doubt  # Both are 0 if it changed nothing.

    def _errors(self, settings: Mapping[str, Any]) -> Array:
        recipe = self._recipe.with_settings({**self._kept, **settings})
        errors = []
        for pipeline, judge in self._folds:
            snapshot = pipeline.snapshot(recipe, self._task, "needed", refining=True)
            same = (
                each
                for by, reads, each in self._judged
                if by is judge and reads == snapshot.plan.reads
            )
            known = next(same, None)
            errors.append(judge.errors(snapshot.result) if known is None else known)
            self._judged.append((judge, snapshot.plan.reads, errors[-1]))
        return np.concatenate(errors)
