"""The search's mix of integer, hybrid and float layers."""

import pytest

from quantlens._util.progress import Progress
from quantlens.search.task.hybrid import suits_hybrid
from quantlens.workspace import Workspace
from support.quantizing import quantize, recipe_of
from support.transformers import TransformerNet

WIDTH = 256


def loud_token_model(folder, tokens, samples=8):
    """One token is far louder than the rest, so no fixed scale holds the input of the layers."""
    net = TransformerNet()
    x = net.input((1, tokens, WIDTH), "x")
    x = net.binary("ADD", x, net.weights((1, tokens, WIDTH), "positions", scale=0.5))
    x = net.dense(net.add("GELU", [net.dense(x, 4 * WIDTH, "up")]), WIDTH, "down")
    path = net.save(folder / "model.tflite", net.layer_norm(x, "centered"))
    data = net.samples(samples)
    data["x"][..., 0, :] *= 300
    return Workspace(path, data), data


def test_a_large_transformer_that_int8_ruins_goes_straight_to_hybrid(tmp_path):
    workspace, data = loud_token_model(tmp_path, tokens=200)
    made = quantize(workspace, data, to=tmp_path / "q.tflite", effort="auto", check=True)

    steps = made.snapshot.choice.steps
    assert [step.name for step in steps] == ["the plain plan", "hybrid layers"]
    assert steps[0].agreement < 85 < 96 < steps[1].agreement
    measurements = workspace.bound(made.snapshot.recipe.settings).measurements
    assert not measurements.knows_sensitivities(made.snapshot.graph)
    assert made.operand("FULLY_CONNECTED", 0).is_float
    assert made.operand("FULLY_CONNECTED", 1).dtype == "int8"
    assert made.row("positions").type == "float16"
    assert made.path.stat().st_size < 0.3 * workspace.path.stat().st_size
    assert made.sqnr() > 30


def test_a_small_one_is_widened_to_hybrid_layers_rather_than_float_ones(tmp_path):
    workspace, data = loud_token_model(tmp_path, tokens=8)
    made = quantize(workspace, data, to=tmp_path / "q.tflite", effort="auto")

    assert made.snapshot.choice.steps[-1].agreement > 97
    assert made.operand("FULLY_CONNECTED", 0).is_float
    assert made.operand("FULLY_CONNECTED", 1).dtype == "int8"


@pytest.mark.parametrize("settings", [{"strict": True}, {"target": "tflm"}])
def test_hybrid_layers_are_not_tried_where_integers_are_needed(tmp_path, settings):
    workspace, _ = loud_token_model(tmp_path, tokens=8)
    usual, integer = (
        workspace.snapshot(recipe_of(**each), measure="never") for each in ({}, settings)
    )
    assert suits_hybrid(usual) and not suits_hybrid(integer)


def test_the_features_of_a_last_norm_are_an_embedding(tmp_path):
    workspace, _ = loud_token_model(tmp_path, tokens=8)
    snapshot = workspace.snapshot(recipe_of(mode="dynamic"))
    verdict = workspace.evaluate(snapshot, snapshot.recipe.settings, Progress()).verdict
    assert verdict.task.name == "embedding"
