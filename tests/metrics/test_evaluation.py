import math

import numpy as np
import pytest

from quantlens._util.errors import Cancelled
from quantlens._util.progress import Progress
from quantlens.explain import layer_errors, layer_errors_between
from quantlens.formats import read_model
from quantlens.recipe import Settings
from support import litert
from support.bench import Bench, named
from support.models import Net, classifier
from support.quantizing import recipe_of
from support.shared import CASES, needs_shared


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    model, data = classifier(tmp_path_factory.mktemp("evaluation") / "m.tflite")
    labels = litert.run(model, data)[0].argmax(-1).reshape(-1)
    labels[:8] = (labels[:8] + 1) % 4
    return Bench(model, data | {"y": labels}, weight_bits=4), data, labels


def test_outputs_and_top1_agree_with_running_the_export(labelled, tmp_path):
    bench, data, labels = labelled
    errors = bench.workspace.evaluate(bench.snapshot, Settings(hold_out=0), Progress())
    (expected,) = litert.run(bench.workspace.path, data)
    (actual,) = litert.run(bench.export(bench.snapshot.recipe, tmp_path / "q.tflite"), data)
    assert errors.sqnr == pytest.approx(litert.sqnr(expected, actual))
    assert errors.outputs[0].largest == pytest.approx(np.abs(expected - actual).max())
    assert errors.top1.reference == 0.75
    assert errors.top1.other == (actual.argmax(-1).reshape(-1) == labels).mean()


def test_the_source_runs_once_unless_that_was_cancelled(labelled):
    bench, stages = labelled[0], []
    workspace = bench.workspace.with_data(labelled[1])
    cancelling = Progress(lambda *_: cancelling.cancel())
    with pytest.raises(Cancelled):
        workspace.evaluate(bench.snapshot, Settings(hold_out=0), cancelling)
    progress = Progress(lambda stage, *_: stages.append(stage))
    first, second = (
        workspace.evaluate(bench.snapshot, Settings(hold_out=0), progress) for _ in range(2)
    )
    assert first == second
    assert (stages.count("Running the source"), stages.count("Evaluating")) == (32, 64)


def test_a_layers_own_error_is_apart_from_what_has_built_up(tmp_path):
    model, data = named(tmp_path / "m.tflite", ["clipped", "plain", "in_float"])
    rules = [{"tensor": "clipped", "range": [-0.3, 0.3]}, {"tensor": "in_float", "mode": "float"}]
    rules.append({"tensor": "plain", "mode": "int16x8"})
    bench = Bench(model, data, rules, correct_bias=False)
    clipped, _, in_float = layer_errors(bench.snapshot, bench.dataset, Progress())
    assert clipped.own == clipped.total < 10
    assert in_float.total < 10
    assert in_float.own == math.inf


def test_a_file_measures_the_same_as_its_plan(labelled, tmp_path):
    bench = labelled[0]
    snapshot = bench.plan(recipe_of(input_type="uint8", output_type="int8"))
    other = read_model(bench.export(snapshot.recipe, tmp_path / "q.tflite"))
    layers = layer_errors_between(
        snapshot.source, other, bench.dataset, snapshot.recipe.settings, Progress()
    )
    assert layers == layer_errors(snapshot, bench.dataset, Progress())
    assert [each.name for each in layers] == ["conv", "pool", "flat", "middle", "logits", "scores"]
    assert all(each.own > 25 for each in layers)


def test_inputs_and_outputs_in_another_order_are_matched_by_name(tmp_path):
    def model(order):
        net = Net()
        inputs = {name: net.input((1, 4), name) for name in order}
        results = {
            "a": net.add("ABS", [inputs["a"]], name="abs"),
            "b": net.add("NEG", [inputs["b"]], name="neg"),
        }
        return net.save(tmp_path / f"{order}.tflite", *map(results.get, order)), net.samples(4)

    bench, other = Bench(*model("ab"), mode="float"), read_model(model("ba")[0])
    settings = bench.snapshot.recipe.settings
    errors = bench.workspace.evaluate(other, settings, Progress())
    assert [(each.name, each.sqnr) for each in errors.outputs] == [
        ("abs", math.inf),
        ("neg", math.inf),
    ]


@needs_shared
@pytest.mark.parametrize("case", ["keras_gru_while", "branch_in_loop", "variable_state"])
def test_layers_inside_loops_and_behind_variables_are_isolated(case):
    bench = Bench(CASES / f"{case}.tflite", CASES / f"{case}.npz")
    kinds = ("FULLY_CONNECTED", "CONV_2D")
    wanted = {op.id for op in bench.snapshot.graph.operators.values() if op.kind in kinds}
    own = {
        each.operator: each.own for each in layer_errors(bench.snapshot, bench.dataset, Progress())
    }
    assert wanted
    assert all(25 < own[id] < 70 for id in wanted)


@needs_shared
def test_a_mask_that_saturates_by_design_is_no_error():
    bench = Bench(CASES / "attention_mask.tflite", CASES / "attention_mask.npz")
    assert min(each.total for each in layer_errors(bench.snapshot, bench.dataset, Progress())) > 20
