"""Statistics on disk: a NumPy archive, with each field of all the tensors in one array."""

import hashlib
import json
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

import numpy as np

from quantlens._util.errors import InputError
from quantlens._util.files import Writer
from quantlens.calibrate.stats.channels import ChannelStats
from quantlens.calibrate.stats.histogram import Histogram
from quantlens.calibrate.stats.tensor_stats import Stats, TensorStats, merge
from quantlens.graph import Array, SourceFile, TensorId
from quantlens.graph.ranges import Range

FORMAT = 1

_TYPES = {
    "ranges": np.float64,  # Two for each tensor.
    "sizes": np.int64,  # Four for each tensor: its NaNs, bins, channels and rows.
    "keys": np.uint16,
    "counts": np.int64,
    "sums": np.float64,
    "lows": np.float32,
    "highs": np.float32,
}
_MOST_COUNT = 1 << 46  # So that no sum over a tensor's bins overflows.
_DAMAGE = (
    *(ValueError, KeyError, TypeError, EOFError, OverflowError, MemoryError, RuntimeError),
    *(SyntaxError, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


@dataclass(frozen=True)
class Calibration:
    stats: Stats
    samples: int
    unreached: frozenset[TensorId] = frozenset()  # They were watched, but no sample came there.
    data_settings: tuple[str, ...] = ()  # As KEY=VALUE, where they were not the defaults.

    @classmethod
    def merged(cls, parts: Iterable["Calibration"]) -> "Calibration":
        """A tensor that one part did not watch is left out, since its range would be too narrow."""
        parts = list(parts)
        watched = frozenset.intersection(*(each.unreached.union(each.stats) for each in parts))
        stats = {id: own for id, own in merge(p.stats for p in parts).items() if id in watched}
        settings = dict.fromkeys(line for each in parts for line in each.data_settings)
        samples = sum(each.samples for each in parts)
        return cls(stats, samples, watched.difference(stats), tuple(settings))


def fingerprint(model: SourceFile) -> str:
    with model.open() as stream:
        return hashlib.file_digest(cast(BufferedReader, stream), "sha256").hexdigest()


def write_calibration(
    calibration: Calibration, model: SourceFile, writer: Writer, target: Path
) -> None:
    header = {
        "format": FORMAT,
        "model": {"name": model.path.name, "sha256": fingerprint(model)},
        "samples": calibration.samples,
        "data_settings": calibration.data_settings,
        "tensors": list(calibration.stats),
        "unreached": sorted(calibration.unreached),
    }
    rows = [_fields(each) for each in calibration.stats.values()]
    arrays: dict[str, Any] = {
        name: np.concatenate([np.empty(0), *(row[name] for row in rows)]).astype(dtype)
        for name, dtype in _TYPES.items()
    }
    with writer.replacing(target) as draft, draft.open("wb") as stream:
        np.savez_compressed(stream, header=np.bytes_(json.dumps(header)), **arrays)


def read_calibrations(paths: Iterable[Path], model: SourceFile) -> Calibration:
    expected = fingerprint(model)
    return Calibration.merged(_read(path, model, expected) for path in paths)


def _fields(stats: TensorStats) -> dict[str, Any]:
    none = np.empty(0)
    channels = stats.channels or ChannelStats(0, none, none, none)
    sizes = stats.nans, stats.histogram.keys.size, channels.sums.size, channels.rows
    return {"ranges": stats.range, "sizes": sizes, **vars(stats.histogram), **vars(channels)}


def _read(path: Path, model: SourceFile, expected: str) -> Calibration:
    again = "Make it with `quantlens calibrate`."
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as archive:
            header = json.loads(np.asarray(archive["header"]).item())
            if header["format"] != FORMAT:
                raise InputError(
                    f"{path} has format {header['format']!r}, and this version of Quantlens "
                    f"reads format {FORMAT}. Update Quantlens, or calibrate again."
                )
            if header["model"]["sha256"] != expected:
                raise InputError(
                    f"{path} was measured on another model, {header['model']['name']!r}, or on "
                    f"another version of {model.path.name}. {again}"
                )
            arrays = {
                name: np.asarray(archive[name]).astype(_TYPES[name], casting="equiv")
                for name in _TYPES
            }
        return Calibration(
            _stats(list(map(str, header["tensors"])), arrays),
            int(header["samples"]),
            frozenset(map(str, header["unreached"])),
            tuple(map(str, header["data_settings"])),
        )
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. {again}") from error
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a statistics file. {again}") from error


def _stats(ids: list[TensorId], arrays: Mapping[str, Array]) -> dict[TensorId, TensorStats]:
    ranges, sizes = arrays["ranges"].reshape(len(ids), 2), arrays["sizes"].reshape(len(ids), 4)
    nans, bins, widths, rows = sizes.T
    lengths = {"keys": bins, "counts": bins, "sums": widths, "lows": widths, "highs": widths}
    is_sound = (
        all(arrays[name].shape == (each.sum(),) for name, each in lengths.items())
        and all(((each >= 0) & (each < _MOST_COUNT)).all() for each in (sizes, arrays["counts"]))
        and (ranges[:, 0] <= ranges[:, 1]).all()
        and all(each.all() for each in (bins, arrays["counts"], rows[widths > 0]))
    )
    if not is_sound:
        raise ValueError
    pieces = (np.split(arrays[name], each.cumsum()[:-1]) for name, each in lengths.items())
    return {
        id: TensorStats(
            Range(*range),
            Histogram(keys, counts),
            nan_count,
            ChannelStats(row_count, *channels) if row_count and channels[0].size else None,
        )
        for id, range, nan_count, row_count, keys, counts, *channels in zip(
            ids, ranges.tolist(), nans.tolist(), rows.tolist(), *pieces, strict=False
        )
    }
