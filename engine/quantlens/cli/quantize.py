"""quantlens quantize"""

from pathlib import Path

import click

from quantlens import text
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option
from quantlens.cli.output import json_text, progress, say, say_json, warn
from quantlens.errors import InputError


@click.command(cls=ListsSettings)
@click.argument("model", type=PATH, required=False)
@click.option("-o", "--output", type=PATH, required=True, metavar="OUT", help="The file to write.")
@click.option("--report", type=PATH, metavar="FILE", help="Also write every decision, as .json.")
@click.option("--no-check", is_flag=True, help="Do not run the result on LiteRT first.")
@job_options
@json_option
def quantize(
    model: Path | None, output: Path, report: Path | None, no_check: bool, job: Job, as_json: bool
) -> None:
    """Write a quantized model, and check it on the runtime."""
    from quantlens.export.save import check_target
    from quantlens.files import write_text
    from quantlens.report.prose import summary_lines

    recipe, workspace = job.recipe(), job.workspace(model)
    inputs = [workspace.path, job.data_path, job.recipe_path]
    check_target(output, inputs)
    if report:
        if report.suffix.lower() != ".json":
            raise InputError(f"A report is written as JSON, so give {report} the ending .json.")
        check_target(report, [*inputs, output])

    with progress() as task:
        snapshot = workspace.snapshot(recipe, task)
        exported = workspace.export(snapshot, output, not no_check, task)
    if report:
        write_text(report, json_text(snapshot.report() | {"export": exported.to_json()}))

    warn(exported.warnings)
    if as_json:
        say_json({"format": 1, **exported.to_json(), "summary": snapshot.summary.to_json()})
        return
    before = snapshot.summary.source_bytes
    sizes = f"{text.byte_size(before)} -> {text.byte_size(exported.bytes)}"
    say(f"Wrote {output} in {recipe.settings.mode} mode: {sizes} ({exported.bytes / before:.0%})")
    for line in (*summary_lines(snapshot), exported.check.message):
        say(line)
