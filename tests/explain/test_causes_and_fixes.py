import numpy as np
import pytest

from quantlens._util.errors import Cancelled
from quantlens._util.progress import Progress
from quantlens.explain import Advisor, chain, skipped_groups
from support import litert
from support.bench import Bench, assert_fixes_keep_their_word, named, shared_small_weights
from support.models import Net, classifier, peephole_lstm
from support.shared import CASES, CORPUS, needs_shared

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM #0"


@pytest.fixture
def peepholes(tmp_path):
    return Bench(*peephole_lstm(tmp_path / "m.tflite"), mode="dynamic")


def links(step):
    return [(part.kind, part.target) for part in step.parts if part.kind]


def test_the_chain_leads_through_links_to_the_setting(peepholes):
    small = tuple(peepholes.id(f"peephole_{gate}") for gate in "ifo")
    (step,) = chain(peepholes.snapshot, peepholes.id("input_to_f"))
    (root,) = step.causes
    assert links(step) == [("operator", "0#0"), *(("tensor", id) for id in small)]
    assert (root.code, root.tensors, root.causes) == ("too_few_elements", small, ())
    assert links(root) == [("setting", "min_elements")]
    for each in step, root:
        assert "".join(part.text for part in each.parts) == each.message


def test_fixes_come_narrowest_first_and_say_what_they_save(peepholes, tmp_path):
    fixes = peepholes.row("input_to_f").fixes
    assert [(fix.label, fix.quantizes) for fix in fixes] == [
        (f"Lower min_elements to 32 for {LSTM}", 11),
        (f"Use weight_only for {LSTM}", 8),
        ("Lower min_elements to 32 for the whole model", 11),
    ]
    before = peepholes.export(peepholes.snapshot.recipe, tmp_path / "before.tflite").stat().st_size
    data = {"x": np.random.default_rng(1).normal(size=(4, 1, 5, 40)).astype(np.float32)}
    for fix in fixes:
        path = peepholes.export(fix.planned, tmp_path / "after.tflite")
        assert path.stat().st_size - before == pytest.approx(fix.bytes, rel=0.05)
        assert litert.worst_sqnr(peepholes.workspace.path, path, data) > 25


def test_a_fix_that_would_not_help_this_tensor_is_not_offered(peepholes):
    assert not any("weight_only" in fix.label for fix in peepholes.row("peephole_i").fixes)
    assert peepholes.row("out/w").fixes == peepholes.row("bias_i").fixes == []


def test_every_obstacle_is_listed_and_one_fix_clears_them_all(tmp_path):
    model = shared_small_weights(tmp_path / "m.tflite")
    bench = Bench(model, mode="dynamic", skip_shared_weights=True)
    codes = [step.code for step in chain(bench.snapshot, bench.id("w"))]
    assert codes == ["too_few_elements", "shared_weights"]
    narrow, wide = bench.row("w").fixes
    assert narrow.planned.settings == bench.snapshot.recipe.settings
    assert (wide.planned.settings.min_elements, wide.planned.rules) == (64, ())
    assert not wide.planned.settings.skip_shared_weights
    assert assert_fixes_keep_their_word(bench) == 2


def test_a_setting_that_a_rule_overrides_is_not_offered(tmp_path):
    model, _ = named(tmp_path / "m.tflite", ["a"])
    bench = Bench(model, rules=[{"op": "FULLY_CONNECTED", "min_elements": 500}], mode="dynamic")
    (fix,) = bench.row("a/w").fixes
    assert fix.label == "Lower min_elements to 64 for FULLY_CONNECTED #0"


def test_an_obstacle_behind_a_pass_is_cleared_too(tmp_path):
    net = Net()
    half = net.constant(net.random.normal(size=(8, 8)), "w", "float16")
    model = net.save(
        tmp_path / "m.tflite", net.dense_with(net.input((1, 8)), net.add("DEQUANTIZE", [half]))
    )
    bench = Bench(model, mode="dynamic", fold_constants=False)
    fixes = bench.row("w").fixes
    assert fixes
    assert all("fold_constants" in fix.label and "min_elements" in fix.label for fix in fixes)
    assert assert_fixes_keep_their_word(bench)


def test_a_rule_that_keeps_a_layer_in_float_can_be_switched_off(tmp_path):
    bench = Bench(*classifier(tmp_path / "m.tflite"), [{"tensor": "middle", "mode": "float"}])
    assert [fix.label for fix in bench.row("middle/w").fixes] == ["Switch rule 1 off"]


def test_skipped_tensors_are_grouped_by_root_cause_largest_first(tmp_path):
    net = Net()
    big = net.weights((64, 64), "big")
    x = net.dense_with(net.dense_with(net.input((1, 64)), big), big)
    model = net.save(tmp_path / "m.tflite", net.dense(net.dense(x, 8), 4))
    groups = skipped_groups(Bench(model, mode="dynamic", skip_shared_weights=True).snapshot)
    assert [(each.code, len(each.tensors), each.bytes) for each in groups] == [
        ("shared_weights", 1, 4 * 64 * 64),
        ("too_few_elements", 2, 4 * (8 * 64 + 4 * 8)),
    ]


def test_knock_on_skips_are_counted_under_their_root(peepholes):
    (group,) = skipped_groups(peepholes.snapshot)
    assert (group.code, len(group.tensors)) == ("too_few_elements", 11)


def test_the_report_carries_the_fixes_of_explain(peepholes):
    report = peepholes.advisor.report()
    assert report["all_fixes"]
    for row in report["tensors"]:
        assert row == Advisor(peepholes.workspace, peepholes.snapshot).row(row["id"]).to_json()


def test_a_large_report_plans_a_root_cause_once(tmp_path, monkeypatch):
    model, _ = named(tmp_path / "m.tflite", [f"layer{n}" for n in range(100)])
    bench, plans = Bench(model, mode="dynamic"), []
    monkeypatch.setattr("quantlens.explain.advisor._REPORT_BUDGET", 500)
    plan = bench.workspace.snapshot
    monkeypatch.setattr(
        bench.workspace, "snapshot", lambda *a, **k: plans.append(a) or plan(*a, **k)
    )
    report = bench.advisor.report()
    skipped = [row for row in report["tensors"] if row["status"] == "skipped"]
    assert len(plans) < 10
    assert not report["all_fixes"]
    assert [row["fixes"][-1]["quantizes"] for row in skipped] == [100] * 100


def test_finding_fixes_can_be_cancelled(peepholes):
    progress = Progress()
    progress.cancel()
    with pytest.raises(Cancelled):
        Advisor(peepholes.workspace, peepholes.snapshot, progress).fixes(peepholes.id("input_to_f"))


@needs_shared
def test_every_fix_on_the_cases_keeps_its_word():
    checked = 0
    for model in sorted(CASES.glob("*.tflite")):
        checked += assert_fixes_keep_their_word(
            Bench(model, mode="dynamic", skip_shared_weights=True)
        )
        checked += assert_fixes_keep_their_word(Bench(model, mode="int8", propagate_ranges=False))
    assert checked > 50


@needs_shared
@pytest.mark.parametrize("case", ["boxes_and_scores", "dead_relu", "float_island"])
def test_every_fix_on_the_measured_cases_keeps_its_word(case):
    model, data = CASES / f"{case}.tflite", CASES / f"{case}.npz"
    benches = Bench(model, data, mode="uint8"), Bench(model, data, mode="int16x8")
    assert sum(map(assert_fixes_keep_their_word, benches))


@needs_shared
def test_fixes_on_the_corpus_keep_their_word(monkeypatch):
    monkeypatch.setattr("quantlens.explain.advisor._REPORT_BUDGET", 500)
    models = [*CORPUS.glob("tasks/*/model.tflite"), *CORPUS.glob("models/*.tflite")]
    benches = (Bench(model, mode="dynamic", fold_constants=False) for model in sorted(models))
    assert sum(map(assert_fixes_keep_their_word, benches)) > 30
