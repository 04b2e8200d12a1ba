"""The `quantlens` entry point. Qt is imported only once it is clear that the window is wanted."""

from pathlib import Path

import click

from quantlens._util.errors import InputError
from quantlens.cli import commands
from quantlens.cli.group import STOPPED, WINDOW, on_stop_signals, run
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, judging_options, model_path
from quantlens.cli.output import timeout


@commands.command(WINDOW, cls=ListsSettings)
@click.argument("model", type=PATH, required=False)
@click.option(
    "--screenshot",
    type=PATH,
    metavar="FILE",
    help="Wait until the work is done, save the window as a PNG and exit. Needs no display.",
)
@job_options
@judging_options
def window(model: Path | None, screenshot: Path | None, job: Job) -> None:
    """Open the window. This is what `quantlens` does when it is given no command."""
    from quantlens._util.files import Writer
    from quantlens.formats.bundles import split_path
    from quantlens_gui.startup import exit_now, start_qt

    if model or job.example:
        model = model_path(model, job.example)
    elif job.data or job.stats or job.recipe_path or job.assignments or job.rules or job.test_data:
        raise InputError("Data, statistics and settings need a model. Give one, or --example.")
    recipe = job.recipe()
    recipe.check()
    if job.ranges:
        recipe = job.with_ranges(recipe, job.workspace(model))
    if screenshot:
        # The samples in a folder are not known yet, so the write checks again.
        inputs = filter(
            None,
            [
                model and split_path(model)[0],
                job.data_path,
                job.test_data,
                job.labels_path,
                *job.stats,
            ],
        )
        Writer(tuple(inputs), job.recipe_path).check(screenshot)

    on_stop_signals(lambda: exit_now(STOPPED))  # Until there is a window, and work to wind up.
    start_qt(offscreen=screenshot is not None)
    from quantlens_gui import app
    from quantlens_gui.state.jobs import Scheduler
    from quantlens_gui.state.sources import Sources

    Scheduler.timeout = timeout()
    judging = job.test_data, job.labels_path, job.metric
    sources = Sources(model, job.data_path, job.recipe_path, job.stats, *judging) if model else None
    if screenshot:
        app.take_screenshot(sources, recipe, screenshot)
    else:
        app.run_window(sources, recipe)


def main() -> None:
    run()
