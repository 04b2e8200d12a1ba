"""A size that is shown is the size of what is written."""

from dataclasses import replace

import pytest

import quantlens
from quantlens.formats import read_model, size, write, write_model
from quantlens.graph import Attachment
from quantlens_resources import EXAMPLE_MODEL


@pytest.mark.parametrize("format", ["tflite", "circle"])
@pytest.mark.parametrize("inline_limit", [write.INLINE_LIMIT, 1000])
@pytest.mark.parametrize("attachments", [None, (), (Attachment("é", b"cat", (2020,) + (1,) * 5),)])
def test_the_count_is_the_file_s_size(format, inline_limit, attachments, tmp_path, monkeypatch):
    for module in size, write:
        monkeypatch.setattr(module, "INLINE_LIMIT", inline_limit)
    graph = replace(read_model(EXAMPLE_MODEL), format=format, attachments=attachments)
    write_model(graph, tmp_path / "out")
    assert size.file_size(graph) == (tmp_path / "out").stat().st_size


def test_a_fix_and_a_c_array_state_their_sizes(tmp_path):
    session = quantlens.Session(EXAMPLE_MODEL)
    session.set(mode="dynamic")
    before = session.export(tmp_path / "before.tflite", check=False).path.stat().st_size
    fix = session.explain("dense/kernel").fixes[0]
    session.apply(fix)
    array = session.export(tmp_path / "after.cc", check=False)
    assert array.bytes == before + fix.bytes == array.path.read_text().count("0x")
    assert array.file_bytes == array.path.stat().st_size
