import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import quantlens
from quantlens_resources import EXAMPLE_DATA, EXAMPLE_MODEL
from support import litert
from support.models import classifier, peephole_lstm

ROOT = Path(__file__).parents[2]


@pytest.fixture
def session(tmp_path):
    with quantlens.Session(*classifier(tmp_path / "m.tflite")) as opened:
        yield opened


def test_each_edit_is_one_undo_step_and_returns_its_diff(session):
    scale = session.explain("middle").scale
    change = session.add_rule(tensor="middle", range=(0.0, 12.75))[0]
    assert (change.name, change.before.scale) == ("middle", scale)
    assert change.after.scale == pytest.approx([0.05])
    assert session.undo()[0].after.scale == scale
    assert not session.undo()
    assert session.redo()[0].after.scale == pytest.approx([0.05])


def test_an_edit_that_raises_changes_nothing(session):
    session.set(mode="dynamic")
    with pytest.raises(quantlens.InputError, match="integer mode"):
        session.set(input_type="int8")
    with pytest.raises(quantlens.InputError, match="Did you mean 'middle'"):
        session.explain("midle")
    assert session.explain("middle").status == "not_applicable"
    session.undo()
    assert session.explain("middle").status == "quantized"


def test_a_fix_is_one_undo_step(tmp_path):
    model, data = peephole_lstm(tmp_path / "m.tflite")
    session = quantlens.Session(model)
    session.set(mode="dynamic")
    fix = session.explain("input_to_f").fixes[0]
    assert isinstance(fix, quantlens.Fix)
    assert len(session.apply(fix)) == fix.quantizes == 11
    session.save_recipe(tmp_path / "r.toml")
    assert (tmp_path / "r.toml").read_text() == fix.recipe
    with pytest.raises(quantlens.InputError, match="needs samples"):
        session.evaluate()
    expected = litert.worst_sqnr(
        model, session.export(tmp_path / "q.tflite").path, data, ["xnnpack"]
    )
    assert session.evaluate(data).sqnr == pytest.approx(expected)
    session.undo()
    assert session.explain("input_to_f").status == "skipped"


def test_nothing_is_written_over_the_model(session, tmp_path):
    for write in session.export, session.save_recipe, session.save_report:
        with pytest.raises(quantlens.InputError, match="would overwrite"):
            write(tmp_path / "m.tflite")


def test_only_a_recipe_is_written_over_the_recipe(session, tmp_path):
    recipe = tmp_path / "r.json"
    session.save_recipe(recipe)
    session = quantlens.Session(tmp_path / "m.tflite", recipe=recipe)
    session.set(mode="dynamic")
    for write in session.export, session.save_report:
        with pytest.raises(quantlens.InputError, match="would overwrite"):
            write(recipe)
    session.save_recipe(recipe)
    assert "dynamic" in recipe.read_text()


def test_an_export_for_a_device_says_what_to_register(session, tmp_path):
    assert session.export(tmp_path / "q.tflite", check=False).device is None
    session.set(target="tflm")
    assert "resolver.AddConv2D();" in session.export(tmp_path / "q.h", check=False).device.resolver


def plain(value):
    """As JSON would hold it."""
    return json.loads(json.dumps(value, default=vars))


def test_a_row_has_what_the_report_has():
    session = quantlens.Session(EXAMPLE_MODEL, EXAMPLE_DATA)
    rows = {row["name"]: row for row in session.report()["tensors"]}
    for name, filled in {"signal": "flags", "energy/log": "causes"}.items():
        row = session.explain(name)
        assert rows[name][filled]
        assert {key: plain(getattr(row, key)) for key in rows[name]} == rows[name]


def test_the_rows_of_a_change_outlast_later_edits(session):
    change = next(each for each in session.set(mode="dynamic") if each.name == "logits/w")
    session.set(mode="float16")
    assert (change.before.type, change.after.status) == ("int8", "skipped")
    session.apply(change.after.fixes[0])
    assert session.explain("logits/w").type == "int8"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: quantlens.Session(EXAMPLE_MODEL.read_bytes()), "model must be a file's path"),
        (lambda _: quantlens.Session(EXAMPLE_MODEL, recipe={}), "recipe must be a file's path"),
        (lambda _: quantlens.Session(EXAMPLE_MODEL, timeout=-1), "timeout cannot be -1"),
        (lambda session: session.explain(2), "'0:2'"),
        (lambda session: session.apply("mode = 'int8'"), "one of a row's fixes"),
        (lambda session: session.export(None), "path must be"),
        (lambda session: session.set(self=1), "'self'"),
    ],
)
def test_a_value_of_the_wrong_kind_is_an_input_error(session, call, cause):
    with pytest.raises(quantlens.InputError, match=cause):
        call(session)


def test_it_finds_its_files_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("samples").mkdir()
    np.save("samples/0.npy", classifier(Path("m.tflite"))[1]["image"][0])
    session = quantlens.Session("m.tflite", "samples")
    monkeypatch.chdir("samples")
    assert session.export("q.tflite").check.status == "passed"
    assert (tmp_path / "samples" / "q.tflite").exists()


def test_the_examples_in_the_docs_run_as_a_plain_script(tmp_path):
    shutil.copy(EXAMPLE_MODEL, tmp_path / "model.tflite")
    shutil.copy(EXAMPLE_DATA, tmp_path / "samples.npz")
    pages = ((ROOT / page).read_text(encoding="utf-8") for page in ("README.md", "docs/python.md"))
    examples = re.findall(r"```python\n(.*?)```", "".join(pages), re.DOTALL)
    (tmp_path / "script.py").write_text("\n".join(examples), encoding="utf-8")
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert {"int8.tflite", "signals_int8.tflite", "report.html"} <= {
        path.name for path in tmp_path.iterdir()
    }
