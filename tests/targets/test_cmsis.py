"""What `benchmarks/cmsis.py` taught of CMSIS-NN's kernels, held against the plan."""

import pytest

from quantlens._util.progress import Progress
from quantlens.explain import warnings_of
from quantlens.formats import write_model
from quantlens.graph import Table
from quantlens.targets.micro import MICRO
from quantlens.workspace import Workspace
from quantlens.workspace.unsupported import unsupported
from support import litert, lstm, random_forms
from support.forms import FORMS, SAME, VALID
from support.models import RELU, Net
from support.operators import lstm_operands
from support.quantizing import measured, opened, quantize, recipe_of

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def for_board(folder, net, *outputs, rules=(), **settings):
    settings = {"target": "tflm", "default_range": [-8, 8], "min_elements": 0} | settings
    return quantize(opened(folder, net, *outputs), net.samples(4), rules, **settings)


def inner_kinds(result):
    return [kind for kind in result.kinds if "QUANTIZE" not in kind]


def reasons(result):
    plan = result.snapshot.plan
    return " ".join(r.message(str) for each in plan.operators.values() for r in each.reasons)


def upsampling(net, taps, strides=(2, 2), depth=4, activation=0):
    shape = (1, 5 * strides[0], 5 * strides[1], 3)
    inputs = [net.indices(shape), net.weights((3, *taps, depth)), net.input((1, 5, 5, depth), "x")]
    fields = {"strideH": strides[0], "strideW": strides[1], "fusedActivationFunction": activation}
    return net.add(
        "TRANSPOSE_CONV", inputs, shape, Table("TransposeConvOptions", fields), "y", version=4
    )


def convolution(net, shape, filters, width, **fields):
    inputs = [net.input(shape, "x"), net.weights(filters, "w"), net.weights(filters[:1], scale=0.1)]
    options = Table("Conv2DOptions", {"strideH": 1, "strideW": 1} | fields)
    return net.add("CONV_2D", inputs, (*shape[:2], width, filters[0]), options, "y")


def grouped(net, groups=2):
    return convolution(net, (1, 5, 5, 2 * groups), (3 * groups, 3, 3, 2), 5)


def fused_lstm(net, steps, **fields):
    inputs = [net.input((1, steps, 8), "x"), *lstm_operands(net, 8)]
    options = Table("UnidirectionalSequenceLSTMOptions", {"fusedActivationFunction": 4} | fields)
    return net.add(LSTM, inputs, (1, steps, 16), options)


@pytest.mark.parametrize(
    "make", [*random_forms.LAYERS, *random_forms.OTHERS], ids=lambda f: f.__name__
)
def test_a_rewritten_graph_computes_what_its_source_does(tmp_path, make):
    for seed in range(12):
        net = Net(seed=seed)
        workspace, data = opened(tmp_path, net, make(net)), net.samples(2)
        for mode in "int8", "int16x8":
            graph = workspace.snapshot(recipe_of(target="tflm", mode=mode)).prepared.graph
            if graph is not workspace.source:
                write_model(graph, tmp_path / "rewritten.tflite")
                paths = workspace.path, tmp_path / "rewritten.tflite"
                assert litert.worst_sqnr(*paths, data, ["builtin"]) > 100


@pytest.mark.parametrize(
    ("form", "is_cropped"),
    [
        ({"taps": (4, 4)}, True),
        ({"taps": (5, 5)}, True),
        ({"taps": (5, 5), "strides": (3, 3), "depth": 32}, True),
        ({"taps": (3, 3)}, False),
        ({"taps": (6, 6)}, False),
        ({"taps": (4, 4), "depth": 17}, False),
    ],
    ids=str,
)
def test_padding_that_is_no_whole_stride_is_cut_off_afterwards(tmp_path, form, is_cropped):
    net = Net()
    result = for_board(tmp_path, net, upsampling(net, **form))
    assert inner_kinds(result) == ["TRANSPOSE_CONV", *["SLICE"] * is_cropped]
    assert result.operators("TRANSPOSE_CONV")[0].option("padding") == (
        VALID if is_cropped else SAME
    )
    assert result.float_kinds == [] and result.sqnr() > 20


def test_a_transposed_convolution_that_would_overrun_its_buffer_stays_float(tmp_path):
    net = Net()
    result = for_board(tmp_path, net, upsampling(net, (1, 1), strides=(1, 2)))
    assert result.float_kinds == ["TRANSPOSE_CONV"] and "overruns" in reasons(result)


@pytest.mark.parametrize("mode", ["int8", "int16x8"])
@pytest.mark.parametrize("activation", [RELU, 2, 3])
def test_a_transposed_convolution_s_activation_follows_it(tmp_path, mode, activation):
    net = Net()
    workspace = measured(tmp_path, net, upsampling(net, (3, 3), activation=activation))
    on_litert = quantize(workspace, mode=mode).result("TRANSPOSE_CONV").params
    result = quantize(workspace, target="tflm", mode=mode, strict=True)
    clamps = ["MAXIMUM"] if activation == RELU else ["MAXIMUM", "MINIMUM"]
    assert inner_kinds(result) == ["TRANSPOSE_CONV", *clamps]
    assert result.result("TRANSPOSE_CONV").params == result.result(clamps[-1]).params == on_litert


def test_groups_are_taken_apart_in_int16_and_keep_8_bits(tmp_path):
    net = Net()
    y = grouped(net, 12)
    wide = for_board(tmp_path, net, y, mode="int16x8")
    assert wide.kinds.count("CONV_2D") == 12 and wide.float_kinds == [] and wide.sqnr() > 35
    assert max(len(each.inputs) for each in wide.operators("CONCATENATION")) == 10
    narrow = for_board(tmp_path, net, y, weight_bits=4)
    assert inner_kinds(narrow) == ["CONV_2D"] and narrow.operand("CONV_2D", 1).dtype == "int8"
    assert "weights_for_target" in narrow.codes("w")


def test_a_rule_for_an_output_holds_for_all_that_now_makes_it(tmp_path):
    net = Net()
    result = for_board(tmp_path, net, grouped(net, 12), rules=[{"tensor": "y", "mode": "int16x8"}])
    assert {result.result("CONV_2D", nth).dtype for nth in range(12)} == {"int16"}


def test_statistics_from_before_a_rewrite_are_enough(tmp_path):
    net, saved = Net(), tmp_path / "saved.stats"
    workspace = measured(tmp_path, net, upsampling(net, (4, 4), activation=RELU))
    workspace.save_statistics(recipe_of(), saved, Progress())
    without_data = Workspace(workspace.path, stats=[saved])
    result = quantize(without_data, workspace.data.columns, target="tflm", strict=True)
    assert inner_kinds(result) == ["TRANSPOSE_CONV", "SLICE", "MAXIMUM"] and result.sqnr() > 30


def test_the_npu_gets_its_operators_whole(tmp_path):
    net = Net()
    y = upsampling(net, (4, 4), activation=RELU)
    assert for_board(tmp_path, net, y, target="ethos_u").kinds == ["TRANSPOSE_CONV"]
    net = Net()
    on_cpu = for_board(tmp_path, net, upsampling(net, (5, 5), (3, 3)), target="ethos_u")
    assert on_cpu.kinds == ["TRANSPOSE_CONV", "SLICE"]


@pytest.mark.parametrize(
    ("size", "taps", "padding", "width", "before"),
    [(12, 3, VALID, 5, ["SLICE"]), (12, 5, SAME, 6, ["PAD"]), (12, 3, SAME, 6, [])],
)
def test_a_strided_row_ends_where_its_last_window_does(
    tmp_path, size, taps, padding, width, before
):
    net = Net()
    y = convolution(net, (1, 1, size, 4), (3, 1, taps, 4), width, strideW=2, padding=padding)
    result = for_board(tmp_path, net, y)
    assert inner_kinds(result) == [*before, "CONV_2D"] and result.float_kinds == []


def test_a_row_beyond_16_bits_stays_float(tmp_path):
    net = Net()
    result = for_board(tmp_path, net, convolution(net, (1, 1, 2**16, 1), (1, 1, 3, 1), 2**16))
    assert result.float_kinds == ["CONV_2D"] and "65,535" in reasons(result)


def test_an_int16_dense_layer_has_one_scale(tmp_path):
    net = Net()
    result = for_board(tmp_path, net, net.dense(net.input((1, 8), "x"), 4), mode="int16x8")
    assert result.operand("FULLY_CONNECTED", 1).params.scale.size == 1


def test_an_int8_dense_layer_on_a_sequence_never_has_one_scale(tmp_path):
    net = Net()
    y = net.dense(net.dense(net.input((1, 3, 8), "x"), 4), 1)
    result = for_board(tmp_path, net, y, per_channel=False)
    assert result.operand("FULLY_CONNECTED", 1).params.scale.size == 4
    assert result.result("FULLY_CONNECTED", 1).shape == (3, 1) and result.sqnr() > 15


def test_int8_moves_have_at_most_four_axes(tmp_path):
    net = Net()
    y = FORMS["TRANSPOSE of five axes"](net)
    y = net.add("PAD", [y, net.indices([[1, 0]] * 5)], [size + 1 for size in net.shape(y)])
    result = for_board(tmp_path, net, y)
    moves = [*result.operators("TRANSPOSE"), *result.operators("PAD")]
    assert max(len(result.graph.tensors[each.outputs[0]].shape) for each in moves) == 4
    assert result.float_kinds == [] and result.sqnr() > 30
    assert inner_kinds(for_board(tmp_path, net, y, mode="int16x8")) == ["TRANSPOSE", "PAD"]


@pytest.mark.parametrize(("length", "floats"), [(511, []), (512, ["SOFTMAX"])])
def test_a_softmax_that_a_flat_input_would_overflow_stays_float(tmp_path, length, floats):
    net = Net()
    scores, forced = net.softmax(net.input((1, length), "x")), {"op": "SOFTMAX", "mode": "int8"}
    assert for_board(tmp_path, net, scores, rules=[forced]).float_kinds == floats


def test_an_int16_softmax_of_one_value_stays_float(tmp_path):
    net = Net()
    result = for_board(tmp_path, net, net.softmax(net.input((3, 1), "x")), mode="int16x8")
    assert result.float_kinds == ["SOFTMAX"]


def test_a_cell_is_fused_only_from_zeros_and_with_its_cell_state_unread(tmp_path):
    def prepared(net, *outputs, **settings):
        return lstm.prepare(net.save(tmp_path / "cell.tflite", *outputs), target="tflm", **settings)

    net, (h, _) = lstm.single_cell(lstm.Cell())
    assert lstm.refusals(prepared(net, h, mode="int8")) == {"lstm_state_lost"}
    assert LSTM in lstm.kinds(prepared(net, h, mode="float"))

    net = Net()
    hidden, c = lstm.unroll(net, lstm.Cell(), lstm.frames(net, net.input((1, 3, 5), "x"), 1))
    assert LSTM in lstm.kinds(prepared(net, hidden[-1], mode="int8"))
    assert lstm.refusals(prepared(net, hidden[-1], c, mode="int8")) == {"lstm_state_lost"}


def test_a_cell_that_is_given_its_state_keeps_16_bits_of_it(tmp_path):
    net = Net()
    x, h = net.input((1, 5), "x"), net.input((1, 4), "h")
    c = net.reshape(net.input((4,), "c"), (1, 4), "rows")
    h, c = lstm.Cell().step(net, x, h, c)
    data = net.samples(64)
    data["c"][::8] *= 20
    workspace = opened(tmp_path, net, h, net.reshape(c, (4,)), data=data)
    result = quantize(workspace, target="tflm", strict=True)
    assert LSTM not in result.kinds and result.sqnr() > 35
    assert {result.result("RESHAPE", nth).dtype for nth in (0, -1)} == {"int16"}


@pytest.mark.parametrize(
    ("steps", "stream", "is_integer"),
    [(4, "auto", True), (4, True, False), (1, "auto", False), (1, False, True)],
)
def test_an_lstm_whose_state_lasts_stays_float(tmp_path, steps, stream, is_integer):
    net = Net()
    result = for_board(tmp_path, net, fused_lstm(net, steps), data_stream=stream)
    assert result.float_kinds == ([] if is_integer else [LSTM])
    assert ("starts from zeros" in reasons(result)) != is_integer
    assert ("data_stream=true" in " ".join(warnings_of(result.snapshot))) == (
        steps > 1 and is_integer
    )


def test_a_fused_lstm_reads_no_unpacked_weights(tmp_path):
    net = Net()
    assert for_board(tmp_path, net, fused_lstm(net, 4), mode="weight_only").kinds == [LSTM]
    net, results = lstm.single_cell(lstm.Cell())
    result = for_board(tmp_path, net, *results, mode="dynamic")
    assert lstm.refusals(result.snapshot.prepared) == {"lstm_float_weights"}
    assert "DEQUANTIZE" in result.kinds


def test_an_lstm_of_another_activation_is_refused(tmp_path):
    net = Net()
    (misfit,) = unsupported(
        for_board(tmp_path, net, fused_lstm(net, 4, fusedActivationFunction=RELU)).snapshot
    ).all
    assert misfit.is_refused and "tanh" in misfit.message


@pytest.mark.parametrize("settings", [{"mode": "int16x8"}, {"weight_bits": 4}], ids=str)
def test_a_source_that_is_already_in_such_a_form_is_refused(tmp_path, settings):
    net = Net()
    path = for_board(tmp_path, net, grouped(net), target="litert", **settings).path
    result = Workspace(path).snapshot(recipe_of(target="tflm", mode="float")).result
    assert [each.kind for each in result.operators.values() if MICRO.refusal(each, result)] == [
        "CONV_2D"
    ]
