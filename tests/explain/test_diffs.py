from dataclasses import replace

import pytest

from quantlens.explain import diff_models, diff_plans
from quantlens.formats import read_model
from quantlens.workspace import as_it_is
from quantlens_resources import EXAMPLE_MODEL
from support.bench import Bench
from support.models import classifier, peephole_lstm
from support.quantizing import recipe_of


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(*classifier(tmp_path_factory.mktemp("diffs") / "m.tflite"), correct_bias=False)


def test_the_headline_and_the_columns(tmp_path):
    bench = Bench(peephole_lstm(tmp_path / "m.tflite")[0], mode="dynamic", min_elements=1)
    found = diff_plans(bench.snapshot, bench.plan(recipe_of(mode="dynamic", per_channel=False)))
    assert found.headline == "2 settings changed 12 tensors: 11 newly skipped, 1 rescaled"
    columns = {change.name: (change.cause, change.bytes) for change in found}
    assert columns["out/w"] == ("Per-channel weights off", -31 * 12)
    assert columns["peephole_i"] == ("Under min_elements", 3 * 32 - 12)
    assert columns["input_to_f"][0] == "All or none in UNIDIRECTIONAL_SEQUENCE_LSTM #0"


def test_a_range_and_its_knock_on_changes(bench):
    high = bench.snapshot.decision(bench.id("conv")).range.high
    rules = [{"tensor": "conv", "range": [0, high / 2]}]
    found = diff_plans(bench.snapshot, bench.plan(recipe_of(rules, correct_bias=False)))
    assert [(change.name, change.cause, bool(change.follows)) for change in found] == [
        ("conv", "Rule 1", False),
        ("pool", "Tied by AVERAGE_POOL_2D #1", True),
        ("flat", "Tied by RESHAPE #2", True),
        ("middle/b", "Scales of FULLY_CONNECTED #3", True),
    ]
    assert [change.ratio for change in found] == pytest.approx([0.5] * 4)
    assert found.headline == "1 rule changed 4 tensors: 4 rescaled"


def test_new_values_at_the_same_scale_are_a_change(bench):
    found = diff_plans(bench.snapshot, bench.plan(recipe_of(correct_bias=True)))
    assert {change.name for change in found} == {"conv/b", "middle/b", "logits/b"}


def test_a_pass_is_one_entry_in_either_direction():
    bench = Bench(EXAMPLE_MODEL, mode="float", fuse_lstm=False)
    fused = bench.plan(recipe_of(mode="float"))
    found = diff_plans(bench.snapshot, fused)
    (rewrite,), (undone,) = found.rewrites, diff_plans(fused, bench.snapshot).rewrites
    saved = len(bench.snapshot.graph.operators) - len(fused.graph.operators)
    assert rewrite.operators_before - rewrite.operators_after == saved
    assert undone.operators_after == rewrite.operators_before
    assert found.headline == f"Fuse LSTM: {rewrite.summary}"
    assert (found.plain, rewrite.changes) == ((), found.changes)


def test_against_the_source_only_what_is_quantized_differs(bench):
    snapshot = bench.plan(recipe_of(mode="dynamic", correct_bias=False))
    found = diff_plans(as_it_is(snapshot.source), snapshot)
    assert {change.name: change.outcome for change in found} == {
        "middle/w": "newly quantized",
        "conv/w": "newly skipped",
        "logits/w": "newly skipped",
    }


@pytest.mark.parametrize("mode", ["int8", "weight_only"])
def test_files_are_paired_without_their_names(bench, tmp_path, mode):
    other = read_model(bench.export(recipe_of(mode=mode, min_elements=1), tmp_path / "q.tflite"))
    (main,) = other.subgraphs
    nameless = {id: replace(tensor, name="") for id, tensor in main.tensors.items()}
    found = diff_models(
        bench.snapshot.source, other.with_subgraphs([replace(main, tensors=nameless)])
    )
    assert all(change.after for change in found)
    paired = {change.name: other.tensors[change.id] for change in found if change.before}
    assert {"conv/w", "middle/w", "logits/w"} <= paired.keys()
    assert all(tensor.name.removesuffix("_int8") == name for name, tensor in paired.items())
    added = {each.name.split()[0] for each in found.operators if each.before is None}
    assert added <= {"QUANTIZE", "DEQUANTIZE"}
    assert diff_models(other, read_model(tmp_path / "q.tflite")).to_json()["changes"] == []


def test_files_that_differ_only_in_their_values_differ(bench, tmp_path):
    plain, corrected = (
        read_model(bench.export(recipe_of(correct_bias=on), tmp_path / f"{on}.tflite"))
        for on in (False, True)
    )
    found = diff_models(plain, corrected)
    assert found
    assert all(change.name.endswith("/b") and change.cause == "Other values" for change in found)
