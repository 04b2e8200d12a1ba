"""An unrolled LSTM, fused beside unfused: `python -m benchmarks.lstm CORPUS`."""

import sys
import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.accuracy import Row, show
from benchmarks.task import ModelTask
from benchmarks.tools import Tools
from quantlens._util import text
from quantlens.formats import read_model

CALLS, ROUNDS = 200, 9


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(corpus: Path) -> None:
    task = ModelTask(corpus / "tasks" / "kws_basic_lstm")
    with tempfile.TemporaryDirectory() as scratch:
        show(task.folder.name, compare(Tools(Path(scratch), Path(sys.executable)), task))


def compare(tools: Tools, task: ModelTask) -> Iterator[Row]:
    for mode in "float", "dynamic", "int8":
        for fused in False, True:
            made = tools.quantize(task, {"mode": mode, "fuse_lstm": fused})
            score = task.score(made)
            yield {
                "mode": mode,
                "LSTM": "fused" if fused else "unfused",
                "operators": str(len(read_model(made.path).operators)),
                "size": text.byte_size(made.path.stat().st_size),
                "ms": f"{1000 * latency(made.path, task):.2f}",
                "error": text.decibels(score.sqnr),
                "top-1": f"{score.top1 or 0:.1%}",
            }


def latency(path: Path, task: ModelTask) -> float:
    """Seconds for one call on one thread, in the quickest round."""
    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    [input] = interpreter.get_input_details()
    interpreter.set_tensor(
        input["index"], np.load(task.calibration)["x"][0].reshape(input["shape"])
    )
    return min(timeit.repeat(interpreter.invoke, number=CALLS, repeat=ROUNDS)) / CALLS


if __name__ == "__main__":
    main()
