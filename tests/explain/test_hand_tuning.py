import numpy as np
import pytest

from quantlens import InputError
from quantlens.calibrate import TensorStats
from quantlens.explain import affected, hand_tuning
from quantlens.graph.ranges import Range
from quantlens.recipe import edits
from support.bench import Bench, named
from support.models import classifier, peephole_lstm
from support.quantizing import recipe_of


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(*classifier(tmp_path_factory.mktemp("tuning") / "m.tflite"))


def test_a_range_is_one_rule_however_often_it_is_set(bench):
    snapshot = bench.snapshot
    for name, high in ("conv", 3), ("conv", 2), ("flat", 1):
        snapshot = bench.plan(hand_tuning.with_range(snapshot, bench.id(name), None, high))
    assert [edits.describe(rule) for rule in snapshot.recipe.rules] == ["flat: auto … 1"]
    assert snapshot.decision(bench.id("conv")).range == (0, 1)
    assert hand_tuning.hand_range(snapshot, bench.id("pool")) == ((None, 1), 1)
    assert hand_tuning.without_range(snapshot, bench.id("conv")).rules == ()


def test_a_reset_keeps_what_else_the_rules_say(bench):
    rules = [
        {"tensor": "middle", "range": [0, 1], "per_channel": False},
        {"op": "FULLY_CONNECTED", "range": [0, 2]},
    ]
    middle = bench.id("middle")
    after = bench.plan(hand_tuning.without_range(bench.plan(recipe_of(rules)), middle))
    assert after.decision(middle).range == bench.snapshot.decision(middle).range
    assert after.decision(bench.id("logits")).range == (0, 2)
    assert edits.describe(after.recipe.rules[0]) == "middle: per_channel=false"


def test_an_empty_range_is_refused(bench):
    with pytest.raises(InputError, match="low below high"):
        hand_tuning.with_range(bench.snapshot, bench.id("middle"), 2, 1)


def test_a_repeated_or_glob_like_name_is_selected_by_id(tmp_path):
    snapshot = Bench(
        named(tmp_path / "m.tflite", ["a", "a", "b[0]", "c"])[0], mode="float"
    ).snapshot
    outputs = [operator.outputs[0] for operator in snapshot.graph.operators.values()]
    assert [hand_tuning.selector(snapshot, id) for id in outputs] == [*outputs[:3], "c"]


@pytest.mark.parametrize("name", ["middle", "middle/w"])
def test_the_preview_is_what_the_plan_then_gives(bench, name):
    id = bench.id(name)
    planned = (
        bench.plan(hand_tuning.with_range(bench.snapshot, id, -0.05, 0.1))
        .decision(id)
        .encoding.params
    )
    preview = hand_tuning.preview(bench.snapshot, id, Range(-0.05, 0.1))
    assert (preview.largest_scale, preview.zero_point[0]) == (
        planned.largest_scale,
        planned.zero_point[0],
    )


def test_a_range_is_locked_exactly_where_a_rule_would_do_nothing(bench):
    for id, decision in bench.snapshot.plan.tensors.items():
        after = bench.plan(hand_tuning.with_range(bench.snapshot, id, -0.01, 0.02)).decision(id)
        assert bool(hand_tuning.range_lock(bench.snapshot, id)) == (
            after.encoding == decision.encoding
        ), id
    assert "SOFTMAX" in hand_tuning.range_lock(bench.snapshot, bench.id("scores"))


def test_tied_tensors(bench):
    assert hand_tuning.tied_to(bench.snapshot, bench.id("pool")) == [
        bench.id("conv"),
        bench.id("flat"),
    ]
    assert hand_tuning.tied_to(bench.snapshot, bench.id("middle")) == []


def test_a_percentile_clips_both_tails_but_never_towards_zero():
    both = TensorStats.of(np.linspace(-100, 100, 20001, dtype=np.float32))
    assert hand_tuning.percentile_range(both, 99) == pytest.approx((-98, 98), abs=0.5)
    positive = TensorStats.of(np.linspace(0, 100, 20001, dtype=np.float32))
    assert hand_tuning.percentile_range(positive, 90) == pytest.approx((0, 90), abs=0.5)


def test_the_mode_of_everything_after_a_tensor(bench):
    after = hand_tuning.operators_after(bench.snapshot, bench.id("middle"))
    snapshot = bench.plan(hand_tuning.with_setting(bench.snapshot, after, "mode", "int16x8"))
    snapshot = bench.plan(hand_tuning.with_setting(snapshot, after, "mode", "float"))
    assert [each.mode for each in snapshot.plan.operators.values()] == ["int8"] * 4 + ["float"] * 2
    assert len(snapshot.recipe.rules) == 2
    assert hand_tuning.with_setting(snapshot, after, "mode", None).rules == ()


def test_rules_are_switched_off_replaced_and_removed():
    recipe = recipe_of([{"op": "GELU", "mode": "int16x8"}, {"tensor": "a", "range": [-1, 2.5]}])
    first, second = recipe.rules
    described = [edits.describe(rule) for rule in edits.with_enabled(recipe, 1, False).rules]
    assert described == ["every GELU: mode=int16x8 (off)", "a: −1 … 2.5"]
    assert edits.with_replaced(recipe, 2, first).rules == (first, first)
    assert edits.without_rule(recipe, 1).rules == (second,)


def test_channel_extremes_follow_the_output_channels(bench):
    values = bench.snapshot.tensors[bench.id("conv/w")].values().reshape(8, -1)
    lows, highs = hand_tuning.channel_extremes(bench.snapshot, bench.id("conv/w"))
    np.testing.assert_array_equal([lows, highs], [values.min(1), values.max(1)])
    assert hand_tuning.channel_extremes(bench.snapshot, bench.id("conv")) is None


def test_the_numbers_beside_the_controls(bench, tmp_path):
    counts = affected(bench.snapshot)
    keys = "per_channel", "remove_final_dequantize", "propagate_ranges", "fuse_lstm"
    assert [counts[key] for key in keys] == [3, 1, 0, 0]
    counts = affected(Bench(peephole_lstm(tmp_path / "m.tflite")[0], mode="dynamic").snapshot)
    assert [counts[key] for key in ("min_elements", "per_channel", "weight_bits")] == [3, 1, 1]


@pytest.mark.parametrize("on", [True, False])
def test_derivable_ranges_are_counted_whether_or_not_they_are_derived(bench, on):
    rules = [{"tensor": "conv", "range": [0, 4]}]
    snapshot = Bench(bench.workspace.path, None, rules, propagate_ranges=on).snapshot
    assert affected(snapshot)["propagate_ranges"] == 2
