"""quantlens profile"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util.errors import InputError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn

if TYPE_CHECKING:
    from quantlens.cost import Profile


@click.command(cls=ListsSettings)
@click.argument("models", type=PATH, nargs=-1, metavar="MODEL [OTHER]")
@job_options
@json_option
def profile(models: tuple[Path, ...], job: Job, as_json: bool) -> None:
    """Show what OTHER costs beside MODEL: bytes, arithmetic, latency and working memory.

    Without OTHER, it profiles what the recipe and the settings would export.
    """
    from quantlens.explain import warnings_of
    from quantlens.formats import read_counterpart
    from quantlens.search import searched_snapshot
    from quantlens.workspace.profile import profile_of

    others = models if job.example else models[1:]
    if len(others) > 1:
        raise InputError("Give a model, or --example, and at most one other to compare with it.")
    recipe, workspace = job.open(None if job.example else next(iter(models), None))
    with progress_bar() as progress:
        if others:
            found = profile_of(
                workspace, read_counterpart(others[0], workspace.source), recipe.settings, progress
            )
        else:
            snapshot = searched_snapshot(workspace, recipe, progress)
            found = profile_of(workspace, snapshot, recipe.settings, progress)
            warn(warnings_of(snapshot))

    warn(found.warnings)
    if as_json:
        say_json({"format": 1, **found.to_json()})
    else:
        _say_profile(found, "other" if others else "export")


def _say_profile(found: "Profile", other_name: str) -> None:
    from quantlens.explain.costs import alike, cut_line, latency_lines, peak_lines

    costs, arena = (found.reference, found.other), found.other.arena
    figures = {
        "Bytes": [each.bytes for each in costs],
        "Operators": [len(each.graph.operators) for each in costs],
        "Multiply-accumulates": [each.macs for each in costs],
        "XNNPACK partitions": [each.partitions for each in costs],
        "Builtin operators": [len(each.cuts) for each in costs],
        "Arena, bytes": [each.arena.bytes for each in costs if each.arena],
    }
    rows = [(title, *(f"{each:,}" for each in pair)) for title, pair in figures.items() if pair]
    say_table([("", "source", other_name), *rows])
    details = peak_lines(arena) if arena else map(cut_line, alike(found.other.cuts))
    for lines in list(latency_lines(found)), list(details):
        if lines:
            say()
        for line in lines:
            say(line)
