"""What a model is for: how an application reads its outputs, and when two readings agree."""

import importlib
from collections.abc import Callable

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.metrics.tasks.base import Agreement, Label, Record, Score, Task, Unreadable
from quantlens.metrics.tasks.evidence import Evidence, Example, TaskOptions
from quantlens.metrics.tasks.state import find_state
from quantlens.recipe.settings.task import TASK_NAMES

__all__ = [
    "TASK_NAMES",
    "Agreement",
    "Evidence",
    "Example",
    "Label",
    "Record",
    "Score",
    "Task",
    "TaskOptions",
    "choose_task",
    "find_state",
]


def choose_task(name: str, evidence: Evidence) -> Task:
    """The task of this name or, for "auto", the one that the evidence points to."""
    if name != "auto" and name not in TASK_NAMES:
        hint = text.suggestion(name, TASK_NAMES)
        raise InputError(f"There is no task {name!r}.{hint}")
    # Statistics of constant or overflowing outputs are NaN, which is no clue to any task.
    with np.errstate(all="ignore"):
        return _recognised(evidence) if name == "auto" else _named(name, evidence)


def _named(name: str, evidence: Evidence) -> Task:
    try:
        task = _task_class(name)(evidence)
    except Unreadable as error:
        raise InputError(
            f"task={name} does not fit this model: {error}. Choose another task, or task=auto."
        ) from error
    task.clue = "the settings say so"
    return task


def _recognised(evidence: Evidence) -> Task:
    for name in TASK_NAMES:
        try:
            task = _task_class(name)(evidence)
        except Unreadable:
            continue
        if task.is_sure:
            return task
    return _task_class("regression")(evidence)


def _task_class(name: str) -> Callable[[Evidence], Task]:
    found: Callable[[Evidence], Task] = importlib.import_module(f"{__name__}.{name}").TASK
    return found
