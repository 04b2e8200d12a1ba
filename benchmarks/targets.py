"""The forecasts against Micro and Vela: PYTHONPATH=tests python -m benchmarks.targets"""

import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np

from quantlens._util.errors import QuantlensError
from quantlens._util.progress import Progress
from quantlens.data import noise_samples
from quantlens.ops import OPERATORS
from quantlens.runtime import Child, RuntimeFailure
from quantlens.workspace import Workspace
from quantlens.workspace.unsupported import unsupported
from support import devices, litert
from support.forms import FORMS
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import recipe_of
from support.shared import CASES, CORPUS, task_data

_MODES = [{"mode": "int8"}, {"mode": "int16x8"}]
_WEIGHT_MODES = [
    *({"mode": mode} for mode in ("uint8", "dynamic", "weight_only", "float16")),
    *({"mode": mode, "weight_bits": 4} for mode in ("int8", "int16x8", "dynamic")),
]


def tasks(folder, child):
    for task in sorted(each.name for each in (CORPUS / "tasks").iterdir()):
        workspace = Workspace(
            CORPUS / "tasks" / task / "model.tflite", task_data(task, "calibration")[0]
        )
        data, labels = task_data(task, "evaluation")
        snapshot = workspace.snapshot(recipe_of(target="tflm"))
        exported = workspace.export(snapshot, folder / "micro.tflite")
        arena = exported.device.arena_bytes
        scores = (
            litert.run(workspace.path, data)[0],
            devices.run_on_micro(exported.path, data["x"], arena),
        )
        top1 = [
            f"{np.mean(each.reshape(len(labels), -1).argmax(1) == labels):.2%}" for each in scores
        ]
        npu = workspace.export(
            workspace.snapshot(recipe_of(target="ethos_u")), folder / "npu.tflite", False
        )
        child.create(devices.Devices)
        print(
            f"{task}: {snapshot.summary.float_operators} float operators; "
            f"top-1 {top1[0]} in float, {top1[1]} on Micro, of {len(labels)}; arena {arena:,}; "
            f"Vela leaves {child.call('vela', npu.path)} of {npu.device.operators}"
        )


def rows(folder, child):
    def workspaces():
        for kind in BUILDERS:
            net, spec = Net(), OPERATORS[kind]
            outputs = build(net, kind, net.input(SHAPE, "x"))
            data = net.samples(1 if kind == "WHERE" else 8)
            workspace = Workspace(net.save(folder / f"{kind}.tflite", *outputs), data)
            yield workspace, _MODES + (_WEIGHT_MODES if spec.weights or spec.table else [])

    _survey(workspaces(), folder, child)


def forms(folder, child):
    def workspaces():
        for name, make in FORMS.items():
            net = Net()
            yield Workspace(net.save(folder / f"{name}.tflite", make(net)), net.samples(4)), _MODES

    _survey(workspaces(), folder, child)


def models(folder, child):
    def workspaces():
        for path in sorted(CASES.glob("*.tflite")):
            yield Workspace(path, path.with_suffix(".npz")), _MODES
        for path in sorted((CORPUS / "models").glob("*.tflite")):
            yield Workspace(path), [{"default_range": [-8, 8]}]

    _survey(workspaces(), folder, child)


def _survey(workspaces, folder, child):
    counts = Counter()
    for workspace, modes in workspaces:
        for settings in modes:
            for target, compare in ("tflm", _on_micro), ("ethos_u", _on_vela):
                try:
                    snapshot = workspace.snapshot(
                        recipe_of(target=target, min_elements=0, **settings)
                    )
                    path = workspace.export(snapshot, folder / "export.tflite", False).path
                except QuantlensError as error:
                    outcome, detail = "not exported", str(error)
                else:
                    child.create(devices.Devices)
                    outcome, detail = compare(workspace, snapshot, path, child)
                counts[target, outcome] += 1
                if detail:
                    print(workspace.path.stem, target, settings, outcome, detail[:300], flush=True)
    for (target, outcome), count in sorted(counts.items()):
        print(f"{target}: {count} {outcome}")


def _on_micro(workspace, snapshot, path, child):
    dataset = workspace.dataset(snapshot.recipe.settings) or noise_samples(workspace.source, 1)
    flagged = [each.message for each in unsupported(snapshot).all]
    try:
        micro, xnnpack, builtin = child.call("run", path, dataset[0].inputs)
        # In a model with made-up ranges, LiteRT's own kernel sets are far apart.
        least = min(20, litert.sqnr(builtin, xnnpack) - 3)
        agree = micro.size == builtin.size and litert.sqnr(builtin, micro) > least
        failure = None if agree else "its result differs from LiteRT's"
    except RuntimeFailure as error:
        failure = str(error)
    if bool(failure) == bool(flagged):
        return "refused, as forecast" if failure else "run, as forecast", ""
    return ("refused, not forecast", failure) if failure else ("run, though flagged", flagged[0])


def _on_vela(workspace, snapshot, path, child):
    forecast = Counter(each.operator.display_kind for each in unsupported(snapshot).all)
    stops = any(each.reason.facts["tool"] == "Vela" for each in unsupported(snapshot).all)
    try:
        actual = Counter(child.call("vela", path))
    except RuntimeFailure as error:
        return ("refused, as forecast", "") if stops else ("refused, not forecast", str(error))
    if stops:
        return "compiled, though flagged", str(forecast)
    if actual == forecast:
        return "as forecast", ""
    return "otherwise", f"only forecast: {forecast - actual}; only Vela: {actual - forecast}"


PARTS = {part.__name__: part for part in (tasks, rows, forms, models)}


@click.command(help=__doc__)
@click.option("--part", "parts", type=click.Choice(list(PARTS)), multiple=True, default=list(PARTS))
def main(parts):
    with tempfile.TemporaryDirectory() as folder, Child(Progress()) as child:
        for name in parts:
            PARTS[name](Path(folder), child)


if __name__ == "__main__":
    main()
