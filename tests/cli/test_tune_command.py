import json

import numpy as np
import pytest
from click.testing import CliRunner

from quantlens.cli import commands
from support.models import classifier


@pytest.fixture
def call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", **classifier(tmp_path / "model.tflite")[1])
    job = ["model.tflite", "--data", "data.npz"]
    return lambda command, *options: CliRunner().invoke(commands, [command, *job, *options])


def test_the_recipe_gives_the_file_that_was_promised(call):
    tuned = call("tune", "-o", "tuned.toml", "--max-size", "8kB", "--json")
    written = call("quantize", "-o", "out.tflite", "--recipe", "tuned.toml", "--json")
    assert (tuned.exit_code, written.exit_code) == (0, 0)
    assert json.loads(written.stdout)["bytes"] == json.loads(tuned.stdout)["bytes"] <= 8000


def test_a_missed_budget_writes_the_nearest_and_fails(call, tmp_path):
    result = call("tune", "-o", "tuned.toml", "--max-size", "100")
    assert result.exit_code == 1
    assert "cannot be met" in result.stderr
    assert (tmp_path / "tuned.toml").read_text().startswith("# Asked for at most 100 bytes.")
    assert call("quantize", "-o", "out.tflite", "--recipe", "tuned.toml").exit_code == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ((), "Give a budget"),
        (("--min-agreement", "101"), "0 to 100"),
        (("--max-size", "large"), "not a size"),
        (("--max-drop", "1"), "class for each sample"),
        (("--min-sqnr", "20", "-o", "data.npz"), "would overwrite"),
    ],
)
def test_wrong_calls_write_nothing(call, tmp_path, options, cause):
    result = call("tune", "-o", "tuned.toml", *options)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert not (tmp_path / "tuned.toml").exists()
