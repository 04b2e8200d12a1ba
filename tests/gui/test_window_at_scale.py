"""The window stays quick on large models. These tests count work, and never time it."""

import gc
import threading
import weakref

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication, QWidget

from quantlens.explain import hand_tuning
from quantlens.graph.constant import FileConstant
from quantlens.recipe import Rule
from quantlens.workspace import Workspace
from quantlens_gui import garbage_collector
from quantlens_gui.app import settle
from quantlens_gui.graph import panel as graph_panel
from quantlens_gui.state import findings, histograms, outline, tensor_groups, view_builder
from quantlens_gui.widgets.table import Table
from support.models import RELU, Net

LAYERS = 60


@pytest.fixture
def deep(tmp_path):
    net = Net()
    x = net.input((1, 8), "x")
    for layer in range(LAYERS):
        x = net.add("TANH", [net.dense(x, 8, f"dense_{layer}", RELU)], name=f"tanh_{layer}")
    np.savez(tmp_path / "deep.npz", **net.samples())
    return net.save(tmp_path / "deep.tflite", x), tmp_path / "deep.npz"


@pytest.fixture
def calls(monkeypatch):
    """Watches a function, and gives the list that collects its arguments."""

    def watch(owner, name):
        made, real = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: (made.append(a), real(*a, **k))[1])
        return made

    return watch


@pytest.fixture
def gate():
    """Holds a worker until it is set."""
    event = threading.Event()
    yield event
    event.set()


def test_a_drag_works_only_on_what_it_touches(user, deep, calls):
    user.drop(*deep)
    user.press("Ctrl+2")
    user.type(user.operators.search, "dense")
    user.document.selection.select(user.snapshot.find("dense_30"))
    settle(user.window)
    high = user.inspector.tensor.histogram.picture.kept.high
    grouped, judged = calls(tensor_groups, "_keys"), calls(findings, "flags_of")
    listed, drawn = calls(outline.Listing, "entries"), calls(graph_panel, "make_diagram")
    widgets = user.window.findChildren(QWidget)

    user.hold(1, high / 2)
    assert user.workbench.changes.rows.rows[0].name == "dense_30" and not judged
    user.release()
    settle(user.window)
    assert 0 < len({id for _, id in grouped}) < 20 and 0 < len(judged) < 20
    assert not listed and not drawn and user.window.findChildren(QWidget) == widgets


def test_an_edit_paints_only_the_rows_that_it_changes(user, deep, calls):
    user.drop(*deep)
    user.select("dense_3")
    settle(user.window)
    painted, table = calls(Table, "_paint_row"), user.operators.table
    user.document.edit(
        hand_tuning.with_range(user.snapshot, user.document.selection.key, None, 0.1)
    )
    user.wait()
    rows = {table.rows.rows[at].key for own, _, _, at, _ in painted if own is table}
    assert user.document.selection.key in rows and len(rows) <= 3


def test_what_is_kept_up_to_date_equals_what_is_made_afresh(user, classifier):
    def groups(view):
        ids = view.snapshot.plan.tensors
        by_reason = [{*view.groups.with_reason(word)} - {frozenset()} for word in ("hand", "tied")]
        return view.skipped, by_reason, [view.groups.followers(id) for id in ids]

    user.drop(*classifier)
    document = user.document
    rules = [
        {"tensor": "pool", "range": "0, 900"},
        {"tensor": "conv", "mode": "dynamic"},
        {"tensor": "middle", "range": "0, 2"},
    ]
    edits = [lambda r=r: document.edit(document.recipe.with_rule(Rule.parse(r))) for r in rules]
    seen = []
    for edit in *edits, *[document.undo] * 3:
        edit()
        user.wait()
        view, found = document.view, document.review.findings
        fresh = view_builder.View(
            **vars(view) | {"groups": tensor_groups.TensorGroups().updated(view.snapshot)}
        )
        assert groups(view) == groups(fresh)
        assert found == findings.findings_of(
            view.snapshot, findings.NO_FINDINGS, findings.Progress()
        )
        seen.append((bool(found.flagged), bool(view.skipped)))
    assert {flagged for flagged, _ in seen} == {skipped for _, skipped in seen} == {True, False}


def test_an_edit_does_not_wait_for_exports_and_none_is_dropped(user, classifier, qtbot, gate):
    user.drop(*classifier)
    answers = []
    for _ in range(3):
        user.document.run("Exporting", lambda *_: gate.wait(), answers.append)
    user.document.set("per_channel", False)
    qtbot.waitUntil(lambda: not user.snapshot.recipe.settings.per_channel)
    assert user.workbench.changes.rows.rows and not answers
    gate.set()
    user.wait()
    assert answers == [True] * 3


def test_an_edit_neither_waits_for_measuring_nor_starts_it_again(
    user, classifier, qtbot, gate, monkeypatch
):
    stages, advance = [], view_builder.ViewBuilder.advance

    def held(self, recipes, stage, task):
        stages.append(stage)
        gate.wait()
        advance(self, recipes, stage, task)

    monkeypatch.setattr(view_builder.ViewBuilder, "advance", held)
    user.drop(*classifier, wait=False)
    qtbot.waitUntil(lambda: bool(stages))
    user.document.set("mode", "float16")
    qtbot.waitUntil(lambda: user.snapshot.recipe.settings.mode == "float16")
    assert user.snapshot.pending and user.snapshot.summary.quantized
    gate.set()
    user.wait()
    assert user.snapshot.samples == 24 and stages.count("Measuring") == 1


def test_figures_that_a_slow_plan_will_replace_are_marked(
    user, classifier, qtbot, gate, monkeypatch
):
    user.drop(*classifier)
    view = view_builder.ViewBuilder.view
    monkeypatch.setattr(
        view_builder.ViewBuilder, "view", lambda *given: gate.wait() and view(*given)
    )
    user.document.set("per_channel", False)
    qtbot.waitUntil(lambda: "stale" in user.read(user.inspector))
    assert not user.workbench.settings.rows["per_channel"].count.isEnabled()
    gate.set()
    settle(user.window)
    assert "stale" not in user.read(user.window)
    assert user.workbench.settings.rows["per_channel"].count.isEnabled()


def test_a_heavy_model_shows_its_structure_before_its_weights_are_read(
    user, classifier, qtbot, gate, monkeypatch, calls, tmp_path
):
    monkeypatch.setattr(view_builder, "_MAX_BYTES_TO_AWAIT", 0)
    monkeypatch.setattr(histograms, "_SMALL_BYTES", 1000)
    snapshot = Workspace.snapshot

    def held(self, recipe, *others, **named):
        assert recipe.settings.mode == "float" or gate.wait()
        return snapshot(self, recipe, *others, **named)

    monkeypatch.setattr(Workspace, "snapshot", held)
    read = calls(FileConstant, "chunks")
    (tmp_path / "dynamic.toml").write_text('mode = "dynamic"')
    user.drop(classifier[0], tmp_path / "dynamic.toml", wait=False)
    histogram = user.inspector.tensor.histogram
    qtbot.waitUntil(lambda: histogram.picture.stats is not None)
    user.window.grab()
    qtbot.waitUntil(lambda: not any(run.job.quiet for run in user.document.scheduler.runs))

    large = user.snapshot.find("middle/w")
    assert {row[2] for row in user.read_table(user.operators.table)} == {"", "waiting"}
    assert "Planning the tensors…" in user.read(user.window.header)
    assert user.snapshot.tensors[large].data not in [constant for constant, *_ in read]
    user.document.selection.select(large)
    qtbot.waitUntil(lambda: histogram.picture.stats is not None)

    gate.set()
    user.wait()
    assert user.inspector.verdict.text().count("int8") == 1


def test_thousands_of_rules_need_no_more_widgets(user, classifier):
    user.drop(classifier[0])
    rules, widgets = user.workbench.rules, len(user.workbench.rules.findChildren(QWidget))
    many = [Rule.parse({"tensor": "middle", "range": f"0, {high}"}) for high in range(1, 1001)]
    user.document.edit(user.document.recipe.with_rules(many))
    user.wait()
    assert len(rules.findChildren(QWidget)) == widgets and "\n1000\n" in user.read(rules)
    rules.bar.setValue(499)
    user.click(rules.rows[0].remove)
    assert list(user.document.recipe.rules) == many[:499] + many[500:]


def test_old_garbage_waits_until_the_user_pauses(qapp, monkeypatch):
    class Knot:
        def __init__(self):
            self.own = self

    spent, blocks = [0.0], [1000]
    monkeypatch.setattr(garbage_collector.sys, "getallocatedblocks", lambda: blocks[0])
    monkeypatch.setattr(garbage_collector.time, "process_time", lambda: spent[0])
    jobs = ["one that waits for a child process"]
    timer = garbage_collector.GarbageCollector(QApplication.instance(), lambda: bool(jobs))
    timer.stop()

    def tick(busy):
        spent[0] += busy
        for _ in range(6000 * busy):
            Knot()
        timer.timeout.emit()

    try:
        old = Knot()
        tick(busy=True)
        old, young = weakref.ref(old), weakref.ref(Knot())
        blocks[0] *= 2
        for _ in range(30):
            tick(busy=True)
        assert young() is None and old() is not None
        for _ in range(500):
            tick(busy=False)
        assert old() is not None
        jobs.clear()
        for _ in range(500):
            tick(busy=False)
        assert old() is None
    finally:
        gc.enable()
