"""Recipes as text, and what their rules select."""

import pytest

from quantlens._util.errors import InputError
from quantlens.explain import warnings_of
from quantlens.recipe import SETTINGS, Recipe, read_recipe, recipe_from_toml, recipe_to_toml
from quantlens.workspace import Workspace
from support.models import Net, classifier
from support.quantizing import opened, quantize, recipe_of

TEXT = """format = 1
mode = "INT16x8"
per_channel = false
default_range = [-1, 2.5]
data.std = [1, 2, 3]
data.label_column = 3
data.skip_columns = ["Time", 2]
data.feedback = { "state:0" = "new, state" }

[[rule]]
op = "gelu"
mode = "float"

[[rule]]
tensor = 'a "name" \\ with ü'
range = ["auto", 12.75]
enabled = false
"""


def test_a_recipe_is_read_and_written_back():
    recipe = recipe_from_toml(TEXT)
    assert (recipe.settings.mode, recipe.settings.per_channel) == ("int16x8", False)
    assert recipe.settings.data_feedback == (("state:0", "new, state"),)
    assert recipe.rules[1].range == (None, 12.75) and not recipe.rules[1].enabled
    assert recipe_to_toml(recipe).startswith("format = 1\n")
    assert recipe_from_toml(recipe_to_toml(recipe)) == recipe


def test_a_recipe_saved_on_windows(tmp_path):
    (tmp_path / "recipe.toml").write_text(TEXT, encoding="utf-8-sig", newline="\r\n")
    assert read_recipe(tmp_path / "recipe.toml") == recipe_from_toml(TEXT)
    (tmp_path / "recipe.toml").write_text(TEXT, encoding="utf-16")
    with pytest.raises(InputError, match=r"recipe\.toml is not UTF-8"):
        read_recipe(tmp_path / "recipe.toml")


def test_each_default_can_be_typed_as_it_is_shown():
    typed = [f"{key}={setting.kind.text(setting.default)}" for key, setting in SETTINGS.items()]
    assert Recipe().with_assignments(typed) == Recipe()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("per_chanel = true", "Did you mean 'per_channel'"),
        ('mode = "int9"', "give int8, dynamic"),
        ("mode = int8", "not valid TOML.*line 1"),
        ("format = 1\nmode =\xa0'int8'", r"line 2.*mode =\\xa0"),
        ('mode = "int8', "not valid TOML.*int8"),
        ("", "empty"),
        ("format = 1.0", "Write format = 1"),
        ('data = "samples.npz"', "Use --data"),
        ("data.mean = { 1 = 2 }", "give a number"),
        pytest.param("mode = " + "[" * 3000, "nests more than 16", id="brackets"),
        pytest.param("mode = " + "[" * 20 + "]" * 20, "nests more than 16", id="closed brackets"),
        pytest.param("a." * 50_000 + "a = 1", "nests more than 16", id="dots"),
        pytest.param("min_elements = " + "9" * 5000, "64 bits", id="digits"),
        pytest.param("mode = 0x" + "f" * 5000, "64 bits", id="hex digits"),
        pytest.param("#" * 4_000_001, "4,000,000 characters", id="size"),
        ("format = 2", "format 2"),
        ("min_elements = -1", "whole number"),
        ("block_size = 48", "multiple of 32"),
        ("default_range = [2, 1]", "low below high"),
        ("data.std = 0", "none of them 0"),
        ('[[rules]]\nop = "ADD"', "Did you mean 'rule'"),
        ('[rule]\nop = "ADD"', "double brackets"),
        ('[[rule]]\nop = "ADD"\nrnage = [0, 1]', "Rule 1: .*Did you mean 'range'"),
        ('[[rule]]\nop = "ADD"\nrange = [0, inf]', "finite"),
        ('[[rule]]\nmode = "float"', "by op, tensor, tensors or block"),
        ('[[rule]]\nop = "ADD"', "sets nothing"),
        ('[[rule]]\nop = "ADD"\nstrict = true', "whole model"),
    ],
)
def test_a_wrong_recipe_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        recipe_from_toml(text)


def test_what_rules_select(tmp_path):
    net = Net()
    x = net.input((1, 32), "x")
    names = ["block[0]", "block0", "head"]
    workspace = opened(tmp_path, net, *(net.dense(x, 32, name) for name in names))

    def kept_float(*rules):
        result = quantize(workspace, rules=rules, mode="dynamic")
        return [name for name in names if result.row(f"{name}/w").type == "float32"]

    assert kept_float({"tensor": "block[0]", "mode": "float"}) == ["block[0]"]
    assert kept_float({"tensor": "block*", "mode": "float"}) == names[:2]
    assert kept_float({"tensor": "head/b", "mode": "float"}) == ["head"]
    assert kept_float({"tensor": "head", "mode": "float", "enabled": False}) == []
    every = {"op": "fully_connected", "mode": "float"}
    assert kept_float(every, {"tensor": "head", "mode": "dynamic"}) == names[:2]
    assert kept_float({"tensor": "head", "mode": "dynamic"}, every) == names
    snapshot = workspace.snapshot(recipe_of([{"tensor": "haed", "mode": "float"}], mode="dynamic"))
    assert "Rule 1 (tensor 'haed') matches nothing. Did you mean 'head'" in warnings_of(snapshot)[0]


def test_the_same_model_data_and_recipe_give_the_same_bytes(tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    first = quantize(path, data, to=tmp_path / "first.tflite")
    used = Workspace(path, data)
    quantize(used, mode="int16x8", weight_bits=4, conv_to_depthwise=True)
    assert quantize(used).path.read_bytes() == first.path.read_bytes()


def test_the_edges_follow_an_npu_unless_they_are_set():
    npu = recipe_of(target="ethos_u")
    mixed = npu.with_settings({"output_type": "float32"}).with_settings({"mode": "int16x8"})
    back = npu.with_settings({"target": "litert"})
    edges = [(each.settings.input_type, each.settings.output_type) for each in (npu, mixed, back)]
    assert edges == [("int8", "int8"), ("int16", "float32"), ("float32", "float32")]
    assert all(recipe_from_toml(recipe_to_toml(each)) == each for each in (npu, mixed, back))
