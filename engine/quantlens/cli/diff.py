"""quantlens diff"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn

if TYPE_CHECKING:
    from quantlens.explain import Change, Diff, OperatorChange, Row


@click.command(cls=ListsSettings)
@click.argument("files", type=PATH, nargs=-1, metavar="A B")
@click.option("--model", type=PATH, help="The model to plan, where A and B are recipes.")
@click.option("--all", "in_full", is_flag=True, help="List what each pass rewrote, too.")
@job_options
@json_option
def diff(
    files: tuple[Path, ...], model: Path | None, in_full: bool, job: Job, as_json: bool
) -> None:
    """Compare two model files, or two recipes for one model.

    With --example, give two recipes for the bundled model, or one model to compare it with.
    """
    are_recipes = _are_recipes(files, model, job)
    found = _of_recipes(files, model, job) if are_recipes else _of_models(files, job)
    if as_json:
        say_json(found.to_json())
        return
    say(found.headline)
    if changes := found.changes if in_full else found.plain:
        say()
        header = ("id", "type", "scale", "zero point", "size", "cause", "name")
        _say_columns([header, *map(_cells, changes)])
    if operators := [each for each in found.operators if in_full or not each.rewrite]:
        say()
        rows = [row for operator in operators for row in _operator_rows(operator)]
        say_table([("operator", "before", "after"), *rows])
    if found.model:
        say()
        say_table([("model", "before", "after"), *found.model])


def _operator_rows(operator: "OperatorChange") -> list[tuple[str, str, str]]:
    types = operator.name, operator.before or "absent", operator.after or "absent"
    return [types, *((f"  {name}", old, new) for name, old, new in operator.differences)]


def _are_recipes(files: tuple[Path, ...], model: Path | None, job: Job) -> bool:
    if len(files) != 2 and (model or not job.example or len(files) != 1):
        raise InputError("Give two model files, or two recipes and --model.")
    return len(files) == 2 and bool(model or job.example)


def _of_recipes(files: tuple[Path, ...], model: Path | None, job: Job) -> "Diff":
    from quantlens.explain import diff_plans, warnings_of
    from quantlens.search import searched_snapshot

    if job.recipe_path:
        raise InputError("A and B are the recipes here, so leave --recipe out.")
    recipes, workspace = [job.recipe(path) for path in files], job.workspace(model)
    recipes = [job.with_ranges(recipe, workspace) for recipe in recipes]
    with progress_bar() as progress:
        before, after = (searched_snapshot(workspace, recipe, progress) for recipe in recipes)
    for path, snapshot in zip(files, (before, after), strict=True):
        messages = *warnings_of(snapshot), snapshot.obstacle
        warn(f"{path.name}: {each}" for each in messages if each)
    return diff_plans(before, after)


def _of_models(files: tuple[Path, ...], job: Job) -> "Diff":
    from quantlens.explain import diff_models
    from quantlens.formats import read_counterpart, read_model

    planning = job.data, job.stats, job.recipe_path, job.assignments, job.rules, job.ranges
    if any(planning) or any(path.suffix == ".toml" for path in files):
        raise InputError(
            "Recipes, settings, data and statistics need a model to plan. "
            "Give two recipes and --model."
        )
    first, second = (job.example.model, *files) if job.example else files
    model = read_model(first)
    return diff_models(model, read_counterpart(second, model))


def _say_columns(rows: list[tuple[str, ...]]) -> None:
    """Print a table, leaving out its empty columns."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    say_table(list(zip(*columns, strict=True)))


def _cells(change: "Change") -> tuple[str, ...]:
    pairs = zip(_figures(change.before), _figures(change.after), strict=True)
    figures = (new if old == new else f"{old or 'none'} → {new or 'none'}" for old, new in pairs)
    sign = "+" if change.bytes > 0 else ""
    size = sign + text.byte_size(change.bytes) if change.bytes else ""
    name = f"↳ {change.name}" if change.follows else change.name
    return change.id, *figures, size, change.cause, name


def _figures(row: "Row | None") -> tuple[str, str, str]:
    if row is None or row.status in ("skipped", "removed"):
        return row.status if row else "absent", "", ""
    if (params := row.encoding.params) is None:
        return row.type, "", ""
    scale = text.number(params.largest_scale)
    many = f" (largest of {params.scale.size:,})" if params.scale.size > 1 else ""
    return row.type, scale + many, str(params.zero_point.flat[0])
