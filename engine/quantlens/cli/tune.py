"""quantlens tune"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option, judging_options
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
    "--max-latency", type=float, metavar="RATIO", help="The most time, as a share of the source's."
)
@click.option("--max-arena", metavar="BYTES", help="The largest arena. Needs target=tflm.")
@click.option(
    "--min-agreement", type=float, metavar="N", help="The least agreement, from 0 to 100."
)
@click.option(
    "--min-sqnr", type=float, metavar="DB", help="The least signal to error of any output."
)
@click.option(
    "--max-drop", type=float, metavar="POINTS", help="The most top-1 to lose. Needs labels."
)
@job_options
@judging_options
@json_option
def tune(
    model: Path | None,
    output: Path,
    job: Job,
    as_json: bool,
    **limits: Any,
) -> None:
    """Search for the recipe that best meets a budget of size, time, memory or accuracy."""
    from quantlens.explain import tuning_warnings
    from quantlens.search import tune as search

    budget = _budget(limits)
    start, workspace = job.open(model)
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


def _budget(limits: dict[str, Any]) -> "Budget":
    from quantlens.search import Budget, parse_size

    if all(each is None for each in limits.values()):
        options = text.listing(
            (f"--{kind.replace('_', '-')}" for kind in sorted(limits)), "or", most=len(limits)
        )
        raise InputError(f"Give a budget: one or more of {options}.")
    return Budget(
        **{k: parse_size(v) if isinstance(v, str) else v for k, v in sorted(limits.items())}
    )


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
            "" if point.agreement is None else f"{point.agreement:.1f}",
            text.decibels(point.sqnr),
            "" if point.costs.latency is None else f"{point.costs.latency:.2f}",
            "" if point.costs.arena is None else f"{point.costs.arena:,}",
            "" if point.top1 is None else f"{point.top1.other:.1%}",
            point.types,
        )
        for point in tuning.points
    ]
    rows = [("", "bytes", "agreement", "error", "latency", "arena", "top-1", "layers"), *points]
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    say_table(list(zip(*filled, strict=True)))
    say()
