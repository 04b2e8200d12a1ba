"""Models with their channels first."""

import random
from dataclasses import replace

import numpy as np
import pytest

from quantlens.graph import Table
from support.cleaning import TO_FIRST, TO_LAST, Untidy, cleaned
from support.lstm import kinds, prepare, refusals
from support.quantizing import quantize
from support.shared import CORPUS, needs_shared


def _with_size(net, x, axis, size):
    return [size if at == axis % 4 else own for at, own in enumerate(net.shape(x))]


def _concatenated(net, x, axis):
    shape = _with_size(net, x, axis, 2 * net.shape(x)[axis])
    options = Table("ConcatenationOptions", {"axis": axis})
    return net.add("CONCATENATION", [x, net.add("TANH", [x])], shape, options)


def _split(net, x, axis):
    x = _concatenated(net, x, axis)
    parts = [net.tensor(_with_size(net, x, axis, net.shape(x)[axis] // 2)) for _ in range(2)]
    net.operator("SPLIT", [net.indices(axis), x], parts, Table("SplitOptions", {"numSplits": 2}))
    return net.add("SUB", parts)


def _sliced(net, x, axis):
    shape = _with_size(net, x, axis, max(net.shape(x)[axis] - 1, 1))
    begin = [int(new != old) for new, old in zip(shape, net.shape(x), strict=True)]
    return net.add("SLICE", [x, net.indices(begin), net.indices(shape)], shape)


def _strided(net, x, axis):
    strides = [2 if at == axis % 4 else 1 for at in range(4)]
    ends = [
        1 if at == axis % 4 else size if size > 0 else 99 for at, size in enumerate(net.shape(x))
    ]
    shape = _with_size(net, x, axis, (net.shape(x)[axis] + 1) // 2)
    options = Table("StridedSliceOptions", {"endMask": 1 << axis % 4})
    return net.add(
        "STRIDED_SLICE", [x, *map(net.indices, ([0] * 4, ends, strides))], shape, options
    )


def _centred(net, x, axis):
    options = Table("ReducerOptions", {"keepDims": True})
    mean = net.add("MEAN", [x, net.indices([axis])], _with_size(net, x, axis, 1), options)
    return net.add("SUB", [x, mean])


def _gathered(net, x, axis):
    options = Table("GatherOptions", {"axis": axis})
    return net.add("GATHER", [x, net.indices([0, 0, 0])], _with_size(net, x, axis, 3), options)


def _along(net, x, axis):
    """A constant that varies along one axis, with no more axes than it needs."""
    return net.constant(net.factors([net.shape(x)[axis]] + [1] * (3 - axis % 4)))


STEPS = {
    "silu": lambda net, x, axis: net.add("MUL", [x, net.add("LOGISTIC", [x])]),
    "scale": lambda net, x, axis: net.add("MUL", [x, _along(net, x, axis)]),
    "prelu": lambda net, x, axis: net.add("PRELU", [x, _along(net, x, axis)]),
    "pad": lambda net, x, axis: net.pad(x, [(0, 0), (0, 1), (1, 2), (2, 0)]),
    "concatenation": _concatenated,
    "split": _split,
    "slice": _sliced,
    "strided slice": _strided,
    "mean": _centred,
    "gather": _gathered,
}


@pytest.mark.parametrize("batch", [1, -1])
@pytest.mark.parametrize("step", STEPS)
def test_only_the_transposes_at_the_edges_stay(tmp_path, step, batch):
    net = Untidy()
    x = net.input((batch, 3, 6, 5))
    for axis in 1, 2, -1:
        x = STEPS[step](net, net.first_conv(x, 4), axis)
    assert kinds(cleaned(tmp_path, net, net.first_conv(x, 2))).count("TRANSPOSE") == 2


@pytest.mark.parametrize("seed", range(60))
def test_any_mixture_gives_the_same_results(tmp_path, seed):
    chance, net = random.Random(seed), Untidy(seed=seed)
    made = [net.input((1, 3, 4, 4))]
    for _ in range(14):
        x = chance.choice(made[-3:])
        twins = [each for each in made if net.shape(each) == net.shape(x)]
        order = chance.choice([TO_FIRST, TO_LAST, (0, 1, 3, 2), (0, 2, 1, 3), (0, 1, 2, 3)])
        _, channels, height, width = net.shape(x)
        match chance.randrange(8):
            case 0 | 1:
                made.append(net.first_conv(x, chance.choice([1, 3, 4])))
            case 2 | 3:
                made.append(net.transpose(x, order))
            case 4:
                made.append(net.add("ADD", [x, chance.choice(twins)]))
            case 5:
                shape = chance.choice(
                    [(1, channels, height * width, 1), (1, width, height, channels)]
                )
                made.append(chance.choice([net.reshape(x, shape), net.softmax(x)]))
            case _:
                made.append(STEPS[chance.choice(list(STEPS))](net, x, chance.choice([1, 2, -1])))
    outputs = dict.fromkeys([made[-1], *chance.sample(made[1:], 2)])
    before = [each.kind for each in net.operators].count("TRANSPOSE")
    assert kinds(cleaned(tmp_path, net, *outputs)).count("TRANSPOSE") <= before


def test_a_head_that_flattens_each_map(tmp_path):
    net = Untidy()
    x = net.transpose(net.input((1, 4, 4, 3)), TO_FIRST)
    maps = [net.reshape(net.first_conv(x, 5), (1, 5, 16)) for _ in range(2)]
    joined = net.concat(maps)
    assert "TRANSPOSE" not in kinds(cleaned(tmp_path, net, net.transpose(joined, (0, 2, 1))))


@pytest.mark.parametrize(("axes", "shape", "left"), [([2, 3], (1, 4), 0), ([2], (1, 4, 5), 1)])
def test_a_reduction_that_drops_its_axes(tmp_path, axes, shape, left):
    net = Untidy()
    x = net.transpose(net.conv(net.input((1, 6, 5, 3)), 4), TO_FIRST)
    mean = net.add("MEAN", [x, net.indices(axes)], shape, Table("ReducerOptions", {}))
    assert kinds(cleaned(tmp_path, net, mean)).count("TRANSPOSE") == left


def test_a_mask_of_infinities_is_permuted(tmp_path):
    net = Untidy()
    mask = np.where(np.eye(6, 5), -np.inf, 0)
    x = net.add("ADD", [net.first_conv(net.input((1, 3, 6, 5)), 4), net.constant(mask)])
    y = net.first_conv(net.add("LOGISTIC", [x]), 2)
    assert kinds(cleaned(tmp_path, net, y)).count("TRANSPOSE") == 2


@pytest.mark.parametrize(("folding", "left"), [(True, 2), (False, 4)])
def test_a_float16_constant_is_permuted_only_once_it_is_folded(tmp_path, folding, left):
    net = Untidy()
    half = net.add("DEQUANTIZE", [net.constant(net.factors((4, 1, 1)), dtype="float16")])
    x = net.add("MUL", [net.first_conv(net.input((1, 3, 6, 5)), 4), half])
    prepared = cleaned(tmp_path, net, net.first_conv(x, 2), fold_constants=folding)
    assert kinds(prepared).count("TRANSPOSE") == left


@pytest.fixture
def net(tmp_path):
    net = Untidy()
    x = net.transpose(net.conv(net.input((1, 6, 5, 3), "x"), 4, "conv"), TO_FIRST, "first")
    x = net.add("GELU", [net.add("ABS", [x], name="abs")], name="gelu")
    net.save(tmp_path / "model.tflite", net.conv(net.transpose(x, TO_LAST, "last"), 2, "y"))
    return net


def test_rules_follow_a_tensor_to_its_new_order(tmp_path, net):
    rules = [{"tensor": "abs", "range": [0, 7]}]
    result = quantize(tmp_path / "model.tflite", net.samples(8), rules)
    assert "TRANSPOSE" not in result.kinds
    assert result.row("abs").became == ["abs/axes_0231"]
    assert result.result("ABS").params.scale == pytest.approx(7 / 255)
    assert result.sqnr() > 25


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ({"tensor": "first", "range": [-1, 1]}, "rule_keeps_tensor"),
        ({"tensor": "first", "mode": "int16x8"}, "rule_keeps_tensor"),
        ({"op": "TRANSPOSE", "mode": "int16x8"}, "rule_keeps_operator"),
    ],
)
def test_a_rule_for_a_transpose_keeps_it(tmp_path, net, rule, code):
    prepared = prepare(tmp_path / "model.tflite", [rule])
    assert (kinds(prepared).count("TRANSPOSE"), refusals(prepared)) == (2, {code})


def test_a_rule_for_every_tensor_keeps_nothing(tmp_path, net):
    prepared = prepare(tmp_path / "model.tflite", [{"tensor": "*", "mode": "dynamic"}])
    assert "TRANSPOSE" not in kinds(prepared)


def test_stored_ranges_still_quantize_the_model(tmp_path, net):
    for id in [id for id, tensor in net.tensors.items() if not tensor.data]:
        net.ranged(id, -6, 6)
    result = quantize(net.save(tmp_path / "ranged.tflite", net.operators[-1].outputs[0]))
    assert (result.float_kinds, "TRANSPOSE" in result.kinds) == ([], False)


def test_integer_transposes_are_left_alone(tmp_path, net):
    for id, tensor in net.tensors.items():
        if not tensor.data:
            net.tensors[id] = replace(tensor, dtype="int32")
    path = net.save(tmp_path / "integer.tflite", net.operators[-1].outputs[0])
    assert kinds(prepare(path)).count("TRANSPOSE") == 2


@needs_shared
def test_yolox():
    assert kinds(prepare(CORPUS / "models" / "yolox_nano_fp16.tflite")).count("TRANSPOSE") == 1
