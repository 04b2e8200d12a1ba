"""A model, its data and a history of recipes, for scripts and notebooks."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import TIMEOUT, Progress
from quantlens.api.arguments import PathLike, as_path, as_samples, as_source, as_statistics, kind_of
from quantlens.api.profile import Profile
from quantlens.api.results import Evaluation, Export, Hurt
from quantlens.api.rows import Block, Change, Fix, Row
from quantlens.data import DataSource
from quantlens.explain import Advisor, diff_plans, warnings_of, what_hurt
from quantlens.explain.blocks import blocks_json
from quantlens.metrics.own_metric import Metric
from quantlens.range_files import UnknownTensors, import_ranges, save_ranges
from quantlens.recipe import Recipe, Rule, read_recipe, recipe_from_toml, recipe_to_toml
from quantlens.report.files import write_report
from quantlens.runtime.pool import reusing_processes
from quantlens.search import searched_snapshot
from quantlens.workspace import History, Judging, Snapshot, Workspace
from quantlens.workspace.profile import profile_of


class Session:
    """A model being tuned. One thread at a time may use it.

    `data` is a path, a mapping of input names to arrays, or an iterable of samples. `stats` is one
    or several files from `quantlens calibrate`. `timeout` is the seconds that one run of the model
    may take, or 0 for no limit.

    `test_data` only judges. `labels` has boxes or masks for it, or else for `data`. `metric` is
    your own measure of agreement: a function, or "MODULE:FUNCTION". `tokenizer` sets
    `data.tokenizer` from the start, which data that is text needs.

    Each edit is one undo step and returns what it changed; an edit that raises changes nothing.
    """

    def __init__(
        self,
        model: PathLike,
        data: DataSource | None = None,
        *,
        recipe: PathLike | None = None,
        stats: PathLike | Iterable[PathLike] | None = None,
        test_data: DataSource | None = None,
        labels: PathLike | None = None,
        metric: Metric | str | None = None,
        tokenizer: PathLike | None = None,
        timeout: float = TIMEOUT,
    ) -> None:
        if not (isinstance(timeout, int | float) and timeout >= 0):
            raise InputError(f"timeout cannot be {timeout!r}. Give seconds, or 0 for no limit.")
        self._progress = Progress(timeout=timeout)
        recipe_path = None if recipe is None else as_source(recipe, "recipe")
        first = read_recipe(recipe_path) if recipe_path else Recipe()
        if tokenizer is not None:
            first = first.with_settings({"data.tokenizer": tokenizer})
        self._history = History((first,))
        self._history.recipe.check()
        labelled = None if labels is None else as_source(labels, "labels")
        if not (metric is None or isinstance(metric, str) or callable(metric)):
            raise InputError(
                f"metric must be a function or MODULE:FUNCTION, not {kind_of(metric)}."
            )
        judging = Judging.named(as_samples(test_data), labelled, metric)
        workspace = Workspace(
            as_source(model, "model"), as_samples(data), as_statistics(stats), judging
        )
        self._workspace = workspace.also_reading(recipe=recipe_path)
        self._workspace.dataset(self._history.recipe.settings)  # Wrong data is refused here.
        self._planned: Snapshot | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Between calls a session holds no process, and none of the user's files open."""

    def set(self, /, **settings: object) -> Sequence[Change]:
        """Change settings. `data.mean` may be written `data_mean`, and so on."""
        return self._go(self._history.pushed(self._history.recipe.with_settings(settings)))

    def add_rule(self, /, **rule: object) -> Sequence[Change]:
        """Add a rule, with the keys of a recipe's `[[rule]]`. It wins over earlier ones."""
        return self._go(self._history.pushed(self._history.recipe.with_rule(Rule.parse(rule))))

    def apply(self, fix: Fix) -> Sequence[Change]:
        """Go to a fix's recipe. That is whole, so it replaces any edit made since the offer."""
        if not isinstance(fix, Fix):
            raise InputError(f"apply takes one of a row's fixes, not {kind_of(fix)}.")
        return self._go(self._history.pushed(recipe_from_toml(fix.recipe)))

    def import_ranges(self, path: PathLike, *, skip_unknown: bool = False) -> Sequence[Change]:
        """Add a rule for each range in a JSON file, which another quantizer may have written."""
        source, recipe = as_source(path, "path"), self._history.recipe
        try:
            found = import_ranges(self._workspace, recipe, source, skip_unknown, self._progress)
        except UnknownTensors as error:
            raise InputError(f"{error} skip_unknown=True does that.") from None
        return self._go(self._history.pushed(found.recipe))

    def undo(self) -> Sequence[Change]:
        """Go back one step, if there is one."""
        return self._go(self._history.undone())

    def redo(self) -> Sequence[Change]:
        """Go forward one step, if there is one."""
        return self._go(self._history.redone())

    def explain(self, tensor: str) -> Row:
        """The report's row for a tensor, by name or id."""
        if not isinstance(tensor, str):
            raise InputError(
                f"Give a tensor's name, or an id such as '0:2', not {kind_of(tensor)}."
            )
        return Row(self._advisor(self._snapshot).row(self._snapshot.find(tensor)))

    @property
    def blocks(self) -> Sequence[Block]:
        """The norms, attention, rotary embeddings and gated MLPs that the model has."""
        return tuple(Block(**each) for each in blocks_json(self._snapshot))

    def report(self) -> dict[str, Any]:
        """What `--report` writes as JSON, but for its `export`."""
        return self._advisor(self._snapshot).report()

    @property
    def warnings(self) -> Sequence[str]:
        """Such as a rule that matches nothing."""
        return warnings_of(self._snapshot)

    def evaluate(self, data: DataSource | None = None) -> Evaluation:
        """Judge the plan against the source: on these samples, or else on the session's own."""
        workspace = self._workspace if data is None else self._workspace.with_test_data(data)
        if data is not None and workspace.test_data:
            files = map(Path.absolute, workspace.test_data.files)
            self._workspace = self._workspace.also_reading(*files)
        settings = self._history.recipe.settings
        return Evaluation._of(workspace.evaluate(self._snapshot, settings, self._progress))

    def what_hurt(self) -> Sequence[Hurt]:
        """Each tensor's share of the loss in the task, the greatest first. It needs `data`."""
        ranking = what_hurt(self._workspace, self._snapshot, self._progress)
        return tuple(Hurt(**each.to_json()) for each in ranking)

    def profile(self) -> Profile:
        """What the export would cost beside its source: bytes, arithmetic, latency and memory."""
        settings = self._history.recipe.settings
        return Profile._of(profile_of(self._workspace, self._snapshot, settings, self._progress))

    def export(self, path: PathLike, *, check: bool = True) -> Export:
        """Write the model. With `check`, it replaces `path` only after it has run on LiteRT."""
        target = as_path(path, "path")
        self._workspace.writer.check(target)
        with reusing_processes():
            return Export._of(self._workspace.export(self._snapshot, target, check, self._progress))

    def save_recipe(self, path: PathLike) -> None:
        """As TOML, which `--recipe` and `Session(recipe=...)` read."""
        self._workspace.writer.for_recipe().write_text(
            as_path(path, "path"), recipe_to_toml(self._history.recipe)
        )

    def save_ranges(self, path: PathLike, *, form: str = "plain") -> None:
        """As JSON. The other forms are "litert-quantizer", "onnxruntime" and "aimet"."""
        self._workspace.writer.check(target := as_path(path, "path"))
        save_ranges(self._workspace, self._snapshot, target, form, self._progress)

    def save_report(self, path: PathLike) -> None:
        """As .json, .csv or .html."""
        target, writer = as_path(path, "path"), self._workspace.writer
        writer.check(target)
        write_report(self._advisor(self._snapshot), writer, target)

    @property
    def _snapshot(self) -> Snapshot:
        self._planned = self._planned or searched_snapshot(
            self._workspace, self._history.recipe, self._progress
        )
        return self._planned

    def _advisor(self, snapshot: Snapshot) -> Advisor:
        return Advisor(self._workspace, snapshot, self._progress)

    def _go(self, history: History) -> Sequence[Change]:
        after = searched_snapshot(self._workspace, history.recipe, self._progress)
        # Only the new recipe may fail here, or a model that cannot run could never leave int8.
        try:
            before = self._snapshot
        except JobError:
            before = self._workspace.snapshot(self._history.recipe, self._progress, measure="never")
        sides = self._advisor(before), self._advisor(after)
        changes = tuple(Change._of(each, *sides) for each in diff_plans(before, after).by_tensor())
        self._history, self._planned = history, after
        return changes
