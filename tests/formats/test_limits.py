"""Small files that claim to be vast, or that point outside themselves."""

import os
import struct
import subprocess
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from quantlens import Session
from quantlens._util.errors import InputError
from quantlens.formats import limits, read_model
from quantlens.graph import ComputedConstant, Table
from support import litert
from support.models import Net
from support.quantizing import quantize


def relu(folder, shape=(1, 4)):
    net = Net()
    return net.save(folder / "model.tflite", net.add("RELU", [net.input(shape)]))


def assert_refused_cheaply(path, message):
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            read_model(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


class Once:
    """A table that is packed once, however many places hold it."""

    def __init__(self, table):
        self.table, self.offset = table, None

    def Pack(self, builder):
        self.offset = self.offset or self.table.Pack(builder)
        return self.offset


def test_the_docs_list_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8").lower()
    listed = [each for each in vars(limits).values() if isinstance(each, limits.Limit)]
    assert len(listed) > 5
    for what, most, per_file_byte in listed:
        scaled = f", or {per_file_byte} for each byte of the file" if per_file_byte else ""
        assert f"| {what} | {most:,}{scaled} |" in page


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1,) * 17, "17 dimensions"),
        ((2**20, 2**20), "1,099,511,627,776 elements"),
        ((0, 2**30, 2**30, 2**30), "elements"),
    ],
)
def test_a_vast_shape(shape, message, tmp_path):
    assert_refused_cheaply(relu(tmp_path, shape), message)


@pytest.mark.parametrize(
    "name", ["RECORDS", "STRUCTURE_BYTES", "CUSTOM_BYTES", "SIGNATURES", "ATTACHMENTS"]
)
def test_each_plain_count_is_checked(name, tmp_path, monkeypatch):
    net, options = Net(), ComputedConstant.holding(np.zeros(3, np.uint8))
    output = net.add("CUSTOM", [net.input((4,))], custom_name="Mine", custom_options=options)
    path = attach(net.save(tmp_path / "model.tflite", output), "labels", b"cat")
    assert read_model(path).operators["0#0"].custom_options.nbytes == 3
    monkeypatch.setattr(limits, name, limit := getattr(limits, name)._replace(most=0))
    with pytest.raises(InputError, match=f"{limit.what}, and the limit is 0"):
        read_model(path)


def test_a_vector_longer_than_the_file(tmp_path):
    path = relu(tmp_path, (12345, 6))
    shape = struct.pack("<3i", 2, 12345, 6)
    path.write_bytes(path.read_bytes().replace(shape, struct.pack("<I", 2**32 - 1) + shape[4:]))
    assert_refused_cheaply(path, "past the end")


def test_one_long_name_used_many_times(tmp_path):
    model = litert.unpack(path := relu(tmp_path))
    model.subgraphs[0].tensors += [Once(schema.TensorT(name="x" * 100_000))] * 5000
    assert_refused_cheaply(litert.pack(model, path), "bytes of structure, counting each use")


def test_one_tensor_used_many_times_in_a_subgraph_used_many_times(tmp_path):
    model = litert.unpack(path := relu(tmp_path))
    model.subgraphs += [Once(schema.SubGraphT([Once(schema.TensorT())] * 3000))] * 3000
    with pytest.raises(InputError, match="bytes of structure, counting each use"):
        read_model(litert.pack(model, path))


def test_one_buffer_used_by_many_tensors(tmp_path):
    net = Net()
    x, data = net.input((1, 4)), net.tensors[net.weights((500, 500))].data
    for _ in range(300):
        net.tensor((500, 500), data=data)
    assert_refused_cheaply(net.save(tmp_path / "model.tflite", x), "bytes of constants")


def test_buffers_that_overlap(tmp_path):
    model = litert.unpack(path := relu(tmp_path))
    model.buffers += [schema.BufferT(offset=2 + index, size=400) for index in range(20)]
    assert_refused_cheaply(litert.pack(model, path), "buffers overlap")


def test_a_sparse_tensor_that_expands_to_gigabytes(tmp_path):
    def level(last):
        vectors = {"arraySegments": [0, 1], "arrayIndices": [last]}
        fields = {name: Table("Int32Vector", {"values": each}) for name, each in vectors.items()}
        return Table("DimensionMetadata", {"format": 1, **fields})

    net, index = Net(), {"traversalOrder": [0, 1], "dimMetadata": [level(7), level(9)]}
    data = ComputedConstant.holding(np.ones(1, np.float32))
    sparse = net.tensor((30_000, 30_000), data=data, sparsity=Table("SparsityParameters", index))
    path = net.save(tmp_path / "model.tflite", net.add("DENSIFY", [sparse]))
    assert_refused_cheaply(path, "3,600,000,000 bytes of constants")


def nested(folder, depth, calls):
    """Each subgraph calls the next."""
    subgraphs = []
    for index in range(depth):
        net = Net(index)
        x, flag = net.input((4,)), net.constant(True, dtype="bool")
        for _ in range(calls * (index + 1 < depth)):
            x = net.branch(flag, [x], index + 1, index + 1)
        subgraphs.append((net, x))
    (main, output), *others = subgraphs
    return main.save(folder / "model.tflite", output, others=[n.subgraph(x) for n, x in others])


def test_calls_that_go_too_deep_or_multiply(tmp_path, monkeypatch):
    assert len(read_model(nested(tmp_path, 12, 1)).subgraphs) == 12
    with pytest.raises(InputError, match="operators, counting each call"):
        read_model(nested(tmp_path, 12, 5))
    monkeypatch.setattr(limits, "CALL_DEPTH", limits.CALL_DEPTH._replace(most=11))
    with pytest.raises(InputError, match="12 levels of subgraphs"):
        read_model(nested(tmp_path, 12, 1))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("CALL_ONCE", Table("CallOnceOptions", {"initSubgraphIndex": 0})),
        ("STABLEHLO_CASE", Table("StablehloCaseOptions", {"branchSubgraphIndices": [0]})),
        ("STABLEHLO_COMPOSITE", Table("StableHLOCompositeOptions", {})),
    ],
)
def test_any_kind_of_call_that_never_ends(kind, options, tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.add(kind, [net.input((4,))], options=options))
    with pytest.raises(InputError, match="call each other without end"):
        read_model(path)


def attach(path, name, content, method=zipfile.ZIP_DEFLATED, claimed=None):
    with zipfile.ZipFile(path, "a", method) as archive:
        archive.writestr(name, content)
        archive.infolist()[-1].file_size = claimed or len(content)
    return path


@pytest.mark.parametrize(
    ("method", "claimed", "message"),
    [
        (zipfile.ZIP_DEFLATED, 10**9, "1,000,000,000 bytes of attached files"),
        (zipfile.ZIP_DEFLATED, 10, "'labels' cannot be read.*CRC"),
        (zipfile.ZIP_BZIP2, 10, "neither stored nor deflated"),
    ],
)
def test_an_attached_file_that_expands(method, claimed, message, tmp_path):
    path = attach(relu(tmp_path), "labels", bytes(25_000_000), method, claimed)
    assert_refused_cheaply(path, message)


def test_an_attached_name_is_never_a_path(tmp_path, monkeypatch):
    (folder := tmp_path / "inside").mkdir()
    monkeypatch.chdir(folder)
    path, names = relu(folder), ["../escaped", (tmp_path / "absolute").as_posix()]
    for name in names:
        attach(path, name, b"text")
    result = quantize(path, mode="float16")
    assert [(each.name, each.content) for each in result.graph.attachments] == [
        (name, b"text") for name in names
    ]
    assert set(tmp_path.rglob("*")) == {folder, path, result.path}


@pytest.mark.parametrize("place", ["externalBuffers", "externalBufferGroups", "externalBuffer"])
def test_weights_in_another_file_are_refused_before_the_runtime_starts(
    place, tmp_path, monkeypatch
):
    model = litert.unpack(path := relu(tmp_path))
    owner, value = {
        "externalBuffers": (model, [schema.ExternalBufferT(id=1, length=16)]),
        "externalBufferGroups": (model, [schema.ExternalBufferGroupT("../other.bin")]),
        "externalBuffer": (model.subgraphs[0].tensors[0], 1),
    }[place]
    setattr(owner, place, value)
    monkeypatch.delattr(subprocess, "Popen")
    with pytest.raises(InputError, match=r"weights in other files.*with the weights inside"):
        Session(litert.pack(model, path), np.zeros((2, 1, 4), np.float32)).report()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="There are no named pipes here.")
def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "model.tflite")
    with pytest.raises(InputError, match="is a pipe"):
        read_model(tmp_path / "model.tflite")
