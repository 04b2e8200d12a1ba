"""Each method gains where it should, on samples that it has not seen, and says what it changed."""

import numpy as np
import pytest

from quantlens.calibrate import TensorStats
from quantlens.calibrate.range_methods import choose_range
from quantlens.explain import Row, diff_plans
from quantlens.formats import write_model
from quantlens.graph import Graph, Table
from quantlens.graph.ranges import Range
from quantlens.methods.softmax_ranges import logit_range
from quantlens.workspace import Workspace
from support import litert
from support.mobile_net import save_mobile_net, smooth_images
from support.models import Net
from support.quantizing import quantize, recipe_of

FITTED = {"refit_weights": True, "search_clipping": True, "compensate_rounding": True}
FINE_ACTIVATIONS = {"equalize_channels": True, "global_pool_to_mean": True}


def form(graph, operator):
    """The types of an operator's first two inputs, and how many scales each has."""
    tensors = (graph.tensors[id] for id in operator.inputs[:2])
    return [
        (each.dtype, bool(each.details), each.params and each.params.scale.size) for each in tensors
    ]


@pytest.mark.parametrize(
    ("base", "method", "least_gain", "tensor", "code"),
    [
        (
            {"weight_bits": 4, "correct_bias": False},
            {"correct_bias": True},
            3,
            "mix/b",
            "bias_corrected",
        ),
        (
            {"weight_bits": 4, **FINE_ACTIVATIONS},
            {"compensate_rounding": True},
            3,
            "mix/w",
            "rounding_compensated",
        ),
        (
            {"weight_bits": 4, **FINE_ACTIVATIONS},
            {"refit_weights": True},
            0,
            "mix/w",
            "weights_refitted",
        ),
        (
            {"weight_bits": 4, **FINE_ACTIVATIONS},
            {"search_clipping": True},
            1,
            "mix/w",
            "clipping_searched",
        ),
    ],
)
def test_method(base, method, least_gain, tensor, code, mobile_net, tmp_path):
    workspace, unseen = mobile_net
    without = quantize(workspace, unseen, to=tmp_path / "without.tflite", **base)
    within = quantize(workspace, unseen, to=tmp_path / "with.tflite", **base | method)

    assert within.sqnr() >= without.sqnr() + least_gain
    assert within.all_layers_integer
    assert code in within.codes(tensor)
    assert code not in without.codes(tensor)
    assert tensor in [change.name for change in diff_plans(without.snapshot, within.snapshot)]


def test_equalizing_gives_a_small_channel_its_levels(mobile_net, tmp_path):
    workspace, unseen = mobile_net
    main = workspace.source.subgraphs[0]
    block = main.rewritten(main.operators[:2], outputs=main.operators[1].outputs)
    write_model(Graph((block,)), tmp_path / "block.tflite")
    workspace = Workspace(tmp_path / "block.tflite", workspace.data.columns)

    plain = quantize(workspace, unseen).sqnr()
    equalized = quantize(workspace, unseen, equalize_channels=True)
    assert equalized.sqnr() > plain + 10
    assert "channels_equalized" in equalized.codes("depth/w")
    assert equalized.row("expand").became == ["expand/equalized"]

    by_hand = quantize(
        workspace, unseen, [{"tensor": "expand", "range": (0, 4)}], equalize_channels=True
    )
    assert by_hand.codes("expand")[0] == "range_by_hand"
    assert "channels_not_equalized" in by_hand.codes("expand")


def test_a_global_pool_gets_its_own_scale_as_a_mean(tmp_path):
    net = Net()
    window = {"padding": 1, "strideW": 1, "strideH": 1, "filterWidth": 16, "filterHeight": 16}
    x = net.input((1, 16, 16, 8), "x")
    whole = net.add("AVERAGE_POOL_2D", [x], (1, 1, 1, 8), Table("Pool2DOptions", window), "whole")
    workspace = Workspace(net.save(tmp_path / "model.tflite", whole, net.pool(x)), net.samples())
    unseen = net.samples()

    plain = quantize(workspace, unseen).sqnr()
    freed = quantize(workspace, unseen, global_pool_to_mean=True)
    assert freed.sqnr() > plain + 10
    assert [len(freed.operators(kind)) for kind in ("MEAN", "AVERAGE_POOL_2D")] == [1, 1]
    assert "pool_as_mean" in freed.codes("whole")


@pytest.mark.parametrize("rewrite", FINE_ACTIVATIONS)
def test_a_rewrite_keeps_the_float_results(rewrite, mobile_net, tmp_path):
    workspace, unseen = mobile_net
    graph = workspace.snapshot(recipe_of(**{rewrite: True})).graph
    write_model(graph, tmp_path / "rewritten.tflite")
    assert graph.tensors.keys() != workspace.source.tensors.keys()
    assert litert.worst_sqnr(workspace.path, tmp_path / "rewritten.tflite", unseen) > 50


@pytest.mark.parametrize(
    "scheme",
    [
        {"mode": "uint8"},
        {"mode": "int16x8", "weight_bits": 4},
        {"mode": "int8", "per_channel": False},
        {"mode": "weight_only", "weight_bits": 4},
        {"mode": "dynamic", "weight_bits": 4, "block_size": 32},
    ],
    ids=str,
)
def test_fitting_keeps_each_scheme_and_gains(scheme, mobile_net, tmp_path):
    workspace, unseen = mobile_net
    scheme = scheme | FINE_ACTIVATIONS | {"min_elements": 0}
    plain = quantize(workspace, unseen, to=tmp_path / "plain.tflite", **scheme)
    fitted = quantize(workspace, unseen, to=tmp_path / "fitted.tflite", **scheme | FITTED)

    if scheme["mode"] != "uint8":  # Its gain is small, and shows only in the mean below.
        assert fitted.sqnr() > plain.sqnr()
    for layer, fitted_layer in zip(
        plain.graph.operators.values(), fitted.graph.operators.values(), strict=True
    ):
        assert form(plain.graph, layer) == form(fitted.graph, fitted_layer)


def test_bias_correction_is_the_rounding_error_times_the_mean_input(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 64), "x"), 32, "out"))
    x = net.samples()["x"] + 3
    result = quantize(path, {"x": x}, mode="dynamic")

    weights, bias = (tensor.values() for tensor in net.tensors.values() if tensor.data)
    stored = result.operand("FULLY_CONNECTED", 1)
    lost = (weights - stored.values() * stored.params.scale[:, None]) @ x.mean((0, 1))
    assert np.abs(lost).max() > 0.01
    np.testing.assert_allclose(
        result.operand("FULLY_CONNECTED", 2).values(), bias + lost, atol=1e-5
    )


def test_range_methods_on_heavy_tails():
    values = np.random.default_rng(0).standard_t(3, 200_000).astype(np.float32)
    stats = TensorStats.of(values)

    def error(range):
        step = range.span / 255
        return np.square(np.round(np.clip(values, *range) / step) * step - values).mean()

    assert choose_range(stats, "minmax", "int8", 99) == (values.min(), values.max())
    np.testing.assert_allclose(
        choose_range(stats, "percentile", "int8", 99), np.percentile(values, [1, 99]), rtol=0.01
    )
    bounds = np.geomspace(5, 200, 24)
    least = min(
        error(Range(max(-low, values.min()), min(high, values.max())))
        for low in bounds
        for high in bounds
    )
    assert least < 0.9 * error(stats.range)
    assert error(choose_range(stats, "mse", "int8", 99)) < 1.03 * least


def test_a_rule_sets_the_range_method_of_one_tensor(mobile_net):
    rule = {"tensor": "mix", "range_method": "percentile", "percentile": 99}
    snapshot = mobile_net[0].snapshot(recipe_of([rule]))
    narrowed, other = (Row(snapshot, snapshot.find(name)) for name in ("mix", "branch"))
    assert (narrowed.reason.code, other.reason.code) == ("percentile_range", "measured_range")
    assert narrowed.range[1] == pytest.approx(snapshot.stats[narrowed.id].quantile(0.99))


def test_logits_far_below_the_best_are_clipped(tmp_path):
    net = Net()
    weights = net.random.normal(0, 0.5, (12, 16))
    bias = net.constant([5] * 6 + [-200] * 6)
    logits = net.dense_with(net.input((1, 16), "x"), net.constant(weights), bias, "logits")
    workspace = Workspace(net.save(tmp_path / "model.tflite", net.softmax(logits)), net.samples(64))
    unseen = net.samples(128)

    plain = quantize(workspace, unseen).sqnr()
    chosen = quantize(workspace, unseen, softmax_ranges=True)
    assert chosen.row("logits").reason.code == "softmax_range"
    assert chosen.row("logits").range[0] > -20
    assert chosen.sqnr() > plain + 10


def test_logits_that_all_matter_keep_their_range():
    samples = list(np.random.default_rng(0).choice([-1.0, 1.0], (64, 1, 8)))
    assert logit_range(samples, 1.0, 255) is None


def test_logits_that_are_also_an_output_keep_their_range(tmp_path):
    net = Net()
    bias = net.constant([5] * 6 + [-200] * 6)
    logits = net.dense_with(net.input((1, 16), "x"), net.weights((12, 16)), bias, "logits")
    path = net.save(tmp_path / "model.tflite", net.softmax(logits), logits)
    assert quantize(path, net.samples(), softmax_ranges=True).row("logits").range[0] < -200


@pytest.mark.parametrize(
    ("base", "method", "least_gain"),
    [
        ({"weight_bits": 4}, {"refit_weights": True}, 1),
        ({"mode": "uint8", "min_elements": 0}, FITTED, 0.2),
    ],
)
def test_a_gain_that_varies_with_the_samples_shows_in_the_mean(base, method, least_gain, tmp_path):
    model, base, gains = save_mobile_net(tmp_path / "model.tflite"), base | FINE_ACTIVATIONS, []
    for random in map(np.random.default_rng, range(1, 4)):
        workspace = Workspace(model, {"x": smooth_images(random, 48)})
        unseen = {"x": smooth_images(random, 400)}
        without = quantize(workspace, unseen, to=tmp_path / "without.tflite", **base)
        within = quantize(workspace, unseen, to=tmp_path / "with.tflite", **base | method)
        gains.append(within.sqnr() - without.sqnr())
    assert np.mean(gains) > least_gain
