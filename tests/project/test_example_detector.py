"""The shipped detector finds its parts, fails in plain int8, and is repaired by default."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from example_maker.detector.graph import build_graph
from example_maker.detector.network import Run, initial_weights, with_uneven_channels
from example_maker.detector.scenes import CLASSES, photograph
from example_maker.detector.training import train
from quantlens.cli import commands
from quantlens.formats import read_model, write_model
from quantlens.formats.metadata import class_names
from support.litert import run, sqnr


def check_of(path, *options):
    words = ["quantize", "--example-detector", "-o", str(path), "--json", *options]
    return json.loads(CliRunner().invoke(commands, words, catch_exceptions=False).stdout)["check"]


def test_plain_int8_loses_its_boxes_and_the_default_brings_them_back(tmp_path):
    plain = check_of(tmp_path / "plain.tflite", "--set", "effort=fast")
    assert plain["task"] == "detection" and plain["agreement"] < 60
    assert plain["score"]["reference"] > 80 and plain["score"]["other"] < 50

    repaired = check_of(tmp_path / "repaired.tflite")
    assert repaired["agreement"] > 95 and repaired["held_out"] == 16
    assert repaired["score"]["other"] > repaired["score"]["reference"] - 3


def test_litert_computes_what_was_trained_whatever_the_channels_scales(tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "model.tflite"
    weights, pixels = train(random, pictures=4, steps=2), photograph(random).pixels[None]
    write_model(build_graph(with_uneven_channels(weights, random)), path)
    (found,) = run(path, {"image": pixels.astype(np.float32)})
    assert sqnr(Run(weights, pixels).cells.ravel(), found.ravel()) > 90
    graph = read_model(path)
    assert class_names(graph, graph.subgraphs[0].outputs[0]) == list(CLASSES)


def test_gradients_match_the_slope():
    random = np.random.default_rng(0)
    weights = {name: each.astype(float) for name, each in initial_weights(random).items()}
    pixels = photograph(random).pixels[None]
    start = Run(weights, pixels)
    direction = random.normal(size=start.cells.shape)
    for name, gradient in start.gradients(direction).items():
        nudge = random.normal(0, 1e-9, gradient.shape)
        moved = Run({**weights, name: weights[name] + nudge}, pixels)
        rise = np.sum((moved.cells - start.cells) * direction)
        assert np.sum(gradient * nudge) == pytest.approx(rise, rel=1e-3, abs=0), name
