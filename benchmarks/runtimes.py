"""Exports on older runtimes and on ONE's: PYTHONPATH=tests python -m benchmarks.runtimes"""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks.tools import environment
from quantlens._util.errors import QuantlensError
from quantlens.data import noise_samples
from quantlens.formats import read_model, write_model
from quantlens.formats.circle import as_tflite
from quantlens.graph import Table
from quantlens.ops import spec_for
from quantlens.ops.releases import parse_release
from quantlens.ops.versions import oldest_release
from quantlens.targets.circle import LACKING_MODES
from quantlens.workspace import Workspace
from support import litert
from support.forms import FORMS
from support.layers import LAYERS
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import recipe_of
from support.shared import CASES, CORPUS


class Runtime(NamedTuple):
    requirements: tuple[str, ...]
    module: str = "ai_edge_litert.interpreter"
    kernel_sets: tuple[str, ...] = tuple(litert.KERNELS)


ONE = "onert"
RUNTIMES = {
    "2.14": Runtime(("tflite-runtime==2.14.0", "numpy<2"), "tflite_runtime.interpreter"),
    "2.18": Runtime(("tensorflow-cpu==2.18.0",), "tensorflow.lite.python.interpreter"),
    "2.20": Runtime(("ai-edge-litert==1.4.0",)),
    ONE: Runtime(("onert==0.1.0",), "onert.infer", ("cpu",)),
}
_MODES = [{"mode": mode} for mode in ("int8", "uint8", "int16x8")]
_WEIGHT_MODES = [
    *(
        {"mode": mode, "per_channel": per_channel, "weight_bits": bits}
        for mode in ("int8", "int16x8", "dynamic", "weight_only")
        for per_channel in (True, False)
        for bits in (8, 4)
    ),
    {"mode": "dynamic", "weight_bits": 4, "block_size": 32},
    {"mode": "uint8"},
    {"mode": "float16"},
]
_SAMPLES = 4
# An export is right if it is this near to the source, or nearly as near as on today's LiteRT.
_AMPLE_DB, _SLACK_DB = 30, 4


class Worker:
    def __init__(self, python, module, folder, stack):
        command = [python, Path(__file__).with_name("runtime_worker.py"), module]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.enter_context(subprocess.Popen(command, **pipes))
        self._files = {name: str(folder / f"{name}.npz") for name in ("inputs", "outputs")}
        self._log = folder / "log.txt"

    def run(self, model, kernels):
        """The stage that it reached, and the outputs or else the runtime's message."""
        job = {"model": str(model), "kernels": kernels, "log": str(self._log), **self._files}
        print(json.dumps(job), file=self._process.stdin, flush=True)
        if (stage := self._process.stdout.readline().strip()) == "done":
            return stage, list(np.load(self._files["outputs"]).values())
        lines = self._log.read_text(errors="replace").splitlines()
        return stage, " ".join(line for line in lines if not line.startswith("INFO"))[:200]


def rows():
    for kind in BUILDERS:
        net = Net()
        outputs = build(net, kind, net.input(SHAPE, "x"))
        yield kind, net.graph(*outputs), net.samples(1 if kind == "WHERE" else 8)


def forms(builders=FORMS):
    for name, make in builders.items():
        net = Net()
        yield name, net.graph(make(net)), net.samples(8)


def layers():
    return forms(LAYERS)


def ranks():
    """Broadcasting and five axes, for which many kernels have code of their own."""
    for shape, other in ((2, 3, 3, 4), (1, 3, 1, 4)), ((2, 3, 2, 3, 4), (2, 1, 2, 1, 4)):
        for kind in ("ADD", "SUB", "MUL", "MAXIMUM", "SQUARED_DIFFERENCE", "PRELU"):
            net = Net()
            output = net.add(kind, [net.input(shape, "x"), net.weights(other, scale=1)])
            yield f"{kind} of {shape} and {other}", net.graph(output), net.samples(8)
        for kind in ("MEAN", "SUM", "REDUCE_MAX"):
            net, axes = Net(), [axis for axis, size in enumerate(other) if size == 1]
            operands = [net.input(shape, "x"), net.indices(axes)]
            output = net.add(kind, operands, other, Table("ReducerOptions", {"keepDims": True}))
            yield f"{kind} of {shape} to {other}", net.graph(output), net.samples(8)


def mixed():
    """A rule gives the second layer another mode, which brings in each conversion."""
    net = Net()
    output = net.dense(net.dense(net.input((2, 32), "x"), 32), 32, "second")
    yield "two layers", net.graph(output), net.samples(8)


def models():
    for path in sorted(CASES.glob("*.tflite")):
        yield path.stem, read_model(path), path.with_suffix(".npz")
    path = CORPUS / "models" / "test_onnx.circle"
    graph = read_model(path)
    names = [graph.tensors[id].name for id in graph.subgraphs[0].inputs]
    columns = zip(*(sample.inputs for sample in noise_samples(graph, 8)), strict=True)
    yield path.stem, as_tflite(graph), dict(zip(names, map(np.stack, columns), strict=True))


def with_options(graph):
    """Converters write these tables even when they are empty, and ONE crashes without them."""

    def completed(operator):
        if operator.options or operator.kind not in ("ADD", "SUB", "MUL", "GELU", "GATHER"):
            return operator
        return replace(operator, options=Table(f"{operator.kind.title()}Options", {}))

    return graph.with_subgraphs(
        replace(each, operators=tuple(map(completed, each.operators))) for each in graph.subgraphs
    )


def decibels(expected, actual):
    """Of the worst output. Flags and indices count as right if 95% agree."""

    def one(wanted, found):
        if wanted.size != found.size:
            return -np.inf
        if wanted.dtype.kind != "f":
            return np.inf if np.mean(wanted == found) >= 0.95 else -np.inf
        finite = np.isfinite(wanted)
        if not np.isfinite(found[finite]).all():
            return -np.inf
        return litert.sqnr(wanted[finite], found[finite]) if wanted[finite].any() else np.inf

    return min(map(one, expected, actual))


class Sweep:
    def __init__(self, names, folder, stack):
        self._folder, self.counts = folder, Counter()
        self._today = Worker(sys.executable, Runtime(()).module, folder, stack)
        self._workers = {}
        for name in names:
            python = environment(f"runtime-{name}", *RUNTIMES[name].requirements)
            self._workers[name] = Worker(python, RUNTIMES[name].module, folder, stack)

    def survey(self, label, graph, data, recipes):
        for format in "tflite", "circle":
            names = [name for name in self._workers if (name == ONE) == (format == "circle")]
            if names:
                path = self._folder / f"source.{format}"
                write_model(replace(with_options(graph), format=format), path)
                self._survey(label, Workspace(path, data), recipes, names)

    def _survey(self, label, workspace, recipes, names):
        samples = workspace.dataset(recipe_of().settings)
        first = [samples[i] for i in range(min(_SAMPLES, len(samples)))]
        columns = zip(*(each.inputs for each in first if each.entry == 0), strict=True)
        np.savez(self._folder / "inputs.npz", *map(np.stack, columns))
        stage, expected = self._on_today(workspace.path)
        for name in names:
            kernel_sets = [
                kernels
                for kernels in RUNTIMES[name].kernel_sets
                if stage == "done"
                and (result := self._workers[name].run(workspace.path, kernels))[0] == "done"
                and decibels(expected, result[1]) > _AMPLE_DB
            ]
            if not kernel_sets:
                self.counts[name, "", "sources that it does not run rightly"] += 1
                print(name, label, "left out: the source does not run rightly", sep=" | ")
                continue
            for oldest in ["auto"] if name == ONE else ["auto", name]:
                judged = {}  # Many recipes give the same file.
                for settings in recipes:
                    recipe = recipe_of(min_elements=0, min_runtime=oldest, **settings)
                    if name == ONE and recipe.modes & LACKING_MODES:
                        continue
                    path = workspace.path.with_stem("export")
                    try:
                        workspace.export(workspace.snapshot(recipe), path, False)
                    except QuantlensError as error:
                        outcomes = [("not exported", str(error)[:200])]
                    else:
                        if (content := path.read_bytes()) not in judged:
                            judged[content] = [*self._judge(name, path, kernel_sets, expected)]
                        outcomes = judged[content]
                    for outcome, detail in outcomes:
                        self.counts[name, oldest, outcome] += 1
                        expected_refusal = oldest == "auto" and outcome == "refused, as it says"
                        if outcome != "right" and not expected_refusal:
                            told = " ".join(map(str, settings.values()))
                            print(name, oldest, label, told, outcome, detail, sep=" | ", flush=True)

    def _on_today(self, path):
        if path.suffix == ".circle":
            write_model(as_tflite(read_model(path)), path := self._folder / "twin.tflite")
        return self._today.run(path, "builtin")

    def _judge(self, name, path, kernel_sets, expected):
        for kernels in kernel_sets:
            stage, result = self._workers[name].run(path, kernels)
            if stage == "done":
                yield self._compare(path, kernels, expected, decibels(expected, result))
            elif stage == "run":
                yield "fails while running", f"{kernels}: {result}"
            elif name != ONE and oldest_release(read_model(path)) > parse_release(name):
                yield "refused, as it says", f"{kernels}: {result}"
            else:
                yield "refused unexpectedly", f"{kernels}: {result}"

    def _compare(self, path, kernels, expected, there):
        if there >= _AMPLE_DB:
            return "right", ""
        stage, result = self._on_today(path)
        today = decibels(expected, result) if stage == "done" else np.inf
        if there >= today - _SLACK_DB:
            return "right", ""
        return "wrong", f"{kernels}: {there:.1f} dB, against {today:.1f} on today's LiteRT"


PARTS = {part.__name__: part for part in (rows, layers, forms, ranks, mixed, models)}


def _recipes(part, graph):
    if part == "mixed":
        return [a | {"rules": [{"tensor": "second", **b}]} for a in _MODES for b in _MODES]
    has_layers = any(spec_for(op).weight_slots(op, graph) for op in graph.operators.values())
    if part in ("rows", "layers"):
        return _WEIGHT_MODES if has_layers else _MODES
    return [*_MODES, {"mode": "dynamic"}] if has_layers else _MODES


@click.command(help=__doc__)
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, default=list(PARTS))
@click.option(
    "--runtime", "names", type=click.Choice(list(RUNTIMES)), multiple=True, default=["2.14", ONE]
)
@click.option("--match", default="", help="Only the models whose names match this expression.")
def main(parts, names, match):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        sweep = Sweep(names, Path(folder), stack)
        for part in parts:
            for label, graph, data in PARTS[part]():
                if re.search(match, label):
                    sweep.survey(label, graph, data, _recipes(part, graph))
    for (name, oldest, outcome), count in sorted(sweep.counts.items()):
        print(f"{name} {oldest}: {count} {outcome}")


if __name__ == "__main__":
    main()
