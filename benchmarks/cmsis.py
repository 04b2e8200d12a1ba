"""Exports for target=tflm on a build of Micro: PYTHONPATH=tests python -m benchmarks.cmsis RUNNER

RUNNER is called as `RUNNER MODEL INPUTS OUTPUTS [stream]`. INPUTS holds each sample's input
tensors, raw, one after another, and OUTPUTS gets the outputs likewise. It resets the model between
samples unless told `stream`, and its status is 0 only if the model ran.
"""

import subprocess
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.formats import read_model, write_model
from quantlens.graph import Table
from quantlens.graph.values import decode, encode
from quantlens.ops import OPERATORS
from quantlens.runtime import Child, RuntimeFailure
from quantlens.workspace import Workspace
from quantlens.workspace.unsupported import unsupported
from support import litert, lstm, random_forms
from support.devices import Devices
from support.forms import FORMS
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import recipe_of
from support.shared import CASES, CORPUS, task_data

_MODES = [{"mode": "int8"}, {"mode": "int16x8"}, {"mode": "float"}]
_WEIGHT_MODES = [
    *({"mode": mode} for mode in ("uint8", "dynamic", "weight_only", "float16")),
    *({"mode": mode, "weight_bits": 4} for mode in ("int8", "int16x8", "dynamic")),
    {"mode": "int8", "per_channel": False},
]
# With no data, every tensor gets this range, so a clamp that a kernel skips shows.
_UNMEASURED = {"default_range": [-8, 8], "min_elements": 0}
_SLACK, _AMPLE, _EQUAL = 3.0, 50.0, 80.0  # In dB.


class Trial(NamedTuple):
    name: str
    workspace: Workspace
    data: dict
    variants: list[dict]
    is_stream: bool = False


def _built(name, folder, make, variants, seed=0):
    net = Net(seed=seed)
    path = net.save(folder / "source.tflite", *np.atleast_1d(make(net)).tolist())
    return Trial(name, Workspace(path), net.samples(8), [_UNMEASURED | each for each in variants])


def rows(folder, draws):
    for kind in BUILDERS:
        variants = _MODES + _WEIGHT_MODES * bool(OPERATORS[kind].weights or OPERATORS[kind].table)
        yield _built(
            kind, folder, lambda net, kind=kind: build(net, kind, net.input(SHAPE, "x")), variants
        )


def forms(folder, draws):
    for name, make in FORMS.items():
        yield _built(name, folder, make, _MODES)


def drawn(folder, draws):
    narrow = [{"weight_bits": 4}, {"per_channel": False}, {"mode": "dynamic"}]
    for make in (*random_forms.LAYERS, *random_forms.OTHERS):
        variants = [*_MODES, *narrow] if make in random_forms.LAYERS else _MODES
        for seed in range(draws):
            yield _built(f"{make.__name__} {seed}", folder, make, variants, seed)


def states(folder, draws):
    """Cells that get their state from an input, a variable or zeros, unrolled or in a loop."""
    for seed, (start, is_loop, reads_c) in enumerate(
        product(("input", "variable", "zeros"), (False, True), (False, True))
    ):
        net, others, cell = Net(seed=seed), [], lstm.Cell(seed=seed)
        series = net.input((1, 3, cell.width), "x")
        if start == "variable":
            handles = [net.variable(name) for name in "hc"]
            first = [net.add("READ_VARIABLE", [each], (1, cell.units)) for each in handles]
            others.append(_initializer(net, "hc", (1, cell.units)))
        elif start == "input":
            first = [net.input((1, cell.units), name) for name in "hc"]
        else:
            first = [net.constant(np.zeros((1, cell.units))) for _ in "hc"]
        if is_loop:
            _, h, c = lstm.loop(net, [cell], series, first, others, axis=1)
        else:
            (*_, h), c = lstm.unroll(net, cell, lstm.frames(net, series, 1), *first)
        for handle, last in zip(handles, (h, c), strict=True) if start == "variable" else ():
            net.operator("ASSIGN_VARIABLE", [handle, last], [])
        path = net.save(folder / "source.tflite", h, *([c] if reads_c else []), others=others)
        data, name = net.samples(32), f"from {start}, {is_loop=}, {reads_c=}"
        yield Trial(name, Workspace(path, data), data, _MODES, start == "variable")


def _initializer(main, names, shape):
    net = Net(1)
    for name in names:
        net.operator("ASSIGN_VARIABLE", [net.variable(name), net.constant(np.zeros(shape))], [])
    main.operator("CALL_ONCE", [], [], Table("CallOnceOptions", {"initSubgraphIndex": 1}))
    main.operators.insert(0, main.operators.pop())
    return net.subgraph()


def cases(folder, draws):
    for path in sorted(CASES.glob("*.tflite")):
        data, is_stream = dict(np.load(path.with_suffix(".npz"))), path.stem == "variable_state"
        workspace = Workspace(path, {name: values[:32] for name, values in data.items()})
        yield Trial(path.stem, workspace, data, _MODES[:2] + _WEIGHT_MODES, is_stream)


def tasks(folder, draws):
    for path in sorted((CORPUS / "tasks").glob("*/model.tflite")):
        progress = path.parent.name
        data = {"x": task_data(progress, "evaluation")[0]["x"][:16]}
        yield Trial(
            progress, Workspace(path, task_data(progress, "calibration")[0]), data, _MODES[:2]
        )


class Sweep:
    def __init__(self, runner, folder, child, tells_all):
        self._runner, self._folder, self._child, self._tells_all = runner, folder, child, tells_all
        child.create(Devices)

    def of(self, trials):
        counts = Counter()
        for trial in trials:
            try:
                expected = self._on_litert(trial.workspace.path, trial)
            except RuntimeFailure:
                counts["models that LiteRT does not run either"] += 1
                continue
            for settings in trial.variants:
                outcome, detail = self._judge(trial, settings, expected)
                counts[outcome] += 1
                if outcome.isupper() or self._tells_all:
                    shown = {key: settings[key] for key in settings if key not in _UNMEASURED}
                    print(
                        f"{trial.name} {shown}: {outcome}. {' '.join(detail.split())[:200]}",
                        flush=True,
                    )
        return counts

    def _judge(self, trial, settings, expected):
        """An outcome in capitals is a fault."""
        workspace, path = trial.workspace, self._folder / "export.tflite"
        try:
            snapshot = workspace.snapshot(recipe_of(target="tflm", **settings))
            workspace.export(snapshot, path, False)
        except QuantlensError as error:
            return "NOT EXPORTED", str(error)
        flagged = [each.message for each in unsupported(snapshot).all]
        try:
            on_micro = _worst(expected, self._on_micro(path, trial))
        except subprocess.CalledProcessError as error:
            return ("refused, as forecast", flagged[0]) if flagged else ("FAILS", error.stderr)
        try:
            on_litert = _worst(expected, self._on_litert(path, trial))
            write_model(snapshot.prepared.graph, path)
            is_equal = _worst(expected, self._on_litert(path, trial)) > _EQUAL
        except RuntimeFailure as error:
            return "FAILS ON LITERT", str(error)
        figures = f"{on_micro:.1f} dB on Micro, {on_litert:.1f} on LiteRT"
        if not is_equal:
            return "REWRITTEN WRONGLY", figures
        is_right = on_micro >= min(on_litert - _SLACK, _AMPLE)
        if flagged:
            return "right, though flagged" if is_right else "wrong, as forecast", flagged[0]
        floats = f"; {snapshot.summary.float_operators} float operators"
        return "right" if is_right else "WRONG", figures + floats

    def _on_litert(self, path, trial):
        try:
            return self._child.call(
                "on_litert", path, trial.data, "builtin", not trial.is_stream, False
            )
        except RuntimeFailure:
            self._child.create(Devices)
            raise

    def _on_micro(self, path, trial):
        graph = read_model(path)
        main, files = graph.subgraphs[0], [self._folder / name for name in ("inputs", "outputs")]
        inputs, outputs = ([graph.tensors[id] for id in ids] for ids in (main.inputs, main.outputs))
        columns = [_stored(litert._column(trial.data, each.name), each) for each in inputs]
        samples = zip(*columns, strict=True)
        files[0].write_bytes(b"".join(value.tobytes() for sample in samples for value in sample))
        command = [self._runner, path, *files, *(["stream"] if trial.is_stream else [])]
        subprocess.run(command, check=True, capture_output=True, text=True, errors="replace")
        record = np.dtype([(str(at), each.dtype, each.shape) for at, each in enumerate(outputs)])
        stored = np.fromfile(files[1], record)
        return [
            decode(stored[name], each.params) if each.is_quantized else stored[name]
            for name, each in zip(record.names, outputs, strict=True)
        ]


def _stored(values, tensor):
    return encode(values, tensor.encoding) if tensor.is_quantized else values.astype(tensor.dtype)


def _worst(expected, actual):
    def sqnr(wanted, found):
        wanted, found = (each.ravel().astype(float) for each in (wanted, found))
        if wanted.size != found.size or not np.isfinite(found).all():
            return -np.inf
        return litert.sqnr(wanted, found) if wanted.any() else litert.sqnr(wanted + 1, found + 1)

    return min(map(sqnr, expected, actual))


PARTS = {part.__name__: part for part in (rows, forms, drawn, states, cases, tasks)}


@click.command(help=__doc__)
@click.argument("runner", type=click.Path(exists=True, dir_okay=False, resolve_path=True))
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, default=list(PARTS))
@click.option("--draws", default=100, help="How many forms to draw of each family.")
@click.option("--only", default="", help="Only the models whose names start with this.")
@click.option("--all", "tells_all", is_flag=True, help="Print every export, not only the faults.")
def main(runner, parts, draws, only, tells_all):
    with tempfile.TemporaryDirectory() as folder, Child(Progress()) as child:
        sweep = Sweep(runner, Path(folder), child, tells_all)
        for name in parts:
            trials = PARTS[name](Path(folder), draws)
            counts = sweep.of(each for each in trials if each.name.startswith(only))
            print(
                f"{name}:", "; ".join(f"{count:,} {what}" for what, count in counts.most_common())
            )


if __name__ == "__main__":
    main()
