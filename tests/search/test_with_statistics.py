"""Saved statistics give the ranges, and the data only judges."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import quantlens
from quantlens.cli import commands
from support.models import Net


def call(line):
    return CliRunner().invoke(commands, line.split())


def answer(line):
    result = call(f"{line} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """The statistics have a range of 0 to 255 and of -255 to 0; the data stays within 0 to 16."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("statistics"))
        net = Net()
        net.save(Path("m.tflite"), net.dense(net.input((1, 16), "x"), 8))
        np.save("data.npy", net.random.uniform(0, 16, (32, 16)).astype(np.float32))
        for name, end in {"up": 255, "down": -255}.items():
            np.save("wide.npy", np.eye(16, dtype=np.float32) * end)
            answer(f"calibrate m.tflite --data wide.npy -o {name}.stats")
        yield


def test_a_session_takes_one_file_or_several():
    assert quantlens.Session("m.tflite", stats="up.stats").explain("x").scale == [1]
    session = quantlens.Session("m.tflite", "data.npy", stats=[Path("up.stats"), "down.stats"])
    session.set(effort="fast")
    assert session.explain("x").scale == [2]
    with pytest.raises(quantlens.InputError, match="would overwrite"):
        session.save_recipe("down.stats")
    with pytest.raises(quantlens.InputError, match="stats must be a file's path"):
        quantlens.Session("m.tflite", stats=3)


def test_evaluating_scores_their_plan_on_the_data():
    answer("quantize m.tflite --stats up.stats -o q.tflite --no-check")
    options = "--stats up.stats --test-data data.npy --no-layers"
    planned = answer(f"evaluate m.tflite {options}")
    written = call(f"evaluate m.tflite q.tflite {options} --json")
    assert planned == json.loads(written.stdout)
    assert "--stats has no effect" in written.stderr
    assert "needs samples" in call("evaluate m.tflite --stats up.stats").stderr


def test_tuning_tries_what_they_will_give():
    job = "m.tflite --stats up.stats --data data.npy --rule tensor='*',mode='int8'"
    tuned = answer(f"tune {job} --max-size 1MB -o t.toml")
    assert tuned["ranking"][0]["sqnr_8"] < 35  # With the ranges of the data, it is over 40.
    assert "would overwrite" in call(f"tune {job} --max-size 1MB -o up.stats").stderr


def test_two_recipes_are_planned_with_them():
    Path("a.toml").write_text('mode = "float"')
    Path("b.toml").write_text('mode = "int8"')
    changes = answer("diff a.toml b.toml --model m.tflite --stats up.stats")["changes"]
    assert [each["after"]["scale"] for each in changes if each["name"] == "x"] == [[1]]
    assert call("diff m.tflite m.tflite --stats up.stats").exit_code == 2
