"""Reading and writing without loss. Sources are packed by the schema's own classes."""

import struct
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from quantlens.formats import read_model, write, write_model
from quantlens.graph import FileConstant, constant
from support import litert
from support.litert import contents
from support.models import Net, classifier
from support.quantizing import opened, quantize
from support.sparse import sparse_weights


def add_metadata(model, name, content):
    model.metadata = [*(model.metadata or []), schema.MetadataT(name, len(model.buffers))]
    model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))


def rewritten(path):
    write_model(read_model(path), path.with_name("again.tflite"))
    return path.with_name("again.tflite")


@pytest.fixture
def source(tmp_path):
    return classifier(tmp_path / "model.tflite")[0]


def test_what_the_engine_does_not_understand_is_carried_through(source):
    model = litert.unpack(source)
    main = model.subgraphs[0]
    model.description, main.debugMetadataIndex = "Größe".encode(), 2
    add_metadata(model, b"TFLITE_METADATA", b"\0\1odd")
    model.operatorCodes.append(schema.OperatorCodeT(32, b"Mine", 3, 32))
    main.operators[1].opcodeIndex = len(model.operatorCodes) - 1
    main.operators[1].customOptions = np.arange(5, dtype=np.uint8)
    main.operators[1].mutatingVariableInputs = [True]
    main.operators[2].builtinOptionsType = schema.BuiltinOptions.ReshapeOptions
    main.operators[2].builtinOptions = schema.ReshapeOptionsT([1, 128])
    model.operatorCodes.append(schema.OperatorCodeT(127, None, 1, 999))
    main.operators[-1].opcodeIndex = len(model.operatorCodes) - 1
    main.tensors[0].shapeSignature, main.tensors[0].hasRank = [-1, 8, 8, 3], True
    main.tensors[0].quantization = schema.QuantizationParametersT([-1.0, -2.0], [3.0, 4.0])
    main.tensors.append(schema.TensorT([2], schema.TensorType.STRING, name=b"unused"))
    variant = schema.VariantSubTypeT([3], schema.TensorType.INT32, True)
    main.tensors.append(schema.TensorT(type=14, name=b"list", variantTensors=[variant]))
    model.subgraphs.append(schema.SubGraphT(name=b"empty"))
    litert.pack(model, source)
    assert contents(rewritten(source)) == contents(source)
    assert contents(quantize(source, mode="float").path) == contents(source)


def test_old_files_fill_only_the_deprecated_code(source):
    kinds, model = litert.operator_kinds(source), litert.unpack(source)
    for code in model.operatorCodes:
        code.builtinCode = 0
    assert litert.operator_kinds(rewritten(litert.pack(model, source))) == kinds


def test_a_code_over_127_is_capped_in_the_old_byte(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.add("GELU", [net.input((1, 4))]))
    (code,) = litert.unpack(path).operatorCodes
    assert (code.builtinCode, code.deprecatedBuiltinCode) == (150, 127)


def test_buffers_lie_on_16_bytes_and_the_first_is_empty(source):
    content = quantize(source, mode="dynamic", min_elements=0).path.read_bytes()
    model = schema.Model.GetRootAs(content)
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
    assert buffers[0].DataLength() == 0
    assert {(each.DataAsNumpy().ctypes.data - start) % 16 for each in buffers[1:]} == {0}


@pytest.mark.parametrize("members", [{"labels.txt": b"cat\ndog", "wörter": b"\0" * 99}, {}])
def test_attached_files_get_offsets_from_the_start_of_the_file(members, source):
    with zipfile.ZipFile(source, "a") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    path = quantize(source, mode="float16").path
    with zipfile.ZipFile(path) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members
    # zipfile forgives stale offsets, so they are read here as a phone's library does.
    content = path.read_bytes()
    (directory,) = struct.unpack_from("<I", content, len(content) - 6)
    assert content[directory : directory + 4] == (b"PK\1\2" if members else b"PK\5\6")
    if members:
        (first,) = struct.unpack_from("<I", content, directory + 42)
        assert content[first : first + 4] == b"PK\3\4"


def test_weights_that_look_like_the_end_of_a_zip_are_weights(tmp_path):
    net = Net()
    lookalike = np.frombuffer(b"PK\5\6" + bytes(range(1, 61)), np.float32)
    output = net.add("ADD", [net.input((16,)), net.constant(lookalike)])
    assert read_model(net.save(tmp_path / "model.tflite", output)).attachments is None


def test_buffers_after_the_flatbuffer_go_out_and_come_in(tmp_path, monkeypatch):
    source, data = classifier(tmp_path / "model.tflite")
    with monkeypatch.context() as patch:
        patch.setattr(write, "INLINE_LIMIT", 4000)
        outside = rewritten(source)
    buffers = litert.unpack(outside).buffers[1:]
    assert all(each.data is None and each.offset > 1 and each.offset % 16 == 0 for each in buffers)
    np.testing.assert_array_equal(litert.run(outside, data), litert.run(source, data))
    assert contents(quantize(outside, mode="float").path) == contents(source)


def test_weights_stay_in_the_file_and_may_be_read_in_any_pieces(source, monkeypatch):
    settings = {"mode": "dynamic", "min_elements": 0, "weight_bits": 4}
    whole = quantize(source, **settings).path.read_bytes()
    assert {type(t.data) for t in read_model(source).tensors.values() if t.data} == {FileConstant}
    monkeypatch.setattr(constant, "CHUNK_BYTES", 1)
    assert quantize(source, **settings).path.read_bytes() == whole


def test_a_shared_buffer_stays_shared_and_whole_for_its_float_reader(tmp_path):
    net = Net()
    x, weights = net.input((32, 32), "x"), net.weights((32, 32))
    twin, addend = (net.tensor((32, 32), data=net.tensors[weights].data) for _ in range(2))
    outputs = net.dense_with(x, weights), net.dense_with(x, twin), net.add("ADD", [x, addend])
    result = quantize(opened(tmp_path, net, *outputs), net.samples(2), mode="dynamic")
    assert result.operand("FULLY_CONNECTED", 1).data is result.operand("FULLY_CONNECTED", 1, 1).data
    np.testing.assert_array_equal(result.operand("ADD", 1).values(), net.tensors[weights].values())
    assert result.sqnr() >= 35


def test_blockwise_scales_follow_their_tensor_when_others_go(tmp_path):
    net = Net()
    half = net.add("DEQUANTIZE", [net.constant(np.ones(64), dtype="float16")], version=3)
    workspace = opened(
        tmp_path, net, net.dense(net.add("ADD", [net.input((1, 64), "x"), half]), 32)
    )
    settings = {"mode": "dynamic", "weight_bits": 4, "block_size": 32, "fold_constants": False}
    blocks = quantize(workspace, to=tmp_path / "blocks.tflite", **settings).path
    assert contents(rewritten(blocks)) == contents(blocks)
    folded = quantize(blocks, net.samples(2), mode="float")
    assert "DEQUANTIZE" not in folded.kinds
    assert folded.sqnr() == np.inf


@pytest.mark.parametrize(
    ("dtype", "block", "unpackers"),
    [("float32", 1, ["DENSIFY"]), ("float16", 4, ["DENSIFY", "DEQUANTIZE"]), ("float32", 4, [])],
)
def test_sparse_weights_survive_and_fold(dtype, block, unpackers, tmp_path):
    net = Net()
    kept = np.repeat(net.random.random((32, 32 // block)) < 0.4, block, axis=1)
    dense = (net.random.normal(size=(32, 32)) * kept).astype(dtype)
    weights = sparse_weights(net, dense, block)
    for kind in unpackers:
        weights = net.add(kind, [weights], dtype=dtype if kind == "DENSIFY" else "float32")
    output = net.dense_with(net.input((1, 32), "x"), weights)
    workspace = opened(tmp_path, net, output, data=net.samples())
    assert contents(rewritten(workspace.path)) == contents(workspace.path)

    folded = quantize(workspace, mode="float")
    np.testing.assert_array_equal(folded.operand("FULLY_CONNECTED", 1).values(), dense)
    result = quantize(workspace)
    assert result.all_layers_integer and result.sqnr() >= 33
    unfolded = quantize(workspace, fold_constants=False)
    assert unfolded.row(output).reason.code == "constant_not_folded"
    assert unfolded.sqnr() == np.inf


def test_metadata_stays_true(source):
    model = litert.unpack(source)
    add_metadata(model, b"min_runtime_version", b"1.5.0".ljust(16, b"\0"))
    add_metadata(model, b"OfflineMemoryAllocation", b"by tensor")
    add_metadata(model, b"TFLITE_METADATA", b"kept")
    graph = quantize(litert.pack(model, source), mode="dynamic").graph
    assert {name: value.read().tobytes() for name, value in graph.metadata} == {
        "min_runtime_version": b"2.17.0".ljust(16, b"\0"),  # Hybrid FULLY_CONNECTED, per channel.
        "TFLITE_METADATA": b"kept",
    }


def test_operator_versions_rise_to_what_the_kernel_needs_and_never_fall(tmp_path):
    net = Net()
    pooled = net.pool(net.conv(net.input((1, 4, 4, 2), "x"), 2))
    output = net.add("TRANSPOSE", [pooled, net.indices([0, 2, 1, 3])], version=4)
    workspace = opened(tmp_path, net, output)
    for mode, versions in ("int8", [1, 3, 2, 4, 2]), ("int16x8", [2, 4, 3, 5, 3]):
        graph = quantize(workspace, mode=mode, default_range=(-4, 4)).graph
        assert [operator.version for operator in graph.operators.values()] == versions
