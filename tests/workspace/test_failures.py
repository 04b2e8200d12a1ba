"""Bad files, crashes and cancelling: a message, and nothing lost or left behind."""

import io
import os
import subprocess
import tempfile
import threading
import zipfile

import numpy as np
import pytest

from quantlens._util.errors import Cancelled, InputError, JobError
from quantlens._util.progress import Progress
from quantlens.explain import export_warnings
from quantlens.formats import read_model
from quantlens.graph import Params, Table
from quantlens.recipe import Recipe
from quantlens.runtime import Child, RuntimeFailure
from quantlens.workspace import Snapshot, Workspace
from support.bad_days import endless_loop
from support.models import Net, classifier
from support.quantizing import measured, opened, quantize, recipe_of


@pytest.fixture(autouse=True)
def nothing_is_left_behind(tmp_path, monkeypatch, own_child_processes):
    started, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(subprocess, "Popen", recorded)
    yield
    assert all(process.returncode is not None for process in started)
    assert not [*(tmp_path / "temporary").iterdir(), *tmp_path.glob(".*")]


@pytest.fixture
def earlier(tmp_path):
    """An earlier export, which has to stay whole."""
    (tmp_path / "quantized.tflite").write_bytes(b"earlier")
    yield tmp_path / "quantized.tflite"
    assert (tmp_path / "quantized.tflite").read_bytes() == b"earlier"


def archive(member):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as made:
        made.writestr(member, "")
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\x1c\0\0", "cut short"),
        (b"\x89HDF\r\n\x1a\n", "Keras.*from_keras_model"),
        (archive("model.weights.h5"), "Keras.*from_keras_model"),
        (b"\x08\x09\x12\x07pytorch", "ONNX.*onnx2tf"),
        (archive("model/data.pkl"), "PyTorch.*litert_torch"),
        (archive("x.npy"), "Give it as the data"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"<!DOCTYPE html>", "not a .tflite or .circle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_told_by_its_bytes(content, message, tmp_path):
    (tmp_path / "model.tflite").write_bytes(content)
    with pytest.raises(InputError, match=f"model.tflite .*{message}"):
        read_model(tmp_path / "model.tflite")


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path, _ = classifier(tmp_path / "model.tflite")
    whole = path.read_bytes()
    for length in (*range(8, 2000, 37), *range(2000, len(whole), 1500), len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match="cut short"):
            read_model(path)


def test_a_model_that_changes_while_it_is_open(tmp_path, earlier):
    path, data = classifier(tmp_path / "model.tflite")
    workspace = Workspace(path, data)
    snapshot = workspace.snapshot(recipe_of(mode="float16"))
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match="changed or gone"):
        workspace.export(snapshot, earlier)
    with pytest.raises(InputError, match="changed or gone"):
        workspace.snapshot(Recipe())


def test_an_export_onto_its_source_or_nowhere_is_refused(tmp_path):
    path, _ = classifier(tmp_path / "model.tflite")
    os.link(path, tmp_path / "link.tflite")
    targets = {"model.tflite": "overwrite", "link.tflite": "overwrite", "no/x": "no folder"}
    for name, message in targets.items():
        with pytest.raises(InputError, match=message):
            quantize(path, to=tmp_path / name, mode="float16")


def test_a_crash_becomes_an_error():
    with Child(Progress()) as child, pytest.raises(RuntimeFailure, match="crashed"):
        child.create(os.abort)
        child.call("run")


def adding(output_scale):
    """An int8 ADD, on which LiteRT aborts if the output scale is tiny."""
    net = Net()
    x, total = (net.tensor((4,), dtype="int8", params=Params.of(s, 0)) for s in (1, output_scale))
    net.operator("QUANTIZE", [net.input((4,), "x")], [x])
    net.operator("ADD", [x, x], [total])
    return net, net.add("DEQUANTIZE", [total])


def rooted(sign):
    net = Net()
    return net, net.add("SQRT", [net.times(net.input((4,), "x"), sign)])


@pytest.mark.parametrize(
    ("broken", "message"), [(adding(1e-9), "does not run.*crashed"), (rooted(-1.0), "gives NaN")]
)
def test_a_broken_export_replaces_nothing(broken, message, tmp_path, earlier, monkeypatch):
    net, output = broken
    monkeypatch.setattr(Snapshot, "applied", lambda *_: net.graph(output))
    with pytest.raises(JobError, match=message):
        quantize(opened(tmp_path, *rooted(1.0)), mode="float", check=True)


def test_a_source_that_crashes_cannot_be_measured_and_its_export_is_unchecked(tmp_path):
    workspace = measured(tmp_path, *adding(1e-9))
    with pytest.raises(JobError, match=r"does not run on LiteRT.*crashed"):
        quantize(workspace)
    assert quantize(workspace, mode="float", check=True).exported.check.status == "unchecked"


def test_a_source_that_only_xnnpack_refuses_is_measured_and_checked_without_it(tmp_path):
    net = Net()
    weights = net.constant(np.eye(4), dtype="int8", params=Params.of(1, 0))
    x, y = (net.tensor((1, 4), dtype="int8", params=Params.of(s, 0)) for s in (1, 1e-3))
    net.operator("QUANTIZE", [net.input((1, 4), "x")], [x])
    net.operator("FULLY_CONNECTED", [x, weights, None], [y], Table("FullyConnectedOptions", {}))
    output = net.dense(net.add("DEQUANTIZE", [y]), 4)
    result = quantize(measured(tmp_path, net, output), check=True)
    assert result.all_layers_integer and list(result.exported.check.sqnr) == ["builtin"]


def test_a_poor_export_is_written_with_a_warning(tmp_path):
    result = quantize(opened(tmp_path, *rooted(1.0)), default_range=(0, 0.01), check=True)
    assert result.exported.check.status == "passed"
    assert "far from the source's" in export_warnings(result.exported)[-1]


@pytest.mark.parametrize("stage", ["Measuring", "Writing", "Checking"])
def test_each_stage_reports_progress_and_can_be_cancelled(stage, tmp_path, earlier):
    workspace = Workspace(*classifier(tmp_path / "model.tflite"))
    progress = Progress(
        lambda name, done, total: name == stage and 0 < done < total and progress.cancel()
    )
    recipe = recipe_of(mode="int8" if stage == "Measuring" else "float16")
    with pytest.raises(Cancelled):
        workspace.export(workspace.snapshot(recipe, progress), earlier, progress=progress)
    assert workspace.snapshot(recipe).summary.quantized


def test_a_model_that_never_returns_can_be_cancelled(tmp_path):
    workspace, progress = Workspace(*endless_loop(tmp_path / "loop.tflite")), Progress()
    threading.Timer(0.6, progress.cancel).start()
    with pytest.raises(Cancelled):
        workspace.snapshot(Recipe(), progress)
