"""quantlens evaluate"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option, judging_options
from quantlens.cli.output import progress_bar, say, say_json, say_table, warn
from quantlens.cli.verdict import say_hurt, say_verdict

if TYPE_CHECKING:
    from quantlens.explain import Hurt
    from quantlens.metrics import Comparison
    from quantlens.metrics.layers.errors import LayerError


@click.command(cls=ListsSettings)
@click.argument("models", type=PATH, nargs=-1, metavar="MODEL [OTHER]")
@click.option("--no-layers", is_flag=True, help="Judge the outputs only, which is quicker.")
@job_options
@judging_options
@json_option
def evaluate(models: tuple[Path, ...], no_layers: bool, job: Job, as_json: bool) -> None:
    """Judge whether OTHER still does MODEL's task, and show what hurt it and each layer's error.

    Without OTHER, it judges what the recipe and the settings would export.
    """
    from quantlens.explain import (
        layer_errors,
        layer_errors_between,
        warnings_of,
        what_hurt,
        what_hurt_in,
    )
    from quantlens.formats import read_counterpart
    from quantlens.search import searched_snapshot

    others = models if job.example else models[1:]
    if len(others) > 1:
        raise InputError("Give a model, or --example, and at most one other to compare with it.")
    recipe, workspace = job.open(None if job.example else next(iter(models), None))
    bound = workspace.bound(recipe.settings)
    if (dataset := bound.test_set or bound.dataset) is None:
        raise InputError("Evaluating needs samples. Give them with --data or --test-data.")

    layers: Sequence[LayerError] = ()
    hurt: Sequence[Hurt] = ()
    with progress_bar() as progress:
        if others:
            other = read_counterpart(others[0], workspace.source)
            warnings = list(dataset.warnings)
            if job.stats:
                warnings.append(f"--stats has no effect, since {others[0]} is compared as it is.")
            outputs = workspace.evaluate(other, recipe.settings, progress)
            measure_layers = partial(
                layer_errors_between, workspace.source, other, dataset, bound.settings
            )
            rank = partial(what_hurt_in, workspace, other, recipe.settings)
        else:
            snapshot = searched_snapshot(workspace, recipe, progress)
            warnings = list(warnings_of(snapshot))
            outputs = workspace.evaluate(snapshot, recipe.settings, progress)
            measure_layers = partial(layer_errors, snapshot, dataset)
            rank = partial(what_hurt, workspace, snapshot)
        try:
            if not no_layers:
                layers, hurt = measure_layers(progress), rank(progress)
        except JobError as error:
            warnings.append(f"The layers could not be compared: {error}")

    warn([*warnings, *bound.label_warnings(outputs)])
    if as_json:
        details = {
            "hurt": [each.to_json() for each in hurt],
            "layers": [each.to_json() for each in layers],
        }
        say_json({"format": 1, **outputs.to_json(), **details})
        return
    say_verdict(outputs.verdict)
    _say_outputs(outputs)
    say_hurt(hurt)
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
