"""SmoothQuant, AWQ, QuaRot, and fitting 4-bit blocks."""

import numpy as np
import pytest

from quantlens._util.progress import Progress
from quantlens.formats import write_model
from quantlens.graph import Encoding, Table
from quantlens.graph.weights import blockwise_params
from quantlens.methods import METHODS
from quantlens.methods.layerwise.activations import Activations
from quantlens.methods.weights import solve
from quantlens.ops.linear import Linear
from quantlens.workspace import Workspace
from support import litert
from support.decoders import save_decoder
from support.quantizing import quantize, recipe_of
from support.transformers import WIDTH, TransformerNet, encoder

BLOCKS = {"mode": "dynamic", "weight_bits": 4, "block_size": 32}
FITTING = dict.fromkeys(
    ("refit_weights", "search_clipping", "compensate_rounding", "search_table_scales"), True
)
FOLDINGS = {
    "rotate_residual": (BLOCKS, "residual_rotated"),
    "scale_weights": (BLOCKS, "weights_scaled"),
    "smooth_activations": ({"mode": "dynamic"}, "activations_smoothed"),
}


def uneven(net):
    """A gain with a few channels far above the rest."""
    net.gain = lambda size: net.constant(np.where(np.arange(size) % 16 == 3, 30.0, 1.0))
    return net


def vision(form):
    """Patches, a class token, layer norms, and a scale for each channel of a layer's result."""
    net = uneven(TransformerNet())
    x = net.reshape(net.conv(net.input((1, 2, 2, 16), "x"), WIDTH), (1, 4, WIDTH))
    token, options = net.weights((1, 1, WIDTH), scale=1), Table("ConcatenationOptions", {"axis": 1})
    x = net.add("CONCATENATION", [token, x], (1, 5, WIDTH), options)
    for _ in range(2):
        hidden = net.add("GELU", [net.dense(net.layer_norm(x, form), 2 * WIDTH)])
        scaled = net.binary("MUL", net.dense(hidden, WIDTH), net.weights((WIDTH,), scale=0.3))
        x = net.binary("ADD", x, scaled)
    return net.graph(net.layer_norm(x, form)), net.samples(8)


def gated(composites):
    net = uneven(TransformerNet(decompositions=[] if composites else None))
    x = net.input((1, 4, WIDTH), "x")
    x = net.binary("ADD", x, net.gated_mlp(net.rms_norm(x), "first"))
    x = net.binary("ADD", x, net.gated_mlp(net.rms_norm(x), "second"))
    return net.graph(x, others=net.decompositions or ()), net.samples(8)


def saved(folder, graph, data):
    write_model(graph, folder / "model.tflite")
    return Workspace(folder / "model.tflite", data), data


@pytest.mark.parametrize(
    "build",
    [
        lambda: vision("keras"),
        lambda: vision("centered"),
        lambda: gated(False),
        lambda: gated(True),
    ],
)
def test_each_folding_is_exact_in_float(build, tmp_path):
    workspace, data = saved(tmp_path, *build())
    for setting, (types, code) in FOLDINGS.items():
        snapshot = workspace.snapshot(recipe_of(**types, **{setting: True}))
        assert code in {each.cause.code for each in snapshot.prepared.changed.values()}
        write_model(snapshot.graph, tmp_path / "float.tflite")
        assert litert.worst_sqnr(workspace.path, tmp_path / "float.tflite", data) > 80, setting


@pytest.mark.parametrize("mode", ["dynamic", "int8"])
def test_smoothing_saves_the_small_channels_and_adds_no_operator(mode, tmp_path):
    net = uneven(TransformerNet())
    weights = net.random.normal(size=(WIDTH, WIDTH)) / np.where(np.arange(WIDTH) % 16 == 3, 30, 1)
    x = net.dense_with(net.rms_norm(net.input((1, 4, WIDTH), "x")), net.constant(weights))
    workspace, _ = saved(tmp_path, net.graph(x), net.samples(32))
    rules = [{"op": "FULLY_CONNECTED", "mode": mode}]
    settings = {"rules": rules, "mode": "dynamic", "fold_arithmetic": False}
    plain = quantize(workspace, to=tmp_path / "plain.tflite", **settings)
    smoothed = quantize(workspace, smooth_activations=True, **settings)
    assert smoothed.sqnr() > plain.sqnr() + 6
    assert smoothed.kinds == plain.kinds


def test_scaling_gives_small_columns_with_large_inputs_their_levels(tmp_path):
    net, sizes = TransformerNet(), np.where(np.arange(WIDTH) % 4, 1, 12)
    weights = net.constant(net.random.normal(size=(WIDTH, WIDTH)) / sizes)
    x = net.dense_with(net.input((4, WIDTH), "x"), weights)
    workspace, _ = saved(tmp_path, net.graph(x), {"x": np.float32(net.samples(8)["x"] * sizes)})
    plain = quantize(workspace, to=tmp_path / "plain.tflite", **BLOCKS)
    assert quantize(workspace, scale_weights=True, **BLOCKS).sqnr() > plain.sqnr() + 6


def test_rotating_needs_no_data_and_yields_to_a_hand_range(tmp_path):
    graph, _ = encoder()
    workspace, _ = saved(tmp_path, graph, None)
    rotated = workspace.snapshot(recipe_of(rotate_residual=True, **BLOCKS))
    assert "residual_rotated" in {each.cause.code for each in rotated.prepared.changed.values()}
    assert not rotated.data_warnings
    rules = [{"tensor": "layer1/mlp/up/w", "range": (-0.1, 0.1)}]
    kept = workspace.snapshot(recipe_of(rules, rotate_residual=True, **BLOCKS))
    assert [each.cause.code for each in kept.left_alone] == ["residual_not_rotated"]


@pytest.mark.parametrize("layout", [{}, {"prefill_logits": True, "prefills": (4, 20)}])
def test_a_decoder_is_fitted_once_for_all_of_its_signatures(layout, tmp_path):
    ids = np.random.default_rng(0).integers(40, size=600)
    workspace = Workspace(save_decoder(tmp_path / "model.tflite", **layout), ids)
    types = BLOCKS | {"min_elements": 1}
    plain = workspace.snapshot(recipe_of(**types))
    recipe = recipe_of(**types, **FITTING, rotate_residual=True, scale_weights=True)
    fitted = workspace.snapshot(recipe)

    def weights(snapshot):
        return {each.data for each in snapshot.result.tensors.values() if each.dtype == "int4"}

    def divergence(snapshot):
        return workspace.evaluate(snapshot, recipe.settings, Progress()).verdict.kl_divergence

    layers = [each for each in fitted.graph.operators.values() if each.kind == "FULLY_CONNECTED"]
    assert all(fitted.plan.reads[each.use(1)].fitted for each in layers)
    assert len(weights(fitted)) == len(weights(plain)) > 0
    assert divergence(fitted) < 0.6 * divergence(plain)


def test_a_tables_blocks_use_all_sixteen_levels_and_lose_less(tmp_path):
    net = TransformerNet()
    ids, table = net.input((32,), "ids", "int32"), net.weights((32, WIDTH), "table", scale=1)
    rows = net.add("EMBEDDING_LOOKUP", [ids, table], (32, WIDTH))
    workspace, _ = saved(tmp_path, net.graph(rows), {"ids": np.arange(32, dtype=np.int32)[None]})
    plain = quantize(workspace, to=tmp_path / "plain.tflite", **BLOCKS)
    searched = quantize(workspace, search_table_scales=True, **BLOCKS)
    assert searched.sqnr() > plain.sqnr() + 0.7
    assert searched.operand("EMBEDDING_LOOKUP", 1).values().min() == -8


def test_a_large_layer_is_solved_in_parts_with_the_same_result(monkeypatch):

    net, held = TransformerNet(), Activations("XNNPACK", 0)
    weights = net.tensors[net.weights((96, WIDTH))]
    held.add_sample({"x": np.float32(net.random.normal(1, size=(256, WIDTH)))})
    planned = Encoding("int4", blockwise_params(weights, 32))
    layer = solve.Layer(
        Linear((96, WIDTH), 0),
        weights.values(),
        planned,
        True,
        ("x", Encoding("float32")),
        "y",
        None,
    )
    methods = [
        each for each in METHODS if each.setting in ("search_clipping", "compensate_rounding")
    ]
    whole = solve.fit_layer(held, methods, layer)
    monkeypatch.setattr(solve, "_WEIGHTS_AT_ONCE", 2048)
    parts = solve.fit_layer(held, methods, layer)
    assert (parts.stored == whole.stored).mean() > 0.99
    np.testing.assert_allclose(parts.encoding.params.scale, whole.encoding.params.scale, rtol=0.05)
    assert parts.bias_shift.shape == (96,)
