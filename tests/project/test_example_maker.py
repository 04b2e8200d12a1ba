"""The script behind the example trains the network that it writes."""

import numpy as np
import pytest

from example_maker.graph import build_graph
from example_maker.network import Run
from example_maker.signals import CLASSES, record
from example_maker.training import train
from quantlens.formats import write_model
from support.litert import run, sqnr


@pytest.fixture(scope="module")
def weights():
    return train(np.random.default_rng(0), steps=20)


@pytest.fixture(scope="module")
def batch():
    return record(np.random.default_rng(1), 12, clicks=[30])


def test_litert_computes_what_was_trained(weights, batch, tmp_path):
    signals, _ = batch
    write_model(build_graph(weights), tmp_path / "model.tflite")
    (scores,) = run(tmp_path / "model.tflite", {"x": signals})
    assert sqnr(Run(weights, signals).scores, scores[:, 0]) > 90


def test_gradients_match_the_slope_of_the_loss(weights, batch):
    signals, labels = batch
    targets = np.eye(len(CLASSES))[labels]
    gradients = Run(weights, signals).gradients(targets)

    def loss(name, change):
        scores = Run({**weights, name: weights[name] + change}, signals).scores
        return -np.sum(targets * np.log(scores)) / len(signals)

    for name, values in weights.items():
        nudge = np.random.default_rng(2).normal(0, 1e-8, values.shape)
        rise = (loss(name, nudge) - loss(name, -nudge)) / 2
        assert np.sum(gradients[name] * nudge) == pytest.approx(rise, rel=1e-3, abs=0), name
