"""From a file to a `Graph`. The structure is copied out; weights stay where they are."""

import mmap
import os
import struct
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from quantlens.errors import InputError
from quantlens.formats.attachments import read_attachments
from quantlens.formats.consistency import check_consistency
from quantlens.formats.identify import HEAD_BYTES, folder_error, identify
from quantlens.formats.read_subgraph import Damage, SubgraphReader, decoded, item
from quantlens.formats.schema import Schema, schema_for
from quantlens.graph import Constant, FileConstant, Graph, Signature, SourceFile, Subgraph

# What the generated accessors raise when an offset leads outside the file.
_OUT_OF_BOUNDS = (struct.error, IndexError, TypeError, ValueError, OverflowError)
_DATA_FIELD = 4


def read_model(path: Path) -> Graph:
    if path.is_dir():
        raise folder_error(path)
    try:
        with path.open("rb") as stream:
            schema = schema_for(identify(path, stream.read(HEAD_BYTES)))
            status = os.fstat(stream.fileno())
            source = SourceFile(path.resolve(), status.st_size, status.st_mtime_ns)
            mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
            graph = _parse(schema, schema.cls("Model").GetRootAs(mapped), source)
            graph = replace(graph, attachments=read_attachments(stream))
        check_consistency(graph)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except (zipfile.BadZipFile, zlib.error, NotImplementedError) as error:
        raise _damaged(path, f"its attached files cannot be read ({error})") from error
    except Damage as error:
        raise _damaged(path, str(error)) from error
    except _OUT_OF_BOUNDS as error:
        raise _damaged(path, "its structure points past the end of the file") from error
    object.__setattr__(graph, "source", source)
    return graph


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is cut short or damaged: {cause}. Copy or export it again.")


def _each(table: Any, field: str) -> list[Any]:
    return [getattr(table, field)(index) for index in range(getattr(table, field + "Length")())]


def _parse(schema: Schema, model: Any, source: SourceFile) -> Graph:
    def unpacked(table: str, field: str) -> list[Any]:
        return [schema.cls(table + "T").InitFromObj(entry) for entry in _each(model, field)]

    if schema.format == "tflite" and model.ExternalBuffersLength():
        raise InputError(
            f"{source.path} keeps its weights in other files, which Quantlens does not read. "
            "Export it with the weights inside."
        )
    buffers = [_buffer(buffer, source) for buffer in _each(model, "Buffers")]
    reader = SubgraphReader(schema, source, buffers, unpacked("OperatorCode", "OperatorCodes"))
    subgraphs = tuple(
        reader.read(index, subgraph)
        for index, subgraph in enumerate(unpacked("SubGraph", "Subgraphs"))
    )
    if not subgraphs:
        raise Damage("it has no subgraph")
    return Graph(
        subgraphs,
        signatures=tuple(
            _signature(signature, subgraphs)
            for signature in unpacked("SignatureDef", "SignatureDefs")
        ),
        metadata=tuple(
            (decoded(entry.name), item(buffers, entry.buffer, "buffer"))
            for entry in unpacked("Metadata", "Metadata")
        ),
        unnamed_metadata=tuple(item(buffers, i, "buffer") for i in _each(model, "MetadataBuffer")),
        format=schema.format,
        carried={"version": model.Version(), "description": model.Description()},
    )


def _buffer(buffer: Any, source: SourceFile) -> Constant | None:
    if buffer.Offset() > 1:
        offset, size = buffer.Offset(), buffer.Size()
    elif size := buffer.DataLength():
        offset = buffer._tab.Vector(buffer._tab.Offset(_DATA_FIELD))
    else:
        return None
    if offset + size > source.size:
        raise Damage(f"its weights run to byte {offset + size:,}, but it has only {source.size:,}")
    return FileConstant(source, offset, size)


def _signature(signature: Any, subgraphs: tuple[Subgraph, ...]) -> Signature:
    subgraph = item(subgraphs, signature.subgraphIndex, "subgraph")

    def positions(entries: list[Any] | None, edge: tuple[str, ...]) -> dict[str, int]:
        named = {decoded(e.name): f"{subgraph.index}:{e.tensorIndex}" for e in entries or []}
        if not set(named.values()) <= set(edge):
            raise Damage("a signature names a tensor that is not an input or an output")
        return {name: edge.index(id) for name, id in named.items()}

    return Signature(
        decoded(signature.signatureKey),
        subgraph.index,
        positions(signature.inputs, subgraph.inputs),
        positions(signature.outputs, subgraph.outputs),
    )
