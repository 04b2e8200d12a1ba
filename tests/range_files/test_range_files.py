"""Ranges as JSON: each tool's form, what an import refuses, and the way there and back."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from quantlens import InputError, Session
from quantlens.cli import commands
from quantlens.range_files import FORMS
from quantlens.range_files.reading import read_ranges
from support.models import RELU, Net, classifier


def _array(value):
    return {"data": [value], "dtype": "float32", "CLS": "numpy.array"}


# Each says that `x` runs from -1 to 4.1, which is 255 steps of 0.02.
WRITTEN = {
    "plain": {"x": [-1, 4.1]},
    "quoted": {"x": ["-1", "4.1"]},
    "records": [{"name": "x", "min": -1, "max": 4.1}],
    "litert": {"model_qsvs": {"x": {"min": [[-1]], "max": [[4.1]]}, "w": {}}, "metadata": {}},
    "by channel": {"x": {"min": [-1, 0], "max": [2, 4.1]}},
    "onnxruntime": {
        "CLS": "TensorsData",
        "data": {"x": {"lowest": _array(-1), "highest": _array(4.1), "CLS": "TensorData"}},
    },
    "onnxruntime pairs": {"x": [_array(-1), _array(4.1)]},
    "onnxruntime overrides": {"x": [{"rmin": -1, "rmax": 4.1}]},
    "aimet 0.6": {
        "activation_encodings": {
            "x": [{"min": -1, "max": 4.1, "bitwidth": 8}],
            "y": [{"dtype": "float", "bitwidth": 16}],
        },
        "param_encodings": {"w": [{"min": -9, "max": 9}]},
    },
    "aimet 1": {
        "activation_encodings": [
            {"name": "x", "dtype": "INT", "bw": 8, "scale": [0.02], "offset": [-50]}
        ]
    },
    "aimet 2": {
        "version": "2.0.0",
        "encodings": [{"name": "x", "output_dtype": "int8", "y_scale": 0.02, "y_zero_point": -78}],
    },
    "q-implant": {"x": {"dtype": "uint8", "scale": "0.npy", "zerop": "1.npy"}},
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, encoding="utf-8"):
    text = content if isinstance(content, str) else json.dumps(content)
    Path("ranges.json").write_text(text, encoding=encoding)
    return Path("ranges.json")


def opened(model, data=None, **settings):
    Path("r.toml").write_text(
        "".join(f"{k} = {json.dumps(v)}\n" for k, v in ({"effort": "fast"} | settings).items())
    )
    return Session(model, data, recipe="r.toml")


def scales(session):
    rows = session.report()["tensors"]
    return {row["id"]: (row["type"], row["scale"], row["zero_point"]) for row in rows}


@pytest.mark.parametrize("tool", WRITTEN)
def test_each_tools_form_is_read(tool):
    np.save("0.npy", np.float32([0.02]))
    np.save("1.npy", np.int64([50]))
    found = {name: each for name, each in read_ranges(saved(WRITTEN[tool])).items() if each}
    assert found == {"x": pytest.approx((-1, 4.1))}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(encoding):
    assert read_ranges(saved('{"é": [0, 1]}\r\n', encoding)) == {"é": (0, 1)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"image": [0, 1], "midle": [0, 1]}', "lacks: 'midle'. Did you mean 'middle'"),
        ('{"image": [0, 1], "middle": [2, 1]}', "'middle'.* min above its max"),
        ('{"image": [0, 1], "middle": [NaN, 1]}', "'middle'.* NaN"),
        ('{"image": [0, 1], "middle": [0, 1, 2]}', "'middle' cannot be"),
        ('{"image": [0, 1], "middle": [true, null]}', "'middle' cannot be"),
        ('{"image": [0, 1], "middle": {"min": 0}}', "'middle' cannot be"),
        ('{"image": [0, 1], "image": [0, 2]}', "'image' is given twice"),
        ('{"image": [0, 1],}', "not valid JSON.* line 1"),
        ('{"middle/w": [0, 1]}', "no range for an activation"),
        ("{}", "holds no ranges"),
        ("[1, 2]", "not a table"),
    ],
)
def test_a_bad_file_changes_nothing(content, words):
    session = opened(classifier(Path("m.tflite"))[0], default_range=[-3, 3])
    before = scales(session)
    with pytest.raises(InputError, match=words):
        session.import_ranges(saved(content))
    assert scales(session) == before and not session.undo()


def test_an_import_is_one_step_and_can_skip_unknown_names():
    session = opened(classifier(Path("m.tflite"))[0], default_range=[-3, 3])
    before = scales(session)
    given = {"image": [-1, 4.1], "middle": [0, 0], "logits": [2, 2], "scores": [0, 1], "?": [0, 1]}
    session.import_ranges(saved(given), skip_unknown=True)
    assert session.explain("image").scale == pytest.approx([0.02])
    assert session.explain("logits").range == [0, 2]
    assert not any("scores" in each for each in session.warnings)
    session.undo()
    assert scales(session) == before


def test_tied_tensors_get_the_union_and_passes_still_run():
    net = Net()
    sums = net.conv(net.input((1, 4, 4, 2), "x"), 4, "sums")
    pooled = net.pool(net.add("RELU", [sums], name="relu"), name="pooled")
    session = opened(net.save(Path("m.tflite"), net.conv(pooled, 2, "out")))
    given = {"x": [-3, 3], "sums": [-6, 5], "relu": [0, 5], "pooled": [0, 2], "out": [-2, 2]}
    session.import_ranges(saved(given))
    assert session.explain("pooled").range == [0, 5]
    assert session.explain("sums").status == "removed" and not session.warnings


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", ["int8", "int16x8"])
def test_an_export_and_an_import_without_data_give_the_same_scales(form, mode):
    model, samples = classifier(Path("m.tflite"))
    first = opened(model, samples, mode=mode, range_method="mse")
    first.add_rule(tensor="middle", range=[0, 1.5])
    first.save_ranges("ranges.json", form=form)
    second = opened(model, mode=mode)
    second.import_ranges("ranges.json")
    assert scales(second) == scales(first)
    assert second.export("out.tflite", check=False).warnings == ()


def test_rescaled_tensors_come_back_and_other_tools_get_the_sources():
    net = Net()
    uneven = net.constant(net.random.normal(size=(8, 8)) * np.geomspace(0.1, 10, 8)[:, None])
    hidden = net.dense_with(net.input((1, 8), "x"), uneven, None, "hidden", RELU)
    model, samples = net.save(Path("m.tflite"), net.dense(hidden, 4, "out")), net.samples()
    first, second = (opened(model, samples, rescale_channels=True, hold_out=0) for _ in range(2))
    first.save_ranges("ranges.json")
    assert any("rescaled" in name for name in read_ranges(Path("ranges.json")))
    second.import_ranges("ranges.json")
    assert scales(second) == scales(first)

    first.save_ranges("theirs.json", form="litert-quantizer")
    highest = (samples["x"][:, 0] @ net.tensors[uneven].values().T).max()
    assert read_ranges(Path("theirs.json"))["hidden"] == pytest.approx((0, highest), rel=1e-5)


def test_the_commands_save_and_take_ranges():
    def run(line, *more):
        return CliRunner().invoke(commands, [*line.split(), *more], catch_exceptions=False)

    np.savez("d.npz", **classifier(Path("m.tflite"))[1])
    assert "7 ranges" in run("ranges m.tflite --data d.npz --set effort=fast -o r.json").stdout
    ruled = run(
        "explain m.tflite image --ranges r.json --json --rule", 'tensor="image",range=[0,1]'
    )
    assert json.loads(ruled.stdout)["range"] == [0, 1]
    assert "would overwrite" in run("quantize m.tflite --ranges r.json -o r.json").stderr

    saved(json.loads(Path("r.json").read_text()) | {"other": [0, 1]})
    refused = run(line := "quantize m.tflite --ranges ranges.json -o q.tflite --no-check")
    assert refused.exit_code == 2 and "'other'" in refused.stderr and not Path("q.tflite").exists()
    taken = run(line, "--skip-unknown")
    assert taken.exit_code == 0 and "'other'" in taken.stderr
