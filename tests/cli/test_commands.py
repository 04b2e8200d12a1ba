import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from quantlens.cli import commands
from support import litert
from support.lstm import Cell, single_cell
from support.models import Net, classifier, peephole_lstm
from support.shared import CORPUS, needs_shared


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def as_json(*arguments):
    return json.loads(run(*arguments, "--json").stdout)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, data = classifier(tmp_path / "m.tflite")
    np.savez("d.npz", **data, y=litert.run("m.tflite", data)[0].argmax(-1).reshape(-1))
    np.savez("wrong.npz", x=np.zeros((4, 5), np.float32))
    peephole_lstm(tmp_path / "lstm.tflite")
    (tmp_path / "empty.tflite").touch()
    (tmp_path / "a.toml").write_text('mode = "dynamic"\n')
    (tmp_path / "b.toml").write_text('mode = "dynamic"\nmin_elements = 1\n')
    return tmp_path


def test_inspect():
    assert "m.tflite: tflite" in run("inspect", "m.tflite").stdout
    kinds = [each["kind"] for each in as_json("inspect", "m.tflite")["operators"]]
    assert (kinds[0], kinds[-1], len(kinds)) == ("CONV_2D", "SOFTMAX", 6)


def test_quantize_says_why_a_cell_was_not_fused(folder):
    cell = Cell()
    net, (h, c) = single_cell(cell)
    net.save(folder / "cell.tflite", h, c, cell.gates["f"])
    result = run("quantize", "cell.tflite", "-o", "o", "--set", "mode=float", "--report", "r.json")
    assert result.stdout.count("[lstm_read_inside]") == 1
    report = json.loads((folder / "r.json").read_text())
    assert [each["code"] for each in report["left_alone"]] == ["lstm_read_inside"]


def test_a_name_cannot_drive_the_terminal(folder):
    net = Net()
    net.save(folder / "odd.tflite", net.dense(net.input((1, 4)), 4, "\x1b[2Jname"))
    assert "\\x1b[2Jname" in run("inspect", "odd.tflite").stdout


def test_explain_and_the_report_carry_the_same_fixes_and_they_work(folder):
    arguments = "lstm.tflite", "input_to_f", "--set", "mode=dynamic"
    row, printed = as_json("explain", *arguments), run("explain", *arguments).stdout
    assert row["reason"]["caused_by"] == ["peephole_i", "peephole_f", "peephole_o"]
    assert "peephole_i, peephole_f and peephole_o: It has 32 elements" in printed
    run(
        "quantize",
        "lstm.tflite",
        "-o",
        "q.tflite",
        "--recipe",
        "a.toml",
        "--report",
        "r.json",
        "--no-check",
    )
    rows = json.loads((folder / "r.json").read_text())["tensors"]
    assert all("fixes" in each for each in rows)
    assert (
        next(each for each in rows if each["name"] == "input_to_f")["fixes"] == row["fixes"] != []
    )
    for fix in row["fixes"]:
        assert f"Fix: {fix['label']}" in printed
        (folder / "fix.toml").write_text(fix["recipe"])
        assert (
            as_json("explain", "lstm.tflite", "input_to_f", "--recipe", "fix.toml")["status"]
            == "quantized"
        )


def test_quantize_prints_results_and_warnings_apart(folder):
    rule = 'tensor="midle", mode="float"'
    result = run(
        "quantize",
        "m.tflite",
        "-o",
        "q.tflite",
        "--data",
        "d.npz",
        "--set",
        "input_type=int8",
        "--rule",
        rule,
    )
    assert result.stderr.startswith("warning: Rule 1 (tensor 'midle') matches nothing. Did you")
    assert "warning" not in result.stdout
    assert "Layers: 3 of 3 integer" in result.stdout
    assert "Input image is int8: q = clip(round(x / " in result.stdout
    assert litert.worst_sqnr("m.tflite", "q.tflite", np.load("d.npz")) > 25


def test_set_wins_over_the_recipe(folder):
    printed = as_json(
        "quantize",
        "m.tflite",
        "-o",
        "q.tflite",
        "--recipe",
        "b.toml",
        "--set",
        "min_elements=9999",
        "--no-check",
    )
    assert printed["bytes"] == (folder / "q.tflite").stat().st_size
    assert (printed["summary"]["quantized"], printed["check"]["status"]) == (0, "unchecked")


def test_diff_of_two_files():
    run("quantize", "m.tflite", "-o", "q.tflite", "--recipe", "a.toml", "--no-check")
    tensor, operator, sharing_its_code = as_json("diff", "m.tflite", "q.tflite")["changes"]
    assert sharing_its_code["differences"] == [{"name": "version", "before": "1", "after": "12"}]
    assert (tensor["name"], tensor["before"]["type"], tensor["after"]["type"]) == (
        "middle/w",
        "float32",
        "int8",
    )
    assert (operator["name"], operator["after"]) == (
        "FULLY_CONNECTED #3",
        "float32, int8 → float32",
    )
    assert "float32 → int8" in run("diff", "m.tflite", "q.tflite").stdout
    assert as_json("diff", "q.tflite", "q.tflite")["changes"] == []


def test_diff_of_two_recipes():
    printed = run("diff", "a.toml", "b.toml", "--model", "m.tflite").stdout
    assert printed.startswith("1 setting changed 2 tensors: 2 newly quantized\n")
    assert run("diff", "a.toml", "a.toml", "--model", "m.tflite").stdout == "No changes\n"


def test_evaluate_a_file_and_the_recipe_that_wrote_it():
    run(
        "quantize",
        "m.tflite",
        "-o",
        "q.tflite",
        "--recipe",
        "b.toml",
        "--data",
        "d.npz",
        "--no-check",
    )
    errors = as_json("evaluate", "m.tflite", "q.tflite", "--data", "d.npz")
    expected = litert.worst_sqnr("m.tflite", "q.tflite", np.load("d.npz"), ["xnnpack"])
    assert errors["outputs"][0]["sqnr"] == pytest.approx(expected)
    assert (errors["top1"]["reference"], len(errors["layers"])) == (1, 6)
    printed = run(
        "evaluate", "m.tflite", "--recipe", "b.toml", "--test-data", "d.npz", "--data", "d.npz"
    ).stdout
    assert f"Output scores: {expected:.1f} dB" in printed
    assert "Top-1: 100.0% -> " in printed
    assert "by itself" in printed


def test_every_command_takes_the_example():
    assert as_json("inspect", "--example")["model_format"] == "tflite"
    assert "[outlier_range]\n    Fix: Clip it to" in run("explain", "--example", "signal").stdout
    run("quantize", "--example", "-o", "q.tflite", "--set", "mode=float16", "--no-check")
    assert as_json("evaluate", "--example", "q.tflite", "--no-layers")["top1"]["other"] > 0.9
    assert as_json("diff", "--example", "q.tflite")["changes"]
    assert as_json("diff", "--example", "a.toml", "b.toml")["changes"]


@needs_shared
def test_a_pair_written_by_tensorflow():
    task = CORPUS / "tasks" / "mnist_lstm"
    pair = task / "model.tflite", CORPUS / "models" / "mnist_lstm_int8.tflite"
    changes = {each["name"]: each for each in as_json("diff", *pair)["changes"]}
    assert all(each["after"] for each in changes.values())
    assert changes["model/sequential/lstm/zeros1"]["after"]["type"] == "int16"  # Renamed there.
    errors = as_json("evaluate", *pair, "--data", task / "calibration.npz", "--set", "data.std=255")
    assert errors["top1"]["other"] > 0.9
    assert [each["own"] > 30 for each in errors["layers"]] == [True] * 4


QUANTIZE = "quantize", "-o", "earlier.tflite"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["inspect", "missing.tflite"], 2, "missing.tflite"),
        (["inspect"], 2, "--example"),
        (["explain", "m.tflite", "midle", "--recipe", "a.toml"], 2, "Did you mean 'middle'"),
        (["explain", "m.tflite"], 2, "tensor's name"),
        ([*QUANTIZE, "empty.tflite"], 2, "empty"),
        ([*QUANTIZE, "m.tflite"], 2, "mode=dynamic"),
        ([*QUANTIZE, "m.tflite", "--data", "wrong.npz"], 2, "1×8×8×3"),
        ([*QUANTIZE, "m.tflite", "--set", "mod=float"], 2, "Did you mean 'mode'"),
        ([*QUANTIZE, "m.tflite", "--rule", "tensor=middle"], 2, "--rule takes TOML"),
        ([*QUANTIZE, "m.tflite", "--recipe", "a.toml", "--report", "r.txt"], 2, ".csv or .html"),
        ([*QUANTIZE, "m.tflite", "--recipe", "a.toml", "--set", "strict=true"], 1, "stay float"),
        ([*QUANTIZE, "earlier.tflite", "--recipe", "a.toml"], 2, "would overwrite"),
        (["diff", "m.tflite"], 2, "two model files"),
        (["diff", "a.toml", "b.toml"], 2, "--model"),
        (["diff", "m.tflite", "empty.tflite"], 2, "empty"),
        (["diff", "m.tflite", "m.tflite", "--model", "m.tflite"], 2, "m.tflite"),
        (["evaluate", "m.tflite", "m.tflite"], 2, "--data"),
        (["evaluate", "m.tflite", "lstm.tflite", "--data", "d.npz"], 2, "different inputs"),
    ],
)
def test_a_failure_names_its_cause_and_leaves_an_earlier_export_whole(
    folder, arguments, status, said
):
    earlier = (folder / "lstm.tflite").read_bytes()
    (folder / "earlier.tflite").write_bytes(earlier)
    files = set(folder.iterdir())
    result = run(*arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.startswith("error: ")
    assert said in result.stderr
    assert (folder / "earlier.tflite").read_bytes() == earlier
    assert set(folder.iterdir()) == files


def test_no_command_imports_qt():
    script = """
import sys
from quantlens_gui.launch import commands
for line in sys.argv[1:]:
    commands(line.split(), standalone_mode=False)
assert "quantlens.metrics" in sys.modules
assert not [name for name in sys.modules if name.startswith(("PySide6", "pyqtgraph"))]
"""
    lines = [
        "inspect m.tflite",
        "explain m.tflite conv/w --recipe a.toml",
        "quantize m.tflite -o q.tflite --recipe a.toml --report r.html --no-check",
        "diff m.tflite q.tflite",
        "evaluate m.tflite q.tflite --data d.npz --no-layers",
    ]
    subprocess.run([sys.executable, "-c", script, *lines], check=True)
