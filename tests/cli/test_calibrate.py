"""`quantlens calibrate`, and `--stats`."""

import json
from pathlib import Path

import numpy as np
import pytest
from test_commands import as_json, run

from quantlens.calibrate.stats.file import read_calibrations
from quantlens.formats import read_model
from support.lstm import Cell, unroll
from support.models import Net, classifier


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """An unrolled LSTM, with statistics of all its samples and of their two parts."""
    folder, net = tmp_path_factory.mktemp("calibrate"), Net()
    hidden, _ = unroll(net, Cell(), net.split(net.input((1, 15), "x"), "a", "b", "c"))
    model = net.save(folder / "m.tflite", net.dense(hidden[-1], 3))
    samples = net.samples(12)["x"]
    for name, part in {"all": samples, "first": samples[:5], "second": samples[5:]}.items():
        np.save(folder / f"{name}.npy", part)
        run("calibrate", model, "--data", folder / f"{name}.npy", "-o", folder / f"{name}.stats")
    return folder


@pytest.fixture(autouse=True)
def in_folder(made, monkeypatch):
    monkeypatch.chdir(made)


def exported(*options):
    result = run("quantize", "m.tflite", "-o", "out.tflite", "--no-check", *options)
    assert not result.stderr
    return Path("out.tflite").read_bytes()


def calibration(*names):
    return read_calibrations(map(Path, names), read_model(Path("m.tflite")).source)


@pytest.mark.parametrize("setting", ["fuse_lstm=true", "per_channel=false", "range_method=mse"])
def test_statistics_give_the_bytes_that_the_data_gives(setting):
    from_data = exported("--data", "all.npy", "--set", setting)
    assert exported("--stats", "all.stats", "--set", setting) == from_data


def test_statistics_serve_a_pass_toggle():
    """Not to the last bit: a fused and an unfused model round their floats differently."""
    sources = ("--data", "all.npy"), ("--stats", "all.stats")
    scales = []
    for source in sources:
        exported(*source, "--set", "fuse_lstm=false")
        tensors = read_model(Path("out.tflite")).tensors.values()
        scales.append([each.params.largest_scale for each in tensors if each.params])
    np.testing.assert_allclose(*scales, rtol=1e-5)


def test_parts_merge_to_the_whole_in_either_order():
    told = as_json(
        "calibrate", "m.tflite", "--stats=second.stats", "--stats=first.stats", "-o", "m"
    )
    whole = calibration("all.stats")
    assert (told["samples"], told["tensors"]) == (12, len(whole.stats))
    assert calibration("first.stats").stats["0:0"].range != whole.stats["0:0"].range
    for merged in calibration("first.stats", "second.stats"), calibration("m"):
        for id, stats in whole.stats.items():
            assert merged.stats[id].range == stats.range
            np.testing.assert_array_equal(merged.stats[id].histogram.counts, stats.histogram.counts)


def test_new_data_adds_to_saved_statistics():
    run("calibrate", "m.tflite", "--stats", "first.stats", "--data", "second.npy", "-o", "more")
    assert exported("--stats", "more") == exported("--stats", "all.stats")


def test_statistics_win_over_the_data_beside_them():
    assert exported("--stats", "all.stats", "--data", "first.npy") == exported(
        "--stats", "all.stats"
    )


@pytest.mark.parametrize(
    ("setting", "told"),
    [("data.std=2", "default data settings"), ("refit_weights=true", "not enough for refit")],
)
def test_what_statistics_cannot_do_is_told(setting, told):
    options = "--stats", "all.stats", "--set", setting
    assert told in run("explain", "m.tflite", "x", *options).stderr


def test_statistics_of_another_model_are_refused():
    classifier(Path("other.tflite"))
    result = run("explain", "other.tflite", "0:0", "--stats", "all.stats", status=2)
    assert "all.stats was measured on another model, 'm.tflite'" in result.stderr


def test_a_later_format_is_refused():
    with Path("later").open("wb") as stream:
        np.savez(stream, header=np.bytes_(json.dumps({"format": 2})))
    assert "has format 2" in run("explain", "m.tflite", "x", "--stats", "later", status=2).stderr


@pytest.mark.parametrize("name", ["all.npy", "m.tflite", "cut", "absent"])
def test_other_files_are_refused_by_name(name):
    Path("cut").write_bytes(Path("all.stats").read_bytes()[:-40])
    assert name in run("explain", "m.tflite", "x", "--stats", name, status=2).stderr


def test_calibrating_needs_something_to_measure_and_spares_its_sources():
    assert "--data" in run("calibrate", "m.tflite", "-o", "none", status=2).stderr
    for command in "calibrate", "quantize":
        result = run(command, "m.tflite", "--stats", "all.stats", "-o", "all.stats", status=2)
        assert "a source of this job" in result.stderr


def test_a_report_spares_statistics_too():
    saved = Path("all.stats").read_bytes()
    Path("stats.json").write_bytes(saved)
    options = "--stats", "stats.json", "--report", "stats.json", "-o", "out.tflite"
    assert "a source of this job" in run("quantize", "m.tflite", *options, status=2).stderr
    assert Path("stats.json").read_bytes() == saved
