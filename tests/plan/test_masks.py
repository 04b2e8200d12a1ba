"""Huge values that only have to lose: masks before a softmax, and padding before a max pool."""

import numpy as np
import pytest

from quantlens.graph import Table
from support import litert
from support.models import Net
from support.quantizing import measured, quantize

LOWEST = float(np.finfo(np.float32).min)
SCORES = (1, 6, 6)
CAUSAL = np.tril(np.ones(SCORES, bool))


def keeps(net):
    keep = net.random.random((32, 1, 1, 6)) < 0.6
    keep[..., 0] = True
    return keep


def constant(net, filler):
    mask = net.constant(np.where(CAUSAL, 0, filler))
    return lambda scores: net.add("ADD", [scores, mask]), {}


def given(net, filler):
    mask, values = net.input((1, 1, 6), "mask"), np.where(keeps(net), 0, filler)
    return lambda scores: net.add("ADD", [mask, scores], SCORES), {"mask": values}


def dropped(net):
    return net.add("SUB", [net.constant(1.0), net.input((1, 6), "keep")], (1, 6))


def computed(net, filler):
    mask = net.reshape(net.times(dropped(net), filler), (1, 1, 6))
    return lambda scores: net.add("ADD", [scores, mask]), {"keep": keeps(net)}


def subtracted(net, filler):
    mask = net.times(dropped(net), -filler)
    return lambda scores: net.add("SUB", [scores, mask]), {"keep": keeps(net)}


def selected(net, filler):
    keep, fill = net.constant(CAUSAL, dtype="bool"), net.constant(filler)
    return lambda scores: net.add("SELECT_V2", [keep, scores, fill], SCORES), {}


def selected_then_added(net, filler):
    keep = net.input((1, 1, 6), "keep", "bool")
    mask = net.add("SELECT_V2", [keep, net.constant(0.0), net.constant(filler)], (1, 1, 6))
    return lambda scores: net.add("ADD", [scores, mask]), {"keep": keeps(net)}


def scaled_afterwards(net, filler):
    add, columns = constant(net, filler)
    return lambda scores: net.times(add(scores), 0.5), columns


def added_twice(net, filler):
    (causal, _), (padding, columns) = constant(net, filler), given(net, filler)
    return lambda scores: padding(causal(scores)), columns


def attention(net, x, masked):
    query, key, value = (net.dense(x, 16) for _ in range(3))
    scores = net.add(
        "BATCH_MATMUL", [query, key], SCORES, Table("BatchMatMulOptions", {"adjY": True})
    )
    weights = net.softmax(masked(net.times(scores, 0.25)))
    return net.add("BATCH_MATMUL", [weights, value], net.shape(x), Table("BatchMatMulOptions", {}))


@pytest.mark.parametrize(
    ("make", "filler"),
    [
        *((make, filler) for make in (constant, given, selected) for filler in (-1e4, -np.inf)),
        *((computed, filler) for filler in (-1e4, -1e9, LOWEST)),
        *((make, -1e9) for make in (subtracted, scaled_afterwards, added_twice)),
        (selected_then_added, LOWEST),
    ],
)
def test_a_mask_shared_by_two_layers_saturates(make, filler, tmp_path):
    net = Net()
    x = net.input((1, 6, 16), "x")
    masked, columns = make(net, filler)
    output = attention(net, attention(net, x, masked), masked)
    workspace = measured(tmp_path, net, output, **columns)
    for mode in "int8", "uint8", "int16x8":
        # In uint8 the products are float, and what lies between them is a small island.
        result = quantize(workspace, rules=[{"op": "SOFTMAX", "mode": mode}], mode=mode)
        assert set(result.float_kinds) <= ({"BATCH_MATMUL"} if mode == "uint8" else set())
        assert result.sqnr() >= 25, mode
        assert "filler_saturates" in result.codes(net.operators[-2].inputs[0])


@pytest.mark.parametrize("make", [computed, selected_then_added])
def test_a_mask_that_no_sample_used_still_works(make, tmp_path):
    net = Net()
    x = net.input((1, 6, 16), "x")
    masked, columns = make(net, -1e9)
    all_kept = np.ones_like(columns["keep"])
    result = quantize(measured(tmp_path, net, attention(net, x, masked), keep=all_kept))
    assert result.all_layers_integer
    assert result.sqnr() >= 25
    assert result.sqnr({**result.data, **columns}) >= 15  # Some results pass their measured range.


def test_a_mask_that_the_converter_folded_into_a_bias(tmp_path):
    net = Net()
    bias = net.constant([0, 0, -1e9, 0, 0.3, -1e9])
    logits = net.dense_with(net.input((1, 16), "x"), net.weights((6, 16)), bias)
    assert quantize(measured(tmp_path, net, net.softmax(logits))).sqnr() >= 30


def test_bounds_that_no_value_reaches_take_no_part_in_the_range(tmp_path):
    net = Net()
    low = net.add("MAXIMUM", [net.dense(net.input((1, 16), "x"), 16), net.constant(-200.0)])
    result = quantize(measured(tmp_path, net, net.add("MINIMUM", [low, net.constant(500.0)])))
    assert not result.float_kinds and result.sqnr() >= 33


def test_masked_entries_get_no_weight(tmp_path):
    net = Net()
    masked, _ = constant(net, -1e9)
    result = quantize(measured(tmp_path, net, net.softmax(masked(net.input(SCORES, "x")))))
    for kernels in litert.KERNELS:
        assert not litert.run(result.path, result.data, kernels)[0][:, ~CAUSAL].any()


def test_a_softmax_with_a_small_beta_gets_a_deeper_mask(tmp_path):
    net = Net()
    masked, _ = constant(net, -1e9)
    scores = masked(net.times(net.input(SCORES, "x"), 4.0))
    output = net.add("SOFTMAX", [scores], options=Table("SoftmaxOptions", {"beta": 0.1}))
    assert quantize(measured(tmp_path, net, output)).sqnr() >= 30


def test_a_softmax_written_out_ignores_the_mask_too(tmp_path):
    net = Net()
    masked, _ = constant(net, -1e9)
    scores, last = masked(net.dense(net.input(SCORES, "x"), 6)), net.indices([2])
    keep = Table("ReducerOptions", {"keepDims": True})
    top = net.add("REDUCE_MAX", [scores, last], (1, 6, 1), keep)
    powers = net.add("EXP", [net.add("SUB", [scores, top])])
    output = net.add("DIV", [powers, net.add("SUM", [powers, last], (1, 6, 1), keep)])
    assert quantize(measured(tmp_path, net, output)).sqnr() >= 25


@pytest.mark.parametrize("reader", [None, "LOG_SOFTMAX", "LOGISTIC", "TANH"])
def test_masked_scores_that_are_needed_elsewhere_keep_their_small_values(reader, tmp_path):
    net = Net()
    masked, _ = constant(net, -1e9)
    scores = masked(net.dense(net.input(SCORES, "x"), 6))
    result = quantize(measured(tmp_path, net, net.add(reader, [scores]) if reader else scores))
    expected, actual = (litert.run(path, result.data)[0] for path in (result.source, result.path))
    assert result.all_layers_integer
    assert litert.sqnr(expected[:, CAUSAL], actual[:, CAUSAL]) >= 25
    np.testing.assert_allclose(actual[:, ~CAUSAL], expected[:, ~CAUSAL], rtol=0.01, atol=0.01)
    assert bool(result.float_kinds) == (reader in (None, "LOG_SOFTMAX"))


def test_a_mask_that_is_also_an_output_stays_exact(tmp_path):
    net = Net()
    masked, _ = constant(net, -1e9)
    scores = masked(net.input(SCORES, "x"))
    result = quantize(measured(tmp_path, net, net.softmax(scores), scores))
    assert result.row(scores).reason.code == "mask_read_exactly"
    assert result.sqnr() >= 30


@pytest.mark.parametrize(
    ("filler", "sink"),
    [(LOWEST, "MAX_POOL_2D"), (-np.inf, "MAX_POOL_2D"), (-LOWEST, "REDUCE_MIN")],
)
def test_padding_takes_no_part_in_the_range(filler, sink, tmp_path):
    net = Net()
    padding = net.indices([[0, 0], [1, 1], [1, 1], [0, 0]])
    features = net.conv(net.input((1, 4, 4, 3), "x"), 4, "features")
    padded = net.add("PADV2", [features, padding, net.constant(filler)], (1, 6, 6, 4))
    if sink == "REDUCE_MIN":
        output = net.add(sink, [padded, net.indices([1, 2])], (1, 4), Table("ReducerOptions", {}))
    else:
        output = net.pool(padded, sink)
    result = quantize(measured(tmp_path, net, output))
    assert not result.float_kinds
    assert result.operand("PADV2", 2).params == result.result("PADV2").params
    assert result.row("features").scale[0] < 0.05
    assert result.sqnr() >= 33


def test_large_real_values_are_no_filler(tmp_path):
    net = Net()
    output = net.pool(net.times(net.input((1, 4, 4, 3), "x"), 1e5, "large"), "MAX_POOL_2D")
    result = quantize(measured(tmp_path, net, output))
    assert result.codes("large") == ["measured_range"]
    assert result.sqnr() >= 35
