"""Whether exports keep their task, beside litert-quantizer: `python -m benchmarks.jobs CORPUS`.

CORPUS/jobs.py gives each job's model and samples, and scores an export with code of its own.
Every file is made from the calibration samples alone.
"""

import runpy
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.accuracy import Row, show
from benchmarks.process import QUANTLENS, run
from benchmarks.task import Made, ModelTask, integer_layers
from benchmarks.tools import PEER, Tools, peer_python
from quantlens._util.progress import Progress
from quantlens.cost import latency
from quantlens.formats import read_model, write_model
from quantlens.recipe import Recipe
from quantlens.workspace import Workspace

_ALL_INT8 = {"effort": "best", "min_agreement": 0}
_FITTING = dict.fromkeys(("refit_weights", "search_clipping", "compensate_rounding"), True)
_STEPS: dict[str, dict[str, bool]] = {
    "plain": {},
    "+ ranges": {"task_ranges": True},
    "+ rescaling": {"rescale_channels": True},
    "+ fitting": _FITTING,
}


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--job", "names", multiple=True, help="Only this job. May be repeated.")
@click.option(
    "--part",
    "parts",
    type=click.Choice(["scores", "methods", "judge"]),
    multiple=True,
    default=["scores", "methods", "judge"],
)
def main(corpus: Path, names: Sequence[str], parts: Sequence[str]) -> None:
    jobs = runpy.run_path(str(corpus / "jobs.py"))["JOBS"]
    with tempfile.TemporaryDirectory() as scratch:
        chosen = [(jobs[name], _task(jobs[name], Path(scratch, name))) for name in names or jobs]
        if "scores" in parts:
            tools = Tools(Path(scratch), peer_python())
            show(f"Scores, beside {PEER} at its best", (scores(tools, *each) for each in chosen))
        if "methods" in parts:
            show("Scores with each method added in turn", (earnings(*each) for each in chosen))
        if "judge" in parts:
            show("The cost of judging", (judging(*each) for each in chosen))


def _task(job: Any, folder: Path) -> ModelTask:
    folder.mkdir()
    task = ModelTask(folder)
    shutil.copy(job.path, task.model)
    np.savez(task.calibration, **job.arrays("calibration"))
    return task


def scores(tools: Tools, job: Any, task: ModelTask) -> Row:
    plain, best, default = (
        tools.quantize(task, each) for each in ({"effort": "fast"}, _ALL_INT8, {})
    )
    reference, score = job.judged(default.path)
    timed = latency(read_model(task.model), read_model(default.path), None, Progress())
    return {
        "job": task.folder.name,
        "float": f"{reference:.1f}",
        "peer": max(_peer_scores(tools, job, task), key=float, default="fails"),
        "plain": f"{job.judged(plain.path)[1]:.1f}",
        "all int8": f"{job.judged(best.path)[1]:.1f}",
        "default": f"{score:.1f}",
        "integer layers": integer_layers(default),
        "size / plain": f"{default.path.stat().st_size / plain.path.stat().st_size:.2f}",
        "latency / float": f"{timed.ratio:.2f}",
        "seconds": f"{default.seconds:.0f}",
        "peak GB": f"{default.peak_bytes / 1e9:.1f}",
    }


def _peer_scores(tools: Tools, job: Any, task: ModelTask) -> Iterator[str]:
    """It skips float16 weights, so it gets the model in float32, with our cleaning done."""
    cleaned = _task(job, task.folder / "peer")
    in_float = Workspace(task.model).snapshot(Recipe().with_settings({"mode": "float"}))
    write_model(in_float.result, cleaned.model)
    try:
        files: Sequence[Made] = tools.peer(cleaned, 8)
    except SystemExit as failure:
        click.echo(failure, err=True)
        return
    for made in files:
        try:
            yield f"{job.judged(made.path)[1]:.1f}"
        except (RuntimeError, ValueError) as failure:
            click.echo(f"The peer's {made.how} file does not run: {failure}", err=True)


def earnings(job: Any, task: ModelTask) -> Row:
    workspace, recipe = (
        Workspace(task.model, task.calibration),
        Recipe().with_settings({"effort": "fast"}),
    )
    row, path = {"job": task.folder.name}, task.folder / "step.tflite"
    for step, settings in _STEPS.items():
        recipe = recipe.with_settings(settings)
        write_model(workspace.snapshot(recipe).result, path)
        row[step] = f"{job.judged(path)[1]:.1f}"
    return row


def judging(job: Any, task: ModelTask) -> Row:
    """The whole `evaluate` command, beside a plain loop over both models."""
    export, data = task.folder / "int8.tflite", task.folder / "judged.npz"
    run(
        QUANTLENS,
        "quantize",
        task.model,
        "--data",
        task.calibration,
        "--set=effort=fast",
        "-o",
        export,
    )
    samples, runs = job.arrays("calibration"), []
    for times in 1, 4:
        np.savez(data, **{name: np.concatenate([each] * times) for name, each in samples.items()})
        runs.append(
            run(QUANTLENS, "evaluate", task.model, export, "--test-data", data, "--no-layers")
        )
    inputs, started = next(iter(samples.values())), time.perf_counter()
    for model in task.model, export:
        job.run(model, inputs)
    running = (time.perf_counter() - started) / len(inputs)
    judged = (runs[1].seconds - runs[0].seconds) / (3 * len(inputs))
    return {
        "job": task.folder.name,
        "ms a sample: running both": f"{1e3 * running:.2f}",
        "judging": f"{1e3 * judged:.2f}",
        "ratio": f"{judged / running:.1f}",
        "MB: once / four times the samples": " / ".join(
            f"{each.private_bytes / 1e6:.0f}" for each in runs
        ),
    }


if __name__ == "__main__":
    main()
