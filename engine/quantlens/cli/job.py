"""The arguments that say what to work on, shared by the commands and the window."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quantlens._util.errors import InputError
from quantlens.cli.output import complain, progress_bar, timeout_option
from quantlens_resources import DETECTOR, SIGNALS, Example

if TYPE_CHECKING:
    from quantlens.recipe import Recipe
    from quantlens.workspace import Workspace

PATH = click.Path(path_type=Path, readable=False)  # The engine's messages say more than click's.

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def example_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands the command one of the bundled examples, or None, as `example`."""

    @click.option("--example", is_flag=True, help="Use the bundled classifier and its data.")
    @click.option(
        "--example-detector", is_flag=True, help="Use the bundled detector and its pictures."
    )
    @functools.wraps(command)
    def with_example(example: bool, example_detector: bool, **rest: Any) -> None:
        if example and example_detector:
            raise InputError("Give either --example or --example-detector.")
        command(example=SIGNALS if example else DETECTOR if example_detector else None, **rest)

    return with_example


def model_path(model: Path | None, example: Example | None) -> Path:
    if model and not example:
        return model
    if example and not model:
        return example.model
    raise InputError("Give either a model or --example.")


@dataclass(frozen=True)
class Job:
    example: Example | None
    data: Path | None
    recipe_path: Path | None
    assignments: tuple[str, ...]
    rules: tuple[str, ...] = ()
    stats: tuple[Path, ...] = ()
    test_data: Path | None = None
    labels: Path | None = None
    metric: str | None = None
    ranges: Path | None = None
    skip_unknown: bool = False

    @property
    def data_path(self) -> Path | None:
        return self.data or (self.example.data if self.example else None)

    @property
    def labels_path(self) -> Path | None:
        """An example's labels are only for its own samples."""
        if self.labels or self.data or self.test_data or not self.example:
            return self.labels
        return self.example.labels

    def recipe(self, path: Path | None = None) -> "Recipe":
        """With `path`, that recipe takes the place of `--recipe`."""
        from quantlens.recipe import Recipe, read_recipe
        from quantlens.recipe.inline import rule_from_line

        path = path or self.recipe_path
        recipe = read_recipe(path) if path else Recipe()
        recipe = recipe.with_rules([*recipe.rules, *map(rule_from_line, self.rules)])
        return recipe.with_assignments(self.assignments)

    def workspace(self, model: Path | None) -> "Workspace":
        from quantlens.workspace import Judging, Workspace

        judging = Judging.named(self.test_data, self.labels_path, self.metric)
        workspace = Workspace(model_path(model, self.example), self.data_path, self.stats, judging)
        return workspace.also_reading(*filter(None, [self.ranges]), recipe=self.recipe_path)

    def open(self, model: Path | None) -> tuple["Recipe", "Workspace"]:
        recipe, workspace = self.recipe(), self.workspace(model)
        return self.with_ranges(recipe, workspace), workspace

    def with_ranges(self, recipe: "Recipe", workspace: "Workspace") -> "Recipe":
        """The rules of `--ranges` come after the recipe's, and before those of `--rule`."""
        if not self.ranges:
            return recipe
        from quantlens.range_files import UnknownTensors, import_ranges

        try:
            with progress_bar() as progress:
                found = import_ranges(workspace, recipe, self.ranges, self.skip_unknown, progress)
        except UnknownTensors as error:
            raise InputError(f"{error} --skip-unknown does that.") from None
        complain("note", " ".join(found.sentences))
        last = recipe.rules[len(recipe.rules) - len(self.rules) :]
        return recipe.with_rules(
            [*(each for each in found.recipe.rules if each not in last), *last]
        )


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of a `Job`, and hands the command one as `job`."""

    @example_options
    @click.option(
        "--data",
        type=PATH,
        help="Samples: an .npz, .npy or .csv file, or a folder of images, recordings or .npy "
        "files.",
    )
    @click.option(
        "--stats",
        type=PATH,
        multiple=True,
        metavar="FILE",
        help="Statistics from `quantlens calibrate`. May be repeated, and the files merge.",
    )
    @click.option("--recipe", type=PATH, metavar="FILE", help="Settings and rules, as TOML.")
    @click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="KEY=VALUE",
        help="A setting. May be repeated, and wins over the recipe.",
    )
    @click.option(
        "--rule",
        "rules",
        multiple=True,
        metavar="TOML",
        help="""A rule after the recipe's, as 'tensor="x", range=[0, 6]'. May be repeated.""",
    )
    @click.option(
        "--ranges",
        type=PATH,
        metavar="FILE",
        help="Ranges as JSON, from `quantlens ranges` or another quantizer. They become rules.",
    )
    @click.option(
        "--skip-unknown", is_flag=True, help="Take --ranges even if the model lacks some names."
    )
    @timeout_option
    @functools.wraps(command)
    def with_job(
        example: Example | None,
        data: Path | None,
        recipe: Path | None,
        assignments: tuple[str, ...],
        rules: tuple[str, ...],
        stats: tuple[Path, ...],
        ranges: Path | None,
        skip_unknown: bool,
        **rest: Any,
    ) -> None:
        job = Job(example, data, recipe, assignments, rules, stats)
        command(job=replace(job, ranges=ranges, skip_unknown=skip_unknown), **rest)

    return with_job


def judging_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds to the `Job` what an export is judged by. It goes below `job_options`."""

    @click.option(
        "--test-data", type=PATH, help="Samples that judge the result, and are never calibrated on."
    )
    @click.option(
        "--labels",
        type=PATH,
        help="A folder of YOLO text files or PNG masks, or a COCO JSON file: for the test "
        "data, or else for the data.",
    )
    @click.option(
        "--metric",
        metavar="MODULE:FUNCTION",
        help="Your own measure of agreement: function(reference, candidate) gives 0 to 100.",
    )
    @functools.wraps(command)
    def judged(
        job: Job, test_data: Path | None, labels: Path | None, metric: str | None, **rest: Any
    ) -> None:
        command(job=replace(job, test_data=test_data, labels=labels, metric=metric), **rest)

    return judged


class ListsSettings(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from quantlens.recipe import SETTINGS

        with formatter.section("Settings, with their defaults"):
            formatter.write_dl(
                [
                    (f"{key}={each.kind.text(each.default)}", each.help)
                    for key, each in SETTINGS.items()
                ]
            )
