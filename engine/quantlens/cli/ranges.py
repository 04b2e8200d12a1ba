"""quantlens ranges"""

from pathlib import Path

import click

from quantlens._util import text
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option, judging_options
from quantlens.cli.output import progress_bar, say, say_json, warn


@click.command(cls=ListsSettings)
@click.argument("model", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, required=True, metavar="JSON", help="The file to write.")
@click.option(
    "--form",
    default="plain",
    metavar="FORM",
    help="plain, which is the default, or the tool that is to read the file: litert-quantizer, "
    "onnxruntime or aimet.",
)
@job_options
@judging_options
@json_option
def ranges(model: Path | None, output: Path, form: str, job: Job, as_json: bool) -> None:
    """Save the ranges of the activations as JSON, for --ranges or for another quantizer."""
    from quantlens.explain import warnings_of
    from quantlens.range_files.saving import check_form, save_ranges
    from quantlens.search import searched_snapshot

    check_form(form)
    recipe, workspace = job.open(model)
    workspace.writer.check(output)
    with progress_bar() as progress:
        snapshot = searched_snapshot(workspace, recipe, progress)
        count = save_ranges(workspace, snapshot, output, form, progress)
    warn(warnings := list(warnings_of(snapshot)))
    if as_json:
        say_json({"format": 1, "path": str(output), "tensors": count, "warnings": warnings})
    else:
        say(f"Wrote {output}: {text.count(count, 'range')}")
