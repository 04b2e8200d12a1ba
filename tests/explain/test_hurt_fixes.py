"""Fixes for a tensor that hurts the task."""

from quantlens._util.progress import Progress
from quantlens.explain import hurt_fixes, what_hurt
from quantlens.workspace import Workspace
from support.cleaning import Untidy
from support.quantizing import recipe_of


def test_a_fix_that_undoes_a_pass_leaves_no_rule_for_the_tensors_of_that_pass(tmp_path):
    net = Untidy()
    x = net.conv(net.input((1, 96, 96, 3), "x"), 8, name="first")
    padded = net.pad(net.add("TANH", [x], name="curve"), [(0, 0), (1, 0), (2, 1), (0, 0)], name="y")
    path = net.save(tmp_path / "model.tflite", net.add("TANH", [padded]))
    workspace = Workspace(path, net.samples(4))
    snapshot = workspace.snapshot(recipe_of())
    assert "y/padded_rows" in snapshot.graph.names

    ranked = what_hurt(workspace, snapshot, Progress())
    hurt = next(each for each in ranked if each.name.startswith(("curve", "y")))
    fixes = hurt_fixes(workspace, snapshot, hurt, ranked, Progress())
    widened = [workspace.snapshot(each.planned) for each in fixes if "in float" in each.label]

    assert any("y/padded_rows" not in each.graph.names for each in widened)
    assert not any(each.selection.unmatched for each in widened)
