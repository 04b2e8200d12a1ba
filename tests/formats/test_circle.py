"""Samsung ONE's format, read back with its own schema."""

from dataclasses import replace

import pytest
from circle_schema import circle

from quantlens._util.errors import JobError
from quantlens.explain import export_warnings
from quantlens.formats import read_model, write_model
from quantlens.graph import Table
from support import litert
from support.models import Net
from support.quantizing import quantize

INSTANCE_NORM = -2


def saved(folder, net, output):
    write_model(replace(net.graph(output), format="circle"), folder / "model.circle")
    return folder / "model.circle"


def unpack(path):
    assert path.read_bytes()[4:8] == b"CIR0"
    return circle.Model.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def normalizing(ranged):
    net = Net()
    x = net.input((1, 4, 4, 3), "x")
    first = net.conv(x, 4)
    operands = [first, net.weights((4,)), net.weights((4,))]
    options = Table("InstanceNormOptions", {"epsilon": 0.25})
    normal = net.add("INSTANCE_NORM", operands, options=options, name="normal")
    output = net.conv(normal, 4)
    for id in (x, first, normal, output) if ranged else ():
        net.ranged(id, -4, 4)
    return net, output


def test_circle_in_gives_circle_out_calibrated_and_checked(tmp_path):
    net = Net()
    features = net.conv(net.input((1, 4, 4, 3), "x"), 4)
    options = Table("BatchMatMulOptions", {"adjY": True})
    output = net.add("BATCH_MATMUL", [features, net.weights((2, 4))], (1, 4, 4, 2), options, "y")
    result = quantize(saved(tmp_path, net, output), net.samples(), check=True)
    assert result.float_kinds == ["BATCH_MATMUL"]  # ONE's runtime has it in float only.
    assert min(each["y"] for each in result.exported.check.sqnr.values()) >= 30
    assert unpack(result.path).subgraphs[0].operators[-1].builtinOptions.adjointRhs


def test_its_own_operators_are_carried_through_and_the_export_is_unchecked(tmp_path):
    net, output = normalizing(ranged=True)
    result = quantize(saved(tmp_path, net, output), net.samples(), mode="uint8", check=True)
    assert result.all_layers_integer
    assert result.row("normal").reason.code == "no_integer_kernel"
    assert result.exported.check.status == "unchecked"
    assert "INSTANCE_NORM" in result.exported.check.message
    model = unpack(result.path)
    operator = model.subgraphs[0].operators[3]
    code = model.operatorCodes[operator.opcodeIndex]
    assert code.builtinCode == code.deprecatedBuiltinCode == INSTANCE_NORM
    assert operator.builtinOptions.epsilon == 0.25


def test_with_no_stored_ranges_the_error_names_the_operator(tmp_path):
    net, output = normalizing(ranged=False)
    with pytest.raises(JobError, match=r"INSTANCE_NORM.*mode=dynamic"):
        quantize(saved(tmp_path, net, output), net.samples())


def test_an_old_file_has_its_negative_code_in_the_deprecated_byte_alone(tmp_path):
    path = saved(tmp_path, *normalizing(ranged=False))
    model = unpack(path)
    for code in model.operatorCodes:
        code.builtinCode = 0
    kinds = [each.kind for each in read_model(litert.pack(model, path, b"CIR0")).operators.values()]
    assert kinds == ["CONV_2D", "INSTANCE_NORM", "CONV_2D"]


def test_conversions_take_the_steps_that_ones_runtime_has(tmp_path):
    net = Net()
    features = net.conv(net.input((1, 4, 4, 3), "x"), 4)
    output = net.concat([net.softmax(features), net.conv(features, 4)], "y")
    source = saved(tmp_path, net, output)
    for mode in "int8", "uint8":
        result = quantize(source, net.samples(), mode=mode, check=True)
        tensors = result.graph.tensors
        steps = [
            (tensors[each.inputs[0]].dtype, tensors[each.outputs[0]].dtype)
            for each in result.operators("QUANTIZE")
        ]
        assert set(steps) == {("float32", "uint8"), ("uint8", "int8"), ("int8", "uint8")}
        assert min(each["y"] for each in result.exported.check.sqnr.values()) >= 28


@pytest.mark.parametrize(
    ("settings", "conv_scales", "dense_scales"),
    [
        ({"mode": "dynamic"}, 4, 1),
        ({"mode": "dynamic", "per_channel": False, "weight_bits": 4}, 4, 1),
        ({"mode": "weight_only", "weight_bits": 4}, 1, 1),
    ],
)
def test_weights_have_the_scales_that_ones_runtime_reads(
    tmp_path, settings, conv_scales, dense_scales
):
    net = Net()
    output = net.dense(net.conv(net.input((1, 4, 4, 3), "x"), 4), 8)
    result = quantize(saved(tmp_path, net, output), min_elements=0, **settings)
    for kind, scales in ("CONV_2D", conv_scales), ("FULLY_CONNECTED", dense_scales):
        weights = result.graph.stored_form(result.operand(kind, 1).id)
        assert (weights.dtype, weights.params.scale.size) == ("int8", scales)


def test_a_mode_that_ones_runtime_lacks_is_written_with_a_warning(tmp_path):
    net = Net()
    output = net.conv(net.input((1, 4, 4, 3), "x"), 4)
    result = quantize(saved(tmp_path, net, output), net.samples(), mode="int16x8")
    assert result.result("CONV_2D").dtype == "int16"
    assert any("ONE's runtime refuses" in each for each in export_warnings(result.exported))


def test_uint8_stands_in_where_ones_runtime_has_no_int8_kernel(tmp_path):
    net = Net()
    output = net.dense(net.conv(net.input((1, 4, 4, 3), "x"), 4), 8, "y")
    result = quantize(saved(tmp_path, net, output), net.samples(), check=True)
    assert result.result("CONV_2D").dtype == "int8"
    assert result.result("FULLY_CONNECTED").dtype == "uint8"
    assert any("no int8 FULLY_CONNECTED" in each for each in export_warnings(result.exported))
    assert min(each["y"] for each in result.exported.check.sqnr.values()) >= 30
