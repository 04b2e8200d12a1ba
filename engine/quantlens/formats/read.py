"""From a file to a `Graph`. The structure is copied out; weights stay where they are."""

import mmap
import os
import stat
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from quantlens._util.errors import InputError
from quantlens.formats.attachments import read_attachments
from quantlens.formats.consistency import check_consistency
from quantlens.formats.decode import Decoder
from quantlens.formats.identify import HEAD_BYTES, identify, no_file_error
from quantlens.formats.refusals import Damage, Unsupported
from quantlens.formats.schema import schema_for
from quantlens.formats.unpack import Unpacker
from quantlens.graph import Graph, SourceFile


def read_model(path: Path) -> Graph:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe could wait for ever.
            raise no_file_error(path)
        with path.open("rb") as stream:
            return _read(path, stream)
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except Damage as error:
        message = f"{path} is cut short or damaged: {error}. Copy or export it again."
        raise InputError(message) from error
    except Unsupported as error:
        raise InputError(f"Cannot open {path}: {error}.") from error


def _read(path: Path, stream: BinaryIO) -> Graph:
    schema = schema_for(identify(path, stream.read(HEAD_BYTES)))
    status = os.fstat(stream.fileno())
    source = SourceFile(path.resolve(), status.st_size, status.st_mtime_ns)
    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        graph = Unpacker(Decoder(schema, content, source)).graph()
    graph = replace(graph, attachments=read_attachments(stream))
    object.__setattr__(graph, "source", source)
    check_consistency(graph, source.size)
    return graph
