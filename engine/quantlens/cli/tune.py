"""quantlens tune"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn

if TYPE_CHECKING:
    from quantlens.search import Budget, Tuning

_MOST_RANKED = 8


@click.command(cls=ListsSettings)
@click.argument("model", type=PATH, required=False)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="RECIPE", help="The recipe to write."
)
@click.option("--max-size", metavar="BYTES", help="The largest file, such as 60000 or 60kB.")
@click.option(
    "--min-sqnr", type=float, metavar="DB", help="The least signal to error of any output."
)
@click.option(
    "--max-drop", type=float, metavar="POINTS", help="The most top-1 to lose. Needs labels."
)
@job_options
@json_option
def tune(
    model: Path | None,
    output: Path,
    max_size: str | None,
    min_sqnr: float | None,
    max_drop: float | None,
    job: Job,
    as_json: bool,
) -> None:
    """Search for the recipe that best meets a budget of size or of error."""
    from quantlens.explain import tuning_warnings
    from quantlens.search import tune as search

    budget = _budget(max_size, min_sqnr, max_drop)
    start, workspace = job.recipe(), job.workspace(model)
    workspace.writer.check(output)
    with progress_bar() as progress:
        tuning = search(workspace, start, budget, progress)
    workspace.writer.write_text(output, tuning.to_toml())

    warn(warnings := tuning_warnings(tuning))
    if as_json:
        say_json({"format": 1, "path": str(output), **tuning.to_json(), "warnings": warnings})
    else:
        _say_tables(tuning)
        say(tuning.verdict)
        same = "data and statistics" if job.stats else "data"
        say(f"Wrote {output}. `quantlens quantize` takes it as --recipe, with the same {same}.")
    if not tuning.met:
        raise JobError(f"The budget of {budget} cannot be met. {output} holds the nearest recipe.")


def _budget(max_size: str | None, min_sqnr: float | None, max_drop: float | None) -> "Budget":
    from quantlens.search import Budget, parse_size

    match max_size, min_sqnr, max_drop:
        case str(size), None, None:
            return Budget("max_size", parse_size(size))
        case None, float(decibels), None:
            return Budget("min_sqnr", decibels)
        case None, None, float(points):
            return Budget("max_drop", points)
    raise InputError("Give exactly one of --max-size, --min-sqnr and --max-drop.")


def _say_tables(tuning: "Tuning") -> None:
    say("The most sensitive layers, each quantized alone with the operators that follow it:")
    layers = [
        (
            text.decibels(each.sqnr_8),
            "" if each.sqnr_4 is None else text.decibels(each.sqnr_4),
            each.name,
        )
        for each in tuning.ranking[:_MOST_RANKED]
    ]
    say_table([("8-bit", "4-bit", "layer"), *layers], "  ")
    say("\nThe recipes that were tried:")
    points = [
        (
            ">" if point is tuning.best else "",
            f"{point.bytes:,}",
            text.decibels(point.sqnr),
            "" if point.top1 is None else f"{point.top1:.1%}",
            point.types,
        )
        for point in tuning.points
    ]
    top1 = "" if tuning.best.top1 is None else "top-1"
    say_table([("", "bytes", "error", top1, "layers"), *points])
    say()
