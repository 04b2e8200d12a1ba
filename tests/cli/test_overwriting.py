"""No command, and no call from Python, writes over a file that its job reads."""

import shutil

import numpy as np
import pytest
from click.testing import CliRunner

import quantlens
from quantlens.cli import commands
from support.bad_days import posix_only, start_quantlens
from support.models import classifier

INPUTS = ["model.tflite", "recipe.toml", "saved.stats", "samples/1.npy"]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    model, data = classifier(folder / "model.tflite")
    (folder / "recipe.toml").write_text("format = 1  # A comment that a save would drop.")
    (folder / "samples").mkdir()
    for number, sample in enumerate(data["image"][:3]):
        np.save(folder / "samples" / f"{number}.npy", sample)
    arguments = "calibrate", model, "--data", folder / "samples", "-o", folder / "saved.stats"
    assert CliRunner().invoke(commands, list(map(str, arguments))).exit_code == 0
    return folder


@pytest.fixture
def job(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    yield ["model.tflite", "--recipe", "recipe.toml", "--stats", "saved.stats", "--data", "samples"]
    assert all((tmp_path / name).read_bytes() == (originals / name).read_bytes() for name in INPUTS)


@posix_only
@pytest.mark.parametrize("name", INPUTS)
def test_every_command_refuses_every_input_under_any_name(job, name, tmp_path):
    (tmp_path / "soft.json").symlink_to(name)
    (tmp_path / "hard.cc").hardlink_to(name)
    for command, *options in (
        ["quantize", "-o", name],
        ["quantize", "-o", "hard.cc"],
        ["quantize", "-o", "new.tflite", "--report", "soft.json"],
        ["calibrate", "-o", name],
        ["tune", "--min-sqnr", "20", "-o", "soft.json"],
    ):
        result = CliRunner().invoke(commands, [command, *job, *options])
        assert result.exit_code == 2 and "would overwrite" in result.stderr


def test_a_screenshot_spares_the_samples(job, tmp_path):
    with start_quantlens(tmp_path, *job, "--screenshot", "samples/1.npy") as window:
        assert "would overwrite 1.npy" in window.communicate()[1] and window.returncode == 2


def test_python_spares_the_data_that_it_evaluated_and_saves_its_own_recipe(job, tmp_path):
    recipe = shutil.copy("recipe.toml", "own.toml")
    session = quantlens.Session("model.tflite", recipe=recipe, stats="saved.stats")
    session.evaluate("samples")
    for write in session.export, session.save_recipe, session.save_report:
        for name in "model.tflite", "saved.stats", "samples/1.npy":
            with pytest.raises(quantlens.InputError, match="would overwrite"):
                write(name)
    with pytest.raises(quantlens.InputError, match="would overwrite"):
        session.export(recipe)
    session.save_recipe(recipe)
    assert "mode" in (tmp_path / recipe).read_text()
