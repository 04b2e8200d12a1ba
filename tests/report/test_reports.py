import csv
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from quantlens.explain import warnings_of
from quantlens.report.command import command_line
from quantlens.report.files import write_report
from quantlens.workspace.edge_formulas import edge_formulas
from support import litert
from support.bench import Bench, named
from support.models import classifier
from support.quantizing import recipe_of

AWKWARD = ["<b>x</b>", "=1+1", 'it\'s "$HOME" `pwd`; é\\\n*']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for key, value in attributes if key in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_in_a_page_that_needs_no_other_file(tmp_path):
    bench = Bench(named(tmp_path / "m.tflite", AWKWARD)[0], mode="dynamic")
    write_report(bench.advisor, bench.workspace.writer, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert all(name in page.text for name in AWKWARD)
    assert "svg" in page.tags
    assert page.tags.isdisjoint({"b", "script", "link", "img"})
    assert all(address.startswith("#") for address in page.addresses)


def test_the_page_draws_the_worst_samples_with_their_pictures_inside_it(tmp_path):
    names = ["<b>ant</b>", "bee", "cat", "dog"]
    bench = Bench(*classifier(tmp_path / "m.tflite"), data_class_names=names)
    write_report(bench.advisor, bench.workspace.writer, tmp_path / "r.html")
    page, gallery = Page(tmp_path / "r.html"), bench.advisor.gallery()
    for sample in gallery.ranking[:4]:
        drawing = gallery.drawing(sample.position)
        assert sample.short_name in page.text and drawing.summary in page.text
    assert names[0] in page.text and "b" not in page.tags
    outside = [each for each in page.addresses if not each.startswith("#")]
    assert len(outside) == 4 and all(each.startswith("data:image/") for each in outside)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    bench = Bench(*named(tmp_path / "m.tflite", AWKWARD))
    write_report(bench.advisor, bench.workspace.writer, tmp_path / "r.csv")
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = {row["name"]: row for row in csv.DictReader(stream)}
    assert {AWKWARD[0], "'=1+1", AWKWARD[2]} <= rows.keys()
    assert float(rows["x"]["scale"]) == bench.row("x").scale[0]
    assert float(rows["x"]["low"]) < 0


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")
def test_the_copied_command_writes_the_same_bytes(tmp_path):
    folder = tmp_path / "-a b's $HOME & (c)"
    folder.mkdir()
    model, data = named(folder / 'm "1".tflite', AWKWARD)
    np.savez(folder / "d;.npz", **data)
    rules = [
        {"tensor": AWKWARD[2], "range": ["auto", 0.1 + 0.2]},
        {"tensor": AWKWARD[1], "mode": "int16x8", "per_channel": False},
        {"op": "FULLY_CONNECTED", "mode": "float", "enabled": False},
    ]
    bench = Bench(
        model, folder / "d;.npz", rules, output_type="uint8", data_std=2.5, default_range=(-1, 1)
    )
    line = command_line(model, folder / "d;.npz", bench.snapshot.recipe, folder / "out *.tflite")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-c", line], check=True, env=os.environ | {"PATH": path})
    expected = bench.export(bench.snapshot.recipe, tmp_path / "q.tflite")
    assert (folder / "out *.tflite").read_bytes() == expected.read_bytes()


def test_powershell_gets_its_own_quoting():
    line = command_line(
        Path("it's $x.tflite"), None, recipe_of(mode="dynamic"), Path("o"), windows=True
    )
    assert line.startswith("quantlens quantize '")
    assert "it''s $x.tflite' -o '" in line
    assert "--set 'mode=dynamic'" in line


def test_the_formulas_drive_the_exported_model(tmp_path):
    model, data = classifier(tmp_path / "m.tflite")
    bench = Bench(model, data, input_type="uint8", output_type="int8")
    into, out_of = edge_formulas(bench.snapshot.result)
    interpreter = Interpreter(str(bench.export(bench.snapshot.recipe, tmp_path / "q.tflite")))
    values = {"clip": np.clip, "round": np.round, "x": data["image"][0]}
    exec(into.formula, values)
    values["q"] = interpreter.get_signature_runner()(image=values["q"].astype(into.type))["scores"]
    exec(out_of.formula, values)
    np.testing.assert_allclose(values["x"], litert.run(model, data)[0][0], atol=0.03)


def test_the_summary_before_an_export(tmp_path):
    rules = [{"tensor": "middle", "mode": "float"}, {"tensor": "nothing", "mode": "float"}]
    bench = Bench(*classifier(tmp_path / "m.tflite"), rules)
    summary = bench.snapshot.summary
    path = bench.export(bench.snapshot.recipe, tmp_path / "q.tflite")
    assert summary.float_operators == 1
    assert summary.conversions == sum("QUANTIZE" in kind for kind in litert.operator_kinds(path))
    assert summary.estimated_bytes == path.stat().st_size
    assert "matches nothing" in warnings_of(bench.snapshot)[0]
