"""A transformer's blocks in the operator list, the graph and the rule dialog."""

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from quantlens.formats import write_model
from quantlens_gui.panels.rule_dialog import RuleDialog
from quantlens_gui.state.outline import Outline
from support import transformers

OUTERMOST = ["rms_norm/1", "attention/1", "rms_norm/2", "gated_mlp/1"]


@pytest.fixture
def user(user, tmp_path):
    graph, samples = transformers.encoder(layers=1)
    write_model(graph, tmp_path / "encoder.tflite")
    np.savez(tmp_path / "encoder.npz", **samples)
    (tmp_path / "recipe.toml").write_text('effort = "fast"')
    user.drop(*(tmp_path / name for name in ("encoder.tflite", "encoder.npz", "recipe.toml")))
    return user


def listed_blocks(user):
    return [
        row.key for row in user.operators.rows.rows if row.key in user.document.view.outline.blocks
    ]


def test_a_block_is_one_row_until_it_is_opened_or_searched(user):
    assert listed_blocks(user) == OUTERMOST
    assert not any(row.blocks for row in user.operators.rows.rows)

    user.document.selection.select(user.snapshot.find("layer1/attention/q"))
    assert listed_blocks(user)[1:4] == ["attention/1", "rotary_embedding/1", "rotary_embedding/2"]
    assert user.operators.table.selected_keys == [user.document.selection.key]

    user.type(user.operators.search, "mlp/down/w")
    assert listed_blocks(user) == ["gated_mlp/1"]
    assert user.operators.rows.rows[-1].key == user.snapshot.find("layer1/mlp/down/w")


def test_a_block_is_one_node_until_it_is_opened(user):
    user.press("Ctrl+2")
    panel = user.workbench.explorer.graph

    def drawn():
        return [node.title for node in panel.canvas.diagram.nodes if node.block]

    assert drawn() == OUTERMOST
    user.document.selection.select(user.snapshot.find("layer1/attention/q"))
    QTest.keyClick(panel.canvas, Qt.Key.Key_Return)
    user.wait()
    assert drawn()[1:3] == ["rotary_embedding/1", "rotary_embedding/2"]
    user.click(panel.blocks)
    assert drawn() == OUTERMOST
    user.click(panel.blocks)
    assert drawn() == []


def test_the_rule_dialog_selects_a_block(user):
    dialog, made = RuleDialog(user.window, user.snapshot, None, None), []
    dialog.made.connect(made.append)
    dialog.show()
    user.pick(dialog.selector, "Block")
    assert "gated_mlp/1" in dialog.name.completer().model().stringList()
    user.pick(dialog.editors["mode"], "float")
    user.type(dialog.name, "gated_mlp")
    assert [rule.to_mapping() for rule in made] == [{"block": "gated_mlp", "mode": "float"}]


def test_a_name_from_pytorch_is_shown_without_its_classes():
    outline = Outline(transformers.encoder(layers=1)[0])
    name = "m.Net_net/m.layers.BertLayer_0/torch.nn.modules.linear.Linear_out_proj;7"
    assert outline.short(name) == "net/0/out_proj"
    assert outline.short("model/tf.nn.relu_1/Relu") == "model/tf.nn.relu_1/Relu"
