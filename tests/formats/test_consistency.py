"""Well-formed files that contradict themselves, and odd ones that LiteRT accepts."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from quantlens._util.errors import InputError
from quantlens.formats import read_model, write_model
from quantlens.formats.operands import OPERANDS
from quantlens.formats.schema import schema_for
from quantlens.graph import Operator
from quantlens.ops import OPERATORS
from support import litert
from support.models import Net, classifier, peephole_lstm
from support.quantizing import quantize
from support.sparse import sparse_weights


def changed(path, change):
    model = litert.unpack(path)
    change(model.subgraphs[0], model)
    return litert.pack(model, path)


def setting(find, **fields):
    def change(main, model):
        for name, value in fields.items():
            setattr(find(main), name, value)

    return change


def operator(index, **fields):
    return setting(lambda main: main.operators[index], **fields)


def tensor(index, **fields):
    return setting(lambda main: main.tensors[index], **fields)


def scales(count, zero_points, axis=0):
    return schema.QuantizationParametersT(
        scale=[1.0] * count, zeroPoint=[3] * zero_points, quantizedDimension=axis
    )


@pytest.fixture
def source(tmp_path):
    """Its first operator is a CONV_2D from tensors 0, 1 and 2 to tensor 3."""
    return classifier(tmp_path / "model.tflite")[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (operator(0, inputs=[0]), "CONV_2D #0 cannot have 1 input"),
        (operator(-1, outputs=[]), "SOFTMAX #5 cannot have 0 outputs"),
        (operator(0, inputs=[0, -1, 2]), "lacks its input 1"),
        (operator(0, inputs=[0, 2, 2]), "cannot take the shape 8 as its input 1"),
        (operator(0, inputs=[4, 1, 2]), "reads 'pool' before it is written"),
        (operator(0, inputs=[0, 1, 99]), "refers to tensor 99"),
        (operator(-1, outputs=[3]), "writes 'conv', which has a value"),
        (operator(0, intermediates=[1]), "intermediate that holds another value"),
        (tensor(3, type=schema.TensorType.INT8), "cannot turn float32 into int8"),
        (tensor(2, shape=[4]), "cannot take the shape 4 as its input 2"),
        (tensor(2, shape=[9]), "'conv/b' has fewer bytes"),
        (tensor(3, shape=[-1, 8, 8, 8]), "'conv' has a negative size"),
        (tensor(1, quantization=scales(8, 7)), "8 scales but 7 zero points"),
        (tensor(1, quantization=scales(8, 8, axis=1)), "not the size of its axis 1"),
        (tensor(1, quantization=scales(8, 8, axis=4)), "not the size of its axis 4"),
    ],
)
def test_a_contradiction_is_named(change, message, source):
    with pytest.raises(InputError, match=f"damaged: .*{message}"):
        read_model(changed(source, change))


def test_an_lstm_cannot_have_half_of_a_gate(tmp_path):
    def without_input_bias(main, model):
        main.operators[0].inputs = [-1 if id == 12 else id for id in main.operators[0].inputs]

    with pytest.raises(InputError, match="lacks its input 12"):
        read_model(changed(peephole_lstm(tmp_path / "model.tflite")[0], without_input_bias))


def index(main):
    return main.tensors[0].sparsity


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (setting(index, traversalOrder=[0, 0, 2]), "other dimensions"),
        (setting(index, blockMap=[2]), "other dimensions"),
        (setting(lambda main: index(main).dimMetadata[2], denseSize=3), "do not divide"),
        (setting(lambda main: index(main).dimMetadata[0], denseSize=2**30), "does not fit"),
        (setting(lambda main: index(main).dimMetadata[1].arrayIndices, values=[0, 2]), "not fit"),
        (setting(lambda main: index(main).dimMetadata[1], arraySegments=None), "does not fit"),
        (tensor(0, type=schema.TensorType.FLOAT64), "fewer values"),
    ],
)
def test_a_sparse_index_must_fit(change, message, tmp_path):
    net = Net()
    weights = sparse_weights(net, np.array([[1, 2, 0, 0], [0, 0, 3, 4]], np.float32), block=2)
    path = net.save(tmp_path / "model.tflite", net.add("DENSIFY", [weights]))
    with pytest.raises(InputError, match=f"'sparse' is sparse, but .*{message}"):
        read_model(changed(path, change))


def test_every_operator_that_is_planned_has_its_operands_checked():
    assert OPERATORS.keys() <= OPERANDS.keys()


def test_every_call_in_the_schema_is_known():
    tflite = schema_for("tflite")
    known = {
        name
        for kind in tflite.codes("BuiltinOperator")
        for name in Operator("", kind, (), ()).callee_fields
    }
    tables = {*tflite.codes("BuiltinOptions"), *tflite.codes("BuiltinOptions2")} - {"NONE"}
    assert {name for each in tables for name in tflite.layout(each) if "ubgraph" in name} <= known


@pytest.mark.parametrize("shape", [[], [7]])
def test_an_activation_may_have_a_stale_shape(shape, tmp_path):
    path, data = classifier(tmp_path / "model.tflite")
    result = quantize(changed(path, tensor(3, shape=shape)), data)
    assert result.all_layers_integer and result.sqnr() >= 25


def test_a_variable_may_be_read_before_it_is_written(tmp_path):
    net = Net()
    x, state = net.input((1, 8), "x"), net.tensor((1, 8), "state", is_variable=True)
    total = net.add("ADD", [x, net.times(state, 0.5)])
    net.operator("TANH", [total], [state])
    path = net.save(tmp_path / "model.tflite", net.dense(total, 8))
    result = quantize(path, net.samples(), mode="dynamic", min_elements=0, check=True)
    assert min(result.exported.check.sqnr["builtin"].values()) >= 30


def test_one_zero_point_stands_for_all_and_a_vector_has_one_axis(source):
    graph = read_model(changed(source, tensor(2, quantization=scales(8, 1, axis=3))))
    params = graph.tensors["0:2"].params
    assert (params.zero_point.tolist(), params.axis) == ([3] * 8, 0)


def test_bytes_in_the_flatbuffer_win_over_an_offset(source):
    def with_offset(main, model):
        model.buffers[main.tensors[2].buffer].offset = 64
        model.buffers[main.tensors[2].buffer].size = 32

    before = read_model(source).tensors["0:2"].values()
    after = read_model(changed(source, with_offset)).tensors["0:2"].values()
    np.testing.assert_array_equal(after, before)


def test_a_builtin_operator_has_no_custom_name(source):
    def named(main, model):
        model.operatorCodes[0].customCode = "Conv"

    assert read_model(changed(source, named)).operators["0#0"].label == "CONV_2D #0"


def test_a_stale_signature_is_left_out_with_a_warning(source):
    def stale(main, model):
        model.signatureDefs[0].outputs[0].tensorIndex = 3

    graph = read_model(changed(source, stale))
    assert not graph.signatures
    assert "signature 'serving_default'" in graph.warnings[0]


def test_fields_of_a_newer_schema_get_a_warning(source, monkeypatch):
    def start_with_one_more(builder):
        builder.StartObject(12)
        builder.PrependInt32Slot(11, 7, 0)

    assert not read_model(source).warnings
    monkeypatch.setattr(schema, "TensorStart", start_with_one_more)
    (warning,) = read_model(litert.pack(litert.unpack(source), source)).warnings
    assert "fields in Tensor that the installed schema does not know" in warning
    monkeypatch.setattr(schema, "FullyConnectedOptionsStart", start_with_one_more)
    with pytest.raises(InputError, match="FullyConnectedOptions have fields"):
        read_model(litert.pack(litert.unpack(source), source))


def test_blockwise_scales_keep_their_axis_and_displace_plain_ones(source):
    record = scales(5, 5, axis=3)
    record.detailsType, record.details = 2, schema.BlockwiseQuantizationT(2, -1, 32)
    write_model(
        read_model(changed(source, tensor(1, quantization=record))),
        again := source.with_stem("again"),
    )
    written = litert.unpack(again).subgraphs[0].tensors[1].quantization
    assert (written.scale, written.quantizedDimension, written.details.scales) == (None, 3, 2)


def test_the_list_of_mutated_inputs_grows_with_an_added_bias(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 4)), 4, bias=False))
    changed(path, operator(0, inputs=[0, 1], mutatingVariableInputs=[False, False]))
    written = litert.unpack(quantize(path, mode="int16x8", default_range=(-4, 4)).path)
    dense = written.subgraphs[0].operators[1]
    assert len(dense.inputs) == len(dense.mutatingVariableInputs) == 3
