"""The Python API."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from quantlens.advice import AdvisedRow, Advisor, Fix
from quantlens.advice.reports import write_report
from quantlens.data import DataSource
from quantlens.errors import InputError, JobError
from quantlens.evaluate import Evaluator, OutputErrors
from quantlens.export import Exported
from quantlens.files import write_text
from quantlens.history import History
from quantlens.recipe import Recipe, Rule, read_recipe, recipe_to_toml
from quantlens.report import Change, Snapshot, diff
from quantlens.task import Task
from quantlens.workspace import Workspace

PathLike = str | os.PathLike[str]


class Session:
    """A model being tuned.

    `data` is a path, a mapping of input names to arrays, or an iterable of samples. Each edit is
    one undo step and returns what it changed; an edit that raises changes nothing.
    """

    def __init__(
        self, model: PathLike, data: DataSource | None = None, recipe: PathLike | None = None
    ) -> None:
        self._history = History((Recipe() if recipe is None else read_recipe(Path(recipe)),))
        self._history.recipe.check()
        self._workspace = Workspace(Path(model), data)
        self._workspace.dataset(self._history.recipe.settings)  # Wrong data is refused here.
        self._planned: Snapshot | None = None
        self._evaluator = Evaluator()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Between calls a session holds no process and no open file, so there is none to end."""

    def set(self, **settings: Any) -> Sequence[Change]:
        """Change settings. `data.mean` may be written `data_mean`, and so on."""
        return self._go(self._history.pushed(self._history.recipe.with_settings(settings)))

    def add_rule(self, **rule: Any) -> Sequence[Change]:
        """Add a rule, with the keys of a recipe's `[[rule]]`. It wins over earlier ones."""
        return self._go(self._history.pushed(self._history.recipe.with_rule(Rule.parse(rule))))

    def apply(self, fix: Fix) -> Sequence[Change]:
        """Go to the recipe of a fix that `explain` offered."""
        return self._go(self._history.pushed(fix.planned))

    def undo(self) -> Sequence[Change]:
        return self._go(self._history.undone())

    def redo(self) -> Sequence[Change]:
        return self._go(self._history.redone())

    def explain(self, tensor: str) -> AdvisedRow:
        """The report's row for a tensor, by name or id."""
        return self._advisor.row(self._snapshot.find(tensor))

    def report(self) -> dict[str, Any]:
        """What `--report` writes as JSON."""
        return self._advisor.report()

    def save_report(self, path: PathLike) -> None:
        """As .json, .csv or .html."""
        self._workspace.check_target(Path(path))
        write_report(self._advisor, Path(path))

    def evaluate(self, data: DataSource | None = None) -> OutputErrors:
        """Run the plan beside the source, on these samples or else on the session's."""
        workspace = self._workspace if data is None else self._workspace.with_data(data)
        if (dataset := workspace.dataset(self._history.recipe.settings)) is None:
            raise InputError("Evaluating needs samples. Give data, here or to the Session.")
        if self._snapshot.obstacle:
            raise self._snapshot.obstacle
        return self._evaluator.outputs(self._snapshot, dataset, Task())

    @property
    def warnings(self) -> Sequence[str]:
        """Such as a rule that matches nothing."""
        return self._snapshot.warnings

    def save_recipe(self, path: PathLike) -> None:
        self._workspace.check_target(Path(path))
        write_text(Path(path), recipe_to_toml(self._history.recipe))

    def export(self, path: PathLike, *, check: bool = True) -> Exported:
        """Write the model. It replaces `path` only after it has run on LiteRT."""
        return self._workspace.export(self._snapshot, Path(path), check)

    @property
    def _snapshot(self) -> Snapshot:
        self._planned = self._planned or self._workspace.snapshot(self._history.recipe)
        return self._planned

    @property
    def _advisor(self) -> Advisor:
        return Advisor(self._workspace, self._snapshot)

    def _go(self, history: History) -> Sequence[Change]:
        after = self._workspace.snapshot(history.recipe)
        # Only the new recipe may fail here, or a model that cannot run could never leave int8.
        try:
            before = self._snapshot
        except JobError:
            before = self._workspace.snapshot(self._history.recipe, measure="never")
        self._history, self._planned = history, after
        return diff(before, after).changes
