"""Blocks in the commands, the report and Python."""

import json

import pytest
from click.testing import CliRunner

from quantlens import Session
from quantlens.cli import commands
from quantlens.formats import write_model
from support.transformers import encoder


@pytest.fixture
def model(tmp_path):
    write_model(encoder(composites=True)[0], tmp_path / "encoder.tflite")
    return tmp_path / "encoder.tflite"


def run(*arguments):
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_inspect_lists_the_blocks(model):
    assert "Blocks: 4 rms_norm, 2 attention, 4 rotary_embedding, 2 gated_mlp" in run(
        "inspect", model
    )
    first = json.loads(run("inspect", model, "--json"))["blocks"][0]
    assert (first["name"], first["composite"], first["operators"]) == ("rms_norm/1", True, ["0#0"])


def test_explain_takes_a_block_and_names_a_tensors_block(model):
    options = "--set", "mode=dynamic", "--rule", 'block="gated_mlp/2", mode="float"'
    blocks = json.loads(run("explain", model, "gated_mlp", *options, "--json"))["blocks"]
    assert [each["kernels"] for each in blocks] == [{"hybrid": 3, "float": 3}, {"float": 6}]
    assert "FULLY_CONNECTED" in run("explain", model, "attention/1", *options)
    assert "Block: gated_mlp/2" in run("explain", model, "layer2/mlp/up/w", *options)


def test_a_session_has_blocks_and_takes_rules_for_them(model):
    session = Session(model)
    session.set(mode="dynamic", weight_bits=4)
    session.add_rule(block="attention", weight_bits=8)
    rows = [session.explain(f"layer1/{name}/w") for name in ("attention/k", "mlp/up")]
    assert [(row.block, row.type) for row in rows] == [
        ("attention/1", "int8"),
        ("gated_mlp/1", "int4"),
    ]
    names = [block.name for block in session.blocks]
    assert len(names) == 12
    assert names == [each["name"] for each in session.report()["blocks"]]
    session.add_rule(block="layer_norm", mode="float")
    assert any("matches nothing" in each for each in session.warnings)
