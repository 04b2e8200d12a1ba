"""Reading a file of ranges. Each tool's form is told by its keys."""

import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from quantlens._util.errors import InputError
from quantlens.graph import Array
from quantlens.graph.ranges import Range, union
from quantlens.recipe.kinds import shown

# litert-quantizer and AIMET; ONNX Runtime's calibration table; its quantization overrides.
_BOUNDS = (("min", "max"), ("lowest", "highest"), ("rmin", "rmax"))
_EXAMPLE = '{"name": [min, max]}'

Ranges = Mapping[str, Range | None]  # None where the tool gives a tensor no range.


def read_ranges(path: Path) -> Ranges:
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_conflicts)
        ranges = {name: _range_of(name, entry, path) for name, entry in _entries(content).items()}
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}. Write it as {_EXAMPLE}.") from None
    if not any(ranges.values()):
        raise InputError(f"{path} holds no ranges. Write them as {_EXAMPLE}.")
    return ranges


def _without_conflicts(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise InputError(f"{shown(key)} is given twice, with different values. Keep one.")
    return found


def _entries(content: Any) -> Mapping[str, Any]:
    if isinstance(content, dict):
        if content.get("CLS") == "TensorsData":
            content = content.get("data")
        else:  # litert-quantizer; AIMET up to 1.0; AIMET from 2.0.
            keys = content.keys() & {"model_qsvs", "activation_encodings", "encodings"}
            content = content[min(keys)] if keys else content
    if isinstance(content, dict):
        return content
    if isinstance(content, list) and all(map(_has_name, content)):
        return _without_conflicts((each["name"], each) for each in content)
    raise InputError(f"This is not a table of ranges. Write it as {_EXAMPLE}.")


def _has_name(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("name"), str)


def _range_of(name: str, entry: Any, path: Path) -> Range | None:
    try:
        found = _range(entry, path.parent)
    except OSError as error:
        raise InputError(f"{shown(name)} needs {error.filename}: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError, OverflowError, EOFError):
        raise InputError(
            f"The range of {shown(name)} cannot be {shown(entry)}. Give [min, max]."
        ) from None
    if found and not found.low <= found.high:
        problem = "holds NaN" if math.isnan(found.high - found.low) else "has its min above its max"
        raise InputError(f"The range of {shown(name)}, {shown(list(found))}, {problem}. Mend it.")
    return found


def _range(entry: Any, folder: Path) -> Range | None:
    """One range over all the channels that the entry has."""
    if not isinstance(entry, list | dict):
        raise ValueError
    if isinstance(entry, list):
        if all(
            isinstance(each, dict) and "CLS" not in each for each in entry
        ):  # A list of channels.
            channels = [found for each in entry if (found := _range(each, folder))]
            return union(channels) if channels else None
        low, high = entry
        return _between(_numbers(low), _numbers(high))
    for low, high in _BOUNDS:
        if low in entry or high in entry:
            return _between(_numbers(entry[low]), _numbers(entry[high]))
    dtype = str(entry.get("output_dtype") or entry.get("dtype")).lower()
    if not entry or "float" in dtype or "per_block_int_scale" in entry:
        return None
    if "offset" in entry:  # AIMET 1.0, whose integers start at 0.
        dtype = f"uint{entry.get('bw') or entry['bitwidth']}"
        return _covered(dtype, _numbers(entry["scale"]), -_numbers(entry["offset"]))
    if "zerop" in entry:  # ONE's q-implant names a .npy file for each.
        return _covered(dtype, *(_numbers(np.load(folder / entry[k])) for k in ("scale", "zerop")))
    if isinstance(entry["y_scale"], dict):  # Scales that are quantized, as only weights' are.
        return None
    return _covered(dtype, _numbers(entry["y_scale"]), _numbers(entry.get("y_zero_point", 0)))


def _numbers(value: Any) -> Array:
    values = np.asarray(value["data"] if isinstance(value, dict) else value)
    if values.dtype.kind not in "iufU":
        raise ValueError
    return values.astype(np.float64)


def _between(lows: Array, highs: Array) -> Range:
    return Range(float(lows.min()), float(highs.max()))


def _covered(dtype: str, scale: Array, zero_point: Array) -> Range:
    sign, bits = dtype.split("int")
    levels = 2.0 ** int(bits)
    lowest, highest = (0, levels - 1) if sign == "u" else (-levels / 2, levels / 2 - 1)
    if dtype == "int16":  # It is symmetric, so its lowest value is not used.
        lowest += 1
    return _between((lowest - zero_point) * scale, (highest - zero_point) * scale)
