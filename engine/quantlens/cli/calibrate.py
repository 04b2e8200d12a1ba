"""quantlens calibrate"""

from pathlib import Path

import click

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.cli.job import PATH, Job, job_options, json_option
from quantlens.cli.output import progress_bar, say, say_json, warn


@click.command()
@click.argument("model", type=PATH, required=False)
@click.option(
    "-o", "--output", type=PATH, required=True, metavar="STATS", help="The file to write."
)
@job_options
@json_option
def calibrate(model: Path | None, output: Path, job: Job, as_json: bool) -> None:
    """Measure the samples once, and save the statistics for --stats.

    Any --stats files are merged into the result, with or without new --data.
    """
    if not job.data_path and not job.stats:
        raise InputError("Give samples with --data, or statistics to merge with --stats.")
    recipe, workspace = job.open(model)
    with progress_bar() as progress:
        measured = workspace.save_statistics(recipe, output, progress)

    dataset = workspace.dataset(recipe.settings)
    warnings = list(dataset.warnings if dataset else ())
    if measured.screening.warning:
        warnings.append(measured.screening.warning)
    if (by_design := measured.screening.by_design) and by_design.is_nan:
        warnings.append(by_design.message)
    warn(warnings)
    tensors, samples = len(measured.calibration.stats), measured.calibration.samples
    if as_json:
        counts = {"tensors": tensors, "samples": samples}
        say_json({"format": 1, "path": str(output), **counts, "warnings": warnings})
    else:
        say(f"Wrote {output}: {text.count(tensors, 'tensor')}, on {text.count(samples, 'sample')}")
