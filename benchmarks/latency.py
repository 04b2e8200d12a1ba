"""Default exports beside their sources and the peer's: `python -m benchmarks.latency CORPUS`.

Each model runs on one thread of XNNPACK. Run it on an idle machine.
"""

import runpy
import shutil
import statistics
import tempfile
import timeit
from collections.abc import Iterator, Mapping
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

from benchmarks.task import Made, ModelTask
from benchmarks.tools import PEER, Tools, peer_python
from quantlens._util import text
from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.cost import ModelCost, estimated_time, latency
from quantlens.data import noise_samples
from quantlens.formats import read_model
from quantlens.graph import Array
from quantlens.recipe import Settings
from quantlens.runtime.model import XNNPACK, LoadedModel
from quantlens.workspace import Workspace

RIGHT = 10.0  # In dB. An export that is further from its source is not right.
_ROUNDS = 9
_BYTE_PIXELS = ("vww_mobilenet", "mnist_lstm", "mnist_conv_fc")


def models(corpus: Path) -> dict[str, Path]:
    tasks = {each.parent.name: each for each in sorted(corpus.glob("tasks/*/model.tflite"))}
    return tasks | {each.stem: each for each in sorted(corpus.glob("models/*.tflite"))}


def samples_for(name: str, model: Path, corpus: Path, count: int) -> Mapping[str, Array]:
    """Real ones where the corpus has them, and else noise."""
    if (stored := model.with_name("calibration.npz")).exists():
        values = np.load(stored)["x"].astype(np.float32)
        return {"x": values / 255 if name in _BYTE_PIXELS else values}
    for job in runpy.run_path(str(corpus / "jobs.py"))["JOBS"].values():
        if job.path.name == model.name:
            return {key: values[:count] for key, values in job.arrays().items()}
    graph = read_model(model)
    columns = zip(*(each.inputs for each in noise_samples(graph, min(count, 8))), strict=True)
    names = (graph.tensors[id].name for id in graph.subgraphs[0].inputs)
    return {key: np.stack(column) for key, column in zip(names, columns, strict=True)}


def as_task(folder: Path, model: Path, samples: Mapping[str, Array]) -> ModelTask:
    folder.mkdir()
    shutil.copyfile(model, folder / "model.tflite")
    for part in "calibration", "evaluation":
        np.savez(folder / f"{part}.npz", allow_pickle=False, **samples)
    return ModelTask(folder)


def compare(task: ModelTask, tools: Tools) -> Iterator[tuple[str, str]]:
    workspace = Workspace(task.model, task.calibration)
    source, samples = workspace.source, workspace.dataset(Settings())
    assert samples is not None
    try:
        own = tools.quantize(task, {})
    except SystemExit:
        yield "Ours", "refused"
        return
    export = read_model(own.path)
    timed = latency(source, export, samples, Progress())
    yield "Source, ms", text.number(timed.reference_ms, 3)
    yield "Ours", f"{timed.ratio:.2f} ({timed.spread[0]:.2f} to {timed.spread[1]:.2f})"
    yield "Plain loop", f"{_plain_ratio(task.model, own.path, samples[0].inputs):.2f}"
    yield "Estimate", f"{estimated_time(export, 'litert') / estimated_time(source, 'litert'):.2f}"
    yield (
        "Partitions",
        " to ".join(str(ModelCost(g, "litert").partitions) for g in (source, export)),
    )
    try:
        theirs = tools.peer(task, 8)[0]
        ratio = latency(source, read_model(theirs.path), samples, Progress()).ratio
    except SystemExit:
        yield "Peer", "fails"
    except QuantlensError:
        yield "Peer", "does not run"
    else:
        yield "Peer", f"{ratio:.2f}{_unless_right(task, theirs)}"


def _unless_right(task: ModelTask, made: Made) -> str:
    sqnr = ModelTask(task.folder, {"data.stream": False}).score(made).sqnr
    return "" if sqnr >= RIGHT else f", not right ({text.decibels(sqnr)})"


def _plain_ratio(source: Path, export: Path, inputs: tuple[Array, ...]) -> float:
    """One model after the other, in this process, as a user's own loop would time them."""

    def seconds(path: Path) -> float:
        model = LoadedModel(path, XNNPACK, threads=1)
        model.run(inputs)
        calls = max(int(0.02 / timeit.timeit(model.interpreter.invoke, number=1)), 1)
        rounds = timeit.repeat(model.interpreter.invoke, number=calls, repeat=_ROUNDS)
        return statistics.median(rounds) / calls

    return seconds(export) / seconds(source)


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--only", multiple=True, help="The name of a model. May be repeated.")
@click.option("--samples", "count", default=64, help="The most photos or frames to calibrate on.")
@click.option(
    "--peer",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A Python that has {PEER}. Without it, an environment is made.",
)
def main(corpus: Path, only: tuple[str, ...], count: int, peer: Path | None) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(Path(scratch), peer or peer_python())
        for name, model in models(corpus).items():
            if name in only or not only:
                task = as_task(Path(scratch, name), model, samples_for(name, model, corpus, count))
                rows.append({"Model": f"`{name}`", **dict(compare(task, tools))})
                click.echo(rows[-1], err=True)
    click.echo(tabulate(rows, "keys", tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
