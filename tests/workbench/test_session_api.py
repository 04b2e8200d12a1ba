import re
import subprocess
import sys
from pathlib import Path

import pytest

import quantlens
from support import litert
from support.models import classifier, peephole_lstm

DOCS = Path(__file__).parents[2] / "docs"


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


def test_the_examples_in_the_docs_run_as_a_plain_script(tmp_path):
    page = (DOCS / "python.md").read_text(encoding="utf-8")
    assert all(f"`{name}`" in page for name in quantlens.__all__)
    script = tmp_path / "script.py"
    script.write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), encoding="utf-8"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert (tmp_path / "signals_int8.tflite").exists()
    assert (tmp_path / "report.html").exists()
