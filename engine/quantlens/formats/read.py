"""From a file to a `Graph`. The structure is copied out; weights stay where they are."""

import mmap
import stat
from dataclasses import replace
from pathlib import Path

from quantlens.formats.attachments import read_attachments
from quantlens.formats.bundles import read_bundle, split_path
from quantlens.formats.consistency import check_consistency
from quantlens.formats.decode import Decoder
from quantlens.formats.identify import HEAD_BYTES, identify, no_file_error
from quantlens.formats.refusals import refusing
from quantlens.formats.schema import schema_for
from quantlens.formats.unpack import Unpacker
from quantlens.graph import Graph, SourceFile, SourcePart


def read_model(path: Path) -> Graph:
    """The path may be that of a bundle with one model, or lead through a bundle to any of them."""
    file, name = split_path(path)
    if bundle := read_bundle(file):
        member = bundle.model(name)
        with refusing(file):
            member.verify()
        return _read(member.source.path, member.source)
    with refusing(path):
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe could wait for ever.
            raise no_file_error(path)
        source = SourceFile.at(path.resolve())
    return _read(path, source)


def read_counterpart(path: Path, model: Graph) -> Graph:
    """Another form of a model. In a bundle of several, that is the one of the same name."""
    source = model.source
    if isinstance(source, SourcePart) and (bundle := read_bundle(path)) and len(bundle.models) > 1:
        path /= source.path.relative_to(source.bundle.path)
    return read_model(path)


def _read(path: Path, source: SourceFile) -> Graph:
    file, start = (source.bundle, source.start) if isinstance(source, SourcePart) else (source, 0)
    with refusing(path), source.open() as stream, file.open() as whole:
        schema = schema_for(identify(path, stream.read(HEAD_BYTES)))
        with (
            mmap.mmap(whole.fileno(), 0, access=mmap.ACCESS_READ) as mapped,
            memoryview(mapped)[start : start + source.size] as content,
        ):
            graph = Unpacker(Decoder(schema, content, source)).graph()
        graph = replace(graph, attachments=read_attachments(stream))
        object.__setattr__(graph, "source", source)
        check_consistency(graph, source.size)
    return graph
