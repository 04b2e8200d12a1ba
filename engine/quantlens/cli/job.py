"""The arguments that say what to work on, shared by the commands and the window."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quantlens._util.errors import InputError
from quantlens.cli.output import timeout_option

if TYPE_CHECKING:
    from quantlens.recipe import Recipe
    from quantlens.workspace import Workspace

PATH = click.Path(path_type=Path, readable=False)  # The engine's messages say more than click's.

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
example_option = click.option("--example", is_flag=True, help="Use the bundled model and its data.")


def model_path(model: Path | None, example: bool) -> Path:
    if example == (model is not None):
        raise InputError("Give either a model or --example.")
    from quantlens_resources import EXAMPLE_MODEL

    return model or EXAMPLE_MODEL


@dataclass(frozen=True)
class Job:
    example: bool
    data: Path | None
    recipe_path: Path | None
    assignments: tuple[str, ...]
    rules: tuple[str, ...] = ()
    stats: tuple[Path, ...] = ()
    test_data: Path | None = None
    labels: Path | None = None
    metric: str | None = None

    @property
    def data_path(self) -> Path | None:
        from quantlens_resources import EXAMPLE_DATA

        return self.data or (EXAMPLE_DATA if self.example else None)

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

        judging = Judging.named(self.test_data, self.labels, self.metric)
        workspace = Workspace(model_path(model, self.example), self.data_path, self.stats, judging)
        return workspace.also_reading(recipe=self.recipe_path)


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of a `Job`, and hands the command one as `job`."""

    @example_option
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
    @timeout_option
    @functools.wraps(command)
    def with_job(
        example: bool,
        data: Path | None,
        recipe: Path | None,
        assignments: tuple[str, ...],
        rules: tuple[str, ...],
        stats: tuple[Path, ...],
        **rest: Any,
    ) -> None:
        command(job=Job(example, data, recipe, assignments, rules, stats), **rest)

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
