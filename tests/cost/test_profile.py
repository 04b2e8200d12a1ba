"""`quantlens profile`, and the lines that it shares with an export's summary."""

import json
from dataclasses import asdict

import pytest
from click.testing import CliRunner

import quantlens
from quantlens._util.progress import Progress
from quantlens.cli import commands
from quantlens.cost import Latency, ModelCost, Profile, latency
from quantlens.data import Sample
from quantlens.explain.costs import cost_lines
from quantlens.workspace import Workspace
from support.models import Net, classifier, peephole_lstm
from support.quantizing import recipe_of

RANGED = "--set", "default_range=[-4, 4]"
KEYS = {"bytes", "latency_ms", "macs", "arena_bytes", "partitions", "operators", "cuts", "peak"}


@pytest.fixture(autouse=True)
def brief_timing(monkeypatch):
    monkeypatch.setattr("quantlens.workspace.profile.THOROUGH", 0.01)


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.tflite")[0]


def run(*arguments, status=0):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def test_what_a_recipe_would_export_costs_what_its_file_does(model, tmp_path):
    other = tmp_path / "other.tflite"
    run("quantize", model, *RANGED, "-o", other, "--no-check")
    planned, written = (
        json.loads(run("profile", model, *rest, "--json").stdout) for rest in (RANGED, [other])
    )
    for found in planned, written:
        reference, export = found["reference"], found["other"]
        assert reference.keys() == export.keys() == KEYS
        assert (reference["bytes"], export["bytes"]) == (model.stat().st_size, other.stat().st_size)
        assert reference["macs"] == export["macs"] == 8 * 8 * 8 * 27 + 128 * 32 + 32 * 4
        assert (reference["partitions"], export["partitions"]) == (1, 3)
        assert [cut["kind"] for cut in export["cuts"]] == ["AVERAGE_POOL_2D", "SOFTMAX"]
        assert export["arena_bytes"] is None and export["peak"] is None
        low, high = found["latency_spread"]
        assert (
            low <= found["latency_ratio"] == export["latency_ms"] / reference["latency_ms"] <= high
        )


def test_for_micro_it_shows_the_arena_and_its_peak(model):
    arguments = "profile", model, *RANGED, "--set", "target=tflm"
    found = json.loads(run(*arguments, "--json").stdout)
    reference, export = found["reference"], found["other"]
    assert reference["arena_bytes"] > export["arena_bytes"]
    assert [each["bytes"] for each in export["peak"]["tensors"]] == [4 * 192, 192]
    shown = run(*arguments).stdout
    assert f"{export['arena_bytes']:,}" in shown and "image (float32 1×8×8×3)" in shown


def test_a_model_that_does_not_run_is_profiled_without_a_latency(tmp_path):
    net = Net()
    odd = net.add("CUSTOM", [net.dense(net.input((1, 4)), 4)], custom_name="Unknown")
    result = run("profile", net.save(tmp_path / "m.tflite", odd), "--set", "mode=dynamic", "--json")
    found = json.loads(result.stdout)
    assert found["latency_ratio"] is None and found["other"]["macs"] == 16
    assert "could not be timed" in result.stderr


def test_it_refuses_a_third_model(model):
    assert "at most one other" in run("profile", model, model, model, status=2).stderr


def test_a_sample_that_fits_one_model_leaves_the_other_its_noise(model):
    net, source = Net(), Workspace(model).source
    other = net.graph(net.dense(net.input((1, 4), "x"), 4))
    sample = Sample(0, (net.samples(1)["x"][0],))
    found = latency(source, other, [sample], Progress(), seconds=0.0)
    assert found.kernels == "XNNPACK" and min(found.reference_ms, found.other_ms) > 0


def summary_of(path, ratio):
    workspace = Workspace(path)
    result = workspace.snapshot(recipe_of(default_range=[-4, 4])).result
    costs = (ModelCost(each, "litert") for each in (workspace.source, result))
    return "\n".join(cost_lines(Profile(*costs, Latency(1.0, ratio, (ratio, ratio), "XNNPACK"))))


def test_the_summary_says_why_an_export_is_not_faster(tmp_path):
    net = Net()
    model = net.save(tmp_path / "model.tflite", net.conv(net.input((1, 8, 8, 8)), 8))
    assert "a ratio of 0.60" in (faster := summary_of(model, 0.6)) and "no faster" not in faster
    assert "no faster integer form of its layers" in summary_of(model, 1.3)
    slow = summary_of(peephole_lstm(tmp_path / "lstm.tflite")[0], 6.0)
    assert "no faster integer form of UNIDIRECTIONAL_SEQUENCE_LSTM" in slow
    assert "mode=dynamic" in slow


def test_the_summary_of_an_export_is_timed_only_if_it_is_checked(model, tmp_path):
    checked, unchecked = (
        run("quantize", model, *RANGED, "-o", tmp_path / f"{at}.tflite", *flags).stdout
        for at, flags in enumerate([(), ("--no-check",)])
    )
    assert "Latency: " in checked and "Latency: " not in unchecked
    assert "XNNPACK partitions: 1 -> 3" in checked and "18,048 -> 18,048" in unchecked
    assert (tmp_path / "0.tflite").read_bytes() == (tmp_path / "1.tflite").read_bytes()


def test_python_has_what_the_command_prints(model):
    session = quantlens.Session(model)
    session.set(default_range=(-4, 4), target="tflm")
    found = json.loads(json.dumps(asdict(session.profile())))
    printed = json.loads(run("profile", model, *RANGED, "--set", "target=tflm", "--json").stdout)
    for side in "reference", "other":
        assert found[side].pop("latency_ms") > 0 and printed[side].pop("latency_ms") > 0
        assert found[side] == printed[side]
