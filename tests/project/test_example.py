"""The shipped example classifies, and has the lessons that it is there to teach."""

import numpy as np
import pytest

import quantlens
from example_maker.signals import record
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL
from support.litert import KERNELS, operator_kinds, run, unpack, worst_sqnr


@pytest.fixture
def session():
    return quantlens.Session(EXAMPLE_MODEL, EXAMPLE_DATA)


@pytest.fixture(scope="module")
def samples():
    return dict(np.load(EXAMPLE_DATA))


def top_1(path, samples, kernels="xnnpack"):
    (scores,) = run(path, samples, kernels)
    return np.mean(scores[:, 0].argmax(axis=1) == samples["y"])


def skipped(session):
    rows = session.report()["tensors"]
    return {row["name"]: row["reason"]["code"] for row in rows if row["status"] == "skipped"}


def test_it_classifies_its_samples_and_new_ones(samples):
    signals, labels = record(np.random.default_rng(99), 600, clicks=[30] * 6)
    assert top_1(EXAMPLE_MODEL, samples) >= 0.98
    assert top_1(EXAMPLE_MODEL, {"x": signals, "y": labels}) >= 0.98


def test_it_has_a_convolution_over_one_channel_and_an_unrolled_lstm():
    kinds = operator_kinds(EXAMPLE_MODEL)
    main = unpack(EXAMPLE_MODEL).subgraphs[0]

    def weight_shapes(kind):
        operators = [op for op, each in zip(main.operators, kinds, strict=True) if each == kind]
        return sorted(tuple(main.tensors[i].shape) for i in {op.inputs[1] for op in operators})

    assert weight_shapes("CONV_2D") == [(32, 1, 16, 1)]
    # Eight steps share two matrices, whose four gates each reach the default min_elements.
    assert kinds.count("SPLIT") == 8
    assert weight_shapes("FULLY_CONNECTED") == [(6, 40), (4 * 32, 32), (4 * 32, 32)]
    assert not any("LSTM" in kind for kind in kinds)


def test_the_passes_find_them(session, samples, tmp_path):
    path = tmp_path / "rewritten.tflite"
    session.set(mode="float", conv_to_depthwise=True)
    session.export(path)
    kinds = set(operator_kinds(path))
    assert {"DEPTHWISE_CONV_2D", "UNIDIRECTIONAL_SEQUENCE_LSTM"} <= kinds
    assert not {"CONV_2D", "SPLIT"} & kinds
    assert worst_sqnr(EXAMPLE_MODEL, path, samples) > 80


def test_tensors_are_skipped_for_different_reasons(session):
    assert skipped(session) == {
        "energy/power": "no_integer_kernel",
        "energy/log": "steep_near_zero",
    }
    session.set(mode="dynamic")
    assert skipped(session) == dict.fromkeys(["conv/kernel", "dense/kernel"], "too_few_elements")


@pytest.mark.parametrize("fuse_lstm", [True, False])
def test_the_outlier_is_worth_clipping(session, samples, tmp_path, fuse_lstm):
    whole, clipped = tmp_path / "whole.tflite", tmp_path / "clipped.tflite"
    session.set(fuse_lstm=fuse_lstm)
    session.export(whole)
    session.add_rule(tensor="signal", range=(-1.5, 1.5))
    session.export(clipped)

    assert np.mean(np.abs(samples["x"]) > 1.5) < 0.001
    before, after = (worst_sqnr(EXAMPLE_MODEL, path, samples) for path in (whole, clipped))
    assert after > before + 6
    for kernels in KERNELS:
        assert top_1(clipped, samples, kernels) >= top_1(whole, samples, kernels) >= 0.95
