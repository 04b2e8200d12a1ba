"""quantlens explain"""

from pathlib import Path
from typing import Any

import click

from quantlens._util.errors import InputError
from quantlens.cli.job import Job, ListsSettings, job_options, json_option, judging_options
from quantlens.cli.output import progress_bar, say, say_json, warn


@click.command(cls=ListsSettings)
@click.argument("arguments", nargs=-1, metavar="MODEL TENSOR")
@job_options
@judging_options
@json_option
def explain(arguments: tuple[str, ...], job: Job, as_json: bool) -> None:
    """Say what happens to one tensor or block, why, and what would change it."""
    from quantlens.explain import Advisor, warnings_of
    from quantlens.explain.blocks import block_explanation, block_json, blocks_named
    from quantlens.search import searched_snapshot

    if len(arguments) != (1 if job.example else 2):
        raise InputError("Give a model, or --example, and then one tensor's name or id.")
    recipe, workspace = job.open(None if job.example else Path(arguments[0]))
    with progress_bar() as progress:
        snapshot = searched_snapshot(workspace, recipe, progress)
        answer: str | dict[str, Any]
        if (blocks := blocks_named(snapshot, arguments[-1])) and as_json:
            answer = {"blocks": [block_json(snapshot, block) for block in blocks]}
        elif blocks:
            answer = "\n\n".join(block_explanation(snapshot, block) for block in blocks)
        else:
            id, advisor = snapshot.find(arguments[-1]), Advisor(workspace, snapshot, progress)
            answer = advisor.row(id).to_json() if as_json else advisor.explanation(id)
    warn([*warnings_of(snapshot), *([str(snapshot.obstacle)] if snapshot.obstacle else [])])
    if isinstance(answer, str):
        say(answer)
    else:
        say_json({"format": 1, **answer})
