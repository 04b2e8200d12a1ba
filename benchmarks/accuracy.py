"""Quantlens beside litert-quantizer: `python -m benchmarks.accuracy CORPUS`.

Every file is fitted on calibration.npz alone, and scored against the float model on evaluation.npz.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.models.resnet import build_resnet
from benchmarks.task import Made, ModelTask, Score, integer_layers
from benchmarks.tools import PEER, Tools, peer_python

PIXELS = {"data.std": 255}
TASKS = {"cifar10_resnet8": {}, "kws_dscnn": {}, "vww_mobilenet": PIXELS, "mnist_conv_fc": PIXELS}
WEIGHT_BITS = (8, 4)

# Each method's setting, with its values for on and off.
METHODS = {
    "correct_bias": (True, False),
    "equalize_channels": (True, False),
    "global_pool_to_mean": (True, False),
    "task_ranges": (True, False),
    "rescale_channels": (True, False),
    "range_method": ("mse", "minmax"),
    "softmax_ranges": (True, False),
    "refit_weights": (True, False),
    "search_clipping": (True, False),
    "compensate_rounding": (True, False),
}

Row = dict[str, str]


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--part",
    "parts",
    type=click.Choice(["corpus", "methods", "resnet18", "resnet50"]),
    multiple=True,
    default=["corpus", "methods"],
    show_default=True,
    help="May be repeated. The last two download published weights.",
)
@click.option(
    "--peer",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"A Python that has {PEER}. Without it, an environment is made.",
)
def main(corpus: Path, parts: Sequence[str], peer: Path | None) -> None:
    tasks = [ModelTask(corpus / "tasks" / name, settings) for name, settings in TASKS.items()]
    if missing := [str(task.model) for task in tasks if not task.model.is_file()]:
        raise click.UsageError(f"The corpus lacks {', '.join(missing)}.")
    with tempfile.TemporaryDirectory() as scratch:
        tools = Tools(Path(scratch), peer or peer_python())
        for part in parts:
            if part == "corpus":
                show(f"Signal to error in dB, beside {PEER} at its best", compare(tools, tasks))
            elif part == "methods":
                show("dB lost by leaving one method out, with the others on", earnings(tasks))
            else:
                task = ModelTask(build_resnet(part, corpus / "tasks" / "vww_mobilenet"))
                show(f"{part}: dB of its logits, on unlabelled photos", compare(tools, [task]))


def show(title: str, rows: Iterable[Row]) -> None:
    table = tabulate(list(rows), headers="keys", tablefmt="github", disable_numparse=True)
    click.echo(f"{title}\n\n{table}\n")


def compare(tools: Tools, tasks: Sequence[ModelTask]) -> Iterator[Row]:
    for bits in WEIGHT_BITS:
        for task in tasks:
            peer = best_of(task, tools.peer(task, bits))
            fast, best = (
                tools.quantize(task, {"weight_bits": bits, "effort": effort, "min_agreement": 0})
                for effort in ("fast", "best")
            )
            files = peer, fast, best
            scores = [task.score(made) for made in files]
            yield {
                "model": task.folder.name,
                "weights": f"{bits}-bit",
                **{
                    name: f"{score.sqnr:.1f}"
                    for name, score in zip(("peer", "fast", "best"), scores, strict=True)
                },
                **top1(scores),
                "seconds: peer / fast / best": " / ".join(f"{each.seconds:.1f}" for each in files),
                "best: peak GB": f"{best.peak_bytes / 1e9:.2f}",
                "best: integer layers": integer_layers(best),
                "the peer's weights": peer.how,
            }


def best_of(task: ModelTask, files: Sequence[Made]) -> Made:
    """Chosen on the evaluation samples themselves, which can only flatter the peer."""
    return max(files, key=lambda made: task.score(made).sqnr)


def top1(scores: Sequence[Score]) -> Row:
    if scores[0].float_top1 is None:
        return {}
    shares = [scores[0].float_top1, *(score.top1 or 0.0 for score in scores)]
    return {"top-1: float / peer / fast / best": " / ".join(f"{100 * s:.1f}" for s in shares)}


def earnings(tasks: Sequence[ModelTask]) -> Iterator[Row]:
    for bits in WEIGHT_BITS:
        every = {"weight_bits": bits} | {key: on for key, (on, _) in METHODS.items()}
        for task in tasks:
            whole = task.sqnr_with(every)
            row = {"model": task.folder.name, "weights": f"{bits}-bit", "all on": f"{whole:.1f}"}
            for key, (_, off) in METHODS.items():
                without = task.sqnr_with(every | {key: off})
                row[key] = f"{whole - without:z.1f}"
            yield row


if __name__ == "__main__":
    main()
