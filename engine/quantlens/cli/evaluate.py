"""quantlens evaluate"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn

if TYPE_CHECKING:
    from quantlens.metrics import Comparison
    from quantlens.metrics.layers.errors import LayerError


@click.command(cls=ListsSettings)
@click.argument("models", type=PATH, nargs=-1, metavar="MODEL [OTHER]")
@click.option("--no-layers", is_flag=True, help="Measure the outputs only, which is quicker.")
@job_options
@json_option
def evaluate(models: tuple[Path, ...], no_layers: bool, job: Job, as_json: bool) -> None:
    """Measure OTHER's error against MODEL: per output, per layer, and top-1 if there are labels.

    Without OTHER, it measures what the recipe and the settings would export.
    """
    from quantlens.explain import layer_errors, layer_errors_between, warnings_of
    from quantlens.formats import read_model
    from quantlens.search import searched_snapshot

    others = models if job.example else models[1:]
    if len(others) > 1:
        raise InputError("Give a model, or --example, and at most one other to compare with it.")
    recipe = job.recipe()
    workspace = job.workspace(None if job.example else next(iter(models), None))
    if (dataset := workspace.dataset(recipe.settings)) is None:
        raise InputError("Evaluating needs samples. Give them with --data.")

    layers: Sequence[LayerError] = ()
    with progress_bar() as progress:
        if others:
            other = read_model(others[0])
            warnings = list(dataset.warnings)
            if job.stats:
                warnings.append(f"--stats has no effect, since {others[0]} is compared as it is.")
            outputs = workspace.evaluate(other, recipe.settings, progress)
            measure_layers = partial(
                layer_errors_between, workspace.source, other, dataset, recipe.settings
            )
        else:
            snapshot = searched_snapshot(workspace, recipe, progress)
            warnings = list(warnings_of(snapshot))
            outputs = workspace.evaluate(snapshot, recipe.settings, progress)
            measure_layers = partial(layer_errors, snapshot, dataset)
        try:
            layers = () if no_layers else measure_layers(progress)
        except JobError as error:
            warnings.append(f"The layers could not be compared: {error}")

    warn(warnings)
    if as_json:
        say_json({"format": 1, **outputs.to_json(), "layers": [each.to_json() for each in layers]})
        return
    _say_outputs(outputs)
    if layers:
        say()
        rows = [
            (each.label, _decibels(each.own), _decibels(each.total), each.name) for each in layers
        ]
        say_table([("layer", "by itself", "built up", "tensor"), *rows])


def _decibels(value: float | None) -> str:
    return "-" if value is None else text.decibels(value)


def _say_outputs(errors: "Comparison") -> None:
    samples = text.count(errors.samples, "sample")
    say(f"Signal to error on {samples} and the {errors.kernels} kernels; higher is better.")
    for output in errors.outputs:
        told = "not compared, since its sizes differ"
        if output.sqnr is not None and output.largest is not None:
            told = f"{text.decibels(output.sqnr)}, largest error {text.number(output.largest)}"
        elif output.equal is not None:
            told = f"{output.equal:.1%} of its values are equal"
        say(f"Output {output.name}: {told}")
    if top1 := errors.top1:
        points = 100 * (top1.other - top1.reference)
        say(f"Top-1: {top1.reference:.1%} -> {top1.other:.1%} ({points:+.1f} points)")
