"""The verdict, as the commands and Python give it."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import quantlens
from quantlens.cli import commands
from support import litert
from support.models import classifier

JOB = "m.tflite", "--data", "d.npz"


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
    np.savez("d.npz", **data)
    unseen = {"image": data["image"][:10, :, ::-1]}
    np.savez("t.npz", **unseen, y=litert.run("m.tflite", unseen)[0].argmax(-1).reshape(-1))
    np.savez("few.npz", image=data["image"][:5])


def test_the_summary_and_the_report_lead_with_the_verdict():
    said = run("quantize", *JOB, "-o", "q.tflite", "--report", "r.html").stdout.splitlines()
    assert said[0].startswith("The quantized model keeps its classification task")
    assert said[0].endswith("on 8 held-out samples.") and "because" in said[1]
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.index(said[0]) < page.index("Share of the loss") < page.index("Quantized tensors")


@pytest.mark.parametrize(
    ("options", "held_out", "words"),
    [
        (["--data", "d.npz", "--test-data", "t.npz"], 10, "top-1 goes from 100.0"),
        (["--data", "few.npz"], 0, "on 5 calibration samples"),
        (["--set", "mode=dynamic", "--test-data", "t.npz"], 10, "on 10 held-out samples"),
    ],
)
def test_the_check_says_which_samples_judged(options, held_out, words):
    check = as_json("quantize", "m.tflite", "-o", "q.tflite", *options)["check"]
    assert (check["task"], check["held_out"]) == ("classification", held_out)
    assert check["agreement"] >= 80 and words.lower() in check["message"].lower()


def test_noise_gives_no_agreement():
    check = as_json("quantize", "m.tflite", "-o", "q.tflite", "--set", "mode=dynamic")["check"]
    assert (check["agreement"], check["held_out"]) == (None, 0)
    assert "shows only that it runs" in check["message"]


def test_a_ruined_file_is_told_from_a_sound_one_and_the_fault_is_named():
    rule = 'tensor="middle", range=[0, 3000]'
    run("quantize", *JOB, "-o", "bad.tflite", "--set", "effort=fast", "--rule", rule)
    found = as_json("evaluate", "m.tflite", "bad.tflite", "--data", "d.npz", "--test-data", "t.npz")
    assert found["agreement"] == found["score"]["other"] < 85 and found["score"]["reference"] == 100
    assert found["hurt"][0]["name"] == "middle" and found["worst"][0]["agreement"] == 0


def test_the_saved_recipe_repeats_the_export():
    run("quantize", *JOB, "-o", "a.tflite", "--set", "effort=best", "--save-recipe", "r.toml")
    run("quantize", *JOB, "-o", "b.tflite", "--recipe", "r.toml")
    assert Path("a.tflite").read_bytes() == Path("b.tflite").read_bytes()


def test_the_users_metric_is_the_agreement():
    Path("own_measure.py").write_text("def rows(a, b):\n    return a[0].shape[0] + b[0].shape[1]\n")
    options = "--test-data", "t.npz", "--set", "effort=fast", "--no-layers", "--metric"
    assert as_json("evaluate", *JOB, *options, "own_measure:rows")["agreement"] == 14
    assert (
        "own_measure:other" in run("evaluate", *JOB, *options, "own_measure:other", status=2).stderr
    )


def test_a_task_that_does_not_fit_is_refused():
    refusal = run("quantize", *JOB, "-o", "q.tflite", "--set", "task=segmentation", status=2)
    assert "task=segmentation does not fit" in refusal.stderr


def test_python_has_the_same_verdict():
    with quantlens.Session("m.tflite", "d.npz", test_data="t.npz") as session:
        session.set(task="classification", task_output=0)
        evaluation, check = session.evaluate(), session.export("q.tflite").check
        assert sum(each.share for each in session.what_hurt()) == pytest.approx(1, abs=0.02)
        session.save_recipe("r.toml")
    assert (evaluation.held_out, evaluation.score.reference) == (10, 100)
    assert (check.verdict, check.agreement) == (evaluation.verdict, evaluation.agreement)
    again = as_json("evaluate", *JOB, "--test-data", "t.npz", "--recipe", "r.toml", "--no-layers")
    assert (again["verdict"], again["task_reason"]) == (check.verdict, check.task_reason)


@pytest.mark.parametrize(
    ("options", "key", "is_met"),
    [
        (["--min-agreement", 90, "--max-size", "1MB"], "agreement", lambda value: value >= 90),
        (["--max-latency", 1000], "latency_ratio", lambda value: 0 < value <= 1000),
        (["--max-arena", "1MB", "--set", "target=tflm"], "arena_bytes", lambda value: value > 0),
    ],
)
def test_tune_meets_each_budget_with_a_recipe_that_no_other_beats(options, key, is_met):
    found = as_json("tune", *JOB, "-o", "t.toml", *options)
    assert found["met"] and is_met(found[key])
    for point in found["points"]:
        is_quicker = (point["latency_ratio"] or 1) < (found["latency_ratio"] or 0)
        assert not (
            is_quicker and point["bytes"] < found["bytes"] and point["sqnr"] > found["sqnr"]
        )
    assert (
        as_json("quantize", *JOB, "-o", "q.tflite", *options[4:], "--recipe", "t.toml")["bytes"]
        == found["bytes"]
    )


def test_an_arena_that_is_too_small_fails():
    options = "tune", *JOB, "-o", "t.toml", "--max-arena", "100"
    assert "target=tflm" in run(*options, status=2).stderr
    assert "cannot be met" in run(*options, "--set", "target=tflm", status=1).stderr
