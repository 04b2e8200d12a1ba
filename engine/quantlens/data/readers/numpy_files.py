"""NumPy's files, read a sample at a time."""

import io
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from quantlens._util.errors import InputError, QuantlensError
from quantlens.data.storage import LazyArray, Reader, Spool, file_reader, opening, source_file
from quantlens.graph import Array
from quantlens.graph.constant import CHUNK_BYTES, SourceFile

ONLY_INPUT = "x"
FORMS = "Data is an .npz, .npy, .csv or .txt file, or a folder of images, recordings or .npy files."

_ZIP_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of two fields that follow it.
_MOST_HEADER = 1 << 14
_TILE = 1 << 20  # Elements that are transposed at once.
# zipfile raises RuntimeError for a password, and for a method that it lacks.
_DAMAGE = (ValueError, EOFError, RuntimeError, SyntaxError, TypeError, TokenError)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype[Any]
    end: int


def read_arrays(path: Path) -> dict[str, LazyArray]:
    """The arrays of an .npz file by name, or that of an .npy file."""
    source = source_file(path)
    with _reading(path), source.open() as stream:
        if stream.read(2) != b"PK":
            header = _header(stream, source.size, path)
            return {ONLY_INPUT: _lazy_array(source, header, file_reader(source, header.end), False)}
        with zipfile.ZipFile(stream) as archive:
            arrays = {
                member.filename.removesuffix(".npy"): _member(source, stream, archive, member, path)
                for member in archive.infolist()
                if member.filename.endswith(".npy") and not member.filename.startswith("__MACOSX")
            }
    if not arrays:
        raise InputError(f"{path} is a zip file that holds no NumPy arrays. {FORMS}")
    return arrays


def read_sample(path: Path) -> Array:
    """An .npy file that is one sample."""
    with _reading(path), path.open("rb") as stream:
        shape, column_major, dtype, _ = _header(stream, path.stat().st_size, path)
        return np.ndarray(shape, dtype, stream.read(), order="F" if column_major else "C")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with opening(path):
            yield
    except QuantlensError:
        raise
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error, struct.error) as error:
        raise InputError(f"{path} is cut short or damaged ({error}). Save it again.") from error


def _header(stream: IO[bytes], size: int, path: Path) -> _Header:
    """Reads a header of bounded length, and leaves the stream at the array's values."""
    stream.seek(0)
    head = io.BytesIO(stream.read(_MOST_HEADER))
    if not head.getvalue().startswith(npy.MAGIC_PREFIX):
        raise InputError(f"{path} is {'not a NumPy file' if size else 'empty'}. {FORMS}")
    is_first = npy.read_magic(head) == (1, 0)
    read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    header = _Header(*read(head), head.tell())
    stream.seek(header.end)
    if header.dtype.hasobject:
        raise InputError(
            f"{path} holds pickled objects, which can run code. Save plain numeric arrays; "
            "samples that differ in size can be a folder of .npy files."
        )
    if not all(0 <= length < 1 << 48 for length in header.shape) or not header.dtype.itemsize:
        raise ValueError("its header describes no array")
    if (lack := header.end + math.prod(header.shape) * header.dtype.itemsize - size) > 0:
        raise EOFError(f"{lack:,} bytes are missing")
    return header


def _member(
    source: SourceFile,
    stream: IO[bytes],
    archive: zipfile.ZipFile,
    member: zipfile.ZipInfo,
    path: Path,
) -> LazyArray:
    """One array of an .npz file. A compressed one is unpacked, since it allows no seeking."""
    unpacked = None if member.compress_type == zipfile.ZIP_STORED else Spool()
    with archive.open(member) as content:
        header = _header(content, member.file_size, path)
        while piece := content.read(CHUNK_BYTES):  # Reaching the end checks the CRC.
            if unpacked:
                unpacked.write(piece)
        if content.tell() != member.file_size:
            raise EOFError(f"{member.filename} is shorter than it claims")
    if unpacked:
        return _lazy_array(source, header, unpacked.read, True)
    stream.seek(member.header_offset)
    lengths = _ZIP_HEADER.unpack(stream.read(_ZIP_HEADER.size))
    start = stream.tell() + sum(lengths) + header.end
    return _lazy_array(source, header, file_reader(source, start), False)


def _lazy_array(source: SourceFile, header: _Header, read: Reader, is_copy: bool) -> LazyArray:
    shape = header.shape or (0,)  # A lone number has no axis that counts samples.
    if header.column_major:
        rows = _transposed(read, math.prod(shape[1:]), shape[0], header.dtype.itemsize)
        return LazyArray(rows.read, shape, header.dtype, "F", source)
    return LazyArray(read, shape, header.dtype, "C", source if is_copy else None)


def _transposed(read: Reader, places: int, samples: int, size: int) -> Spool:
    """A column-major file spreads each sample over its whole length; this gathers them."""
    spool = Spool()
    if not places * samples:
        return spool
    across = min(samples, max(math.isqrt(_TILE), _TILE // places))
    down = _TILE // across
    for first, top in product(range(0, samples, across), range(0, places, down)):
        width, height = min(across, samples - first), min(down, places - top)
        if width == samples:
            content = read(top * samples * size, height * width * size)
        else:
            offsets = ((place * samples + first) * size for place in range(top, top + height))
            content = b"".join(read(offset, width * size) for offset in offsets)
        tile = np.frombuffer(content, f"V{size}").reshape(height, width).T
        for sample, part in enumerate(tile, start=first):
            spool.write(part.tobytes(), (sample * places + top) * size)
    return spool
