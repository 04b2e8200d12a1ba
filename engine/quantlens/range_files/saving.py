"""Writing a plan's ranges, for Quantlens or in the form that another tool reads."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.graph import Encoding, Tensor, TensorId
from quantlens.graph.encoding import BITS
from quantlens.graph.ranges import LIMITS, Range, range_params, union
from quantlens.range_files.activations import activations, ranged_decision
from quantlens.recipe.edits import selector
from quantlens.workspace import Snapshot, Workspace
from quantlens.workspace.obstacles import NoRanges


class _Entry(NamedTuple):
    range: Range
    tensor: Tensor
    encoding: Encoding  # Without parameters where the plan gives it no scale.


_Entries = Mapping[str, _Entry]


def _plain(entries: _Entries) -> str:
    lines = (f"  {json.dumps(name)}: {json.dumps(each.range)}" for name, each in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def _litert_quantizer(entries: _Entries) -> str:
    def bounds(entry: _Entry) -> dict[str, Any]:
        shape = [1] * len(entry.tensor.shape)
        low, high = (np.full(shape, bound).tolist() for bound in entry.range)
        return {"min": low, "max": high}

    values = {name: bounds(each) for name, each in entries.items()}
    return json.dumps({"model_qsvs": values, "metadata": {}})


def _onnx_runtime(entries: _Entries) -> str:
    def bounds(entry: _Entry) -> dict[str, Any]:
        low, high = ({"data": [b], "dtype": "float32", "CLS": "numpy.array"} for b in entry.range)
        return {"lowest": low, "highest": high, "CLS": "TensorData"}

    method = {"CLS": "CalibrationMethod", "value": "CalibrationMethod.MinMax"}
    values = {name: bounds(each) for name, each in entries.items()}
    return json.dumps({"CLS": "TensorsData", "data": values, "calibration_method": method})


def _aimet(entries: _Entries) -> str:
    def encoding(entry: _Entry) -> dict[str, Any]:
        dtype, params = entry.encoding
        if params is None:
            dtype, params = "int8", range_params(entry.range, "int8")
        return {
            "dtype": "int",
            "bitwidth": BITS[dtype],
            "is_symmetric": str(dtype == "int16"),
            "min": entry.range.low,
            "max": entry.range.high,
            "scale": params.largest_scale,
            "offset": LIMITS[dtype][0] - int(params.zero_point.flat[0]),
        }

    values = {name: [encoding(each)] for name, each in entries.items()}
    content = {"version": "0.6.1", "activation_encodings": values, "param_encodings": {}}
    return json.dumps(content, indent=2)


FORMS: Mapping[str, Callable[[_Entries], str]] = {
    "plain": _plain,
    "litert-quantizer": _litert_quantizer,
    "onnxruntime": _onnx_runtime,
    "aimet": _aimet,
}


def check_form(form: str) -> None:
    if form not in FORMS:
        raise InputError(f"Ranges have no form {form!r}. Give one of {', '.join(FORMS)}.")


def save_ranges(
    workspace: Workspace, snapshot: Snapshot, target: Path, form: str, progress: Progress
) -> int:
    """Returns how many ranges it wrote."""
    check_form(form)
    if isinstance(snapshot.obstacle, NoRanges):
        raise snapshot.obstacle
    if not (planned := _planned(snapshot)):
        raise InputError(
            "This plan quantizes no activation, so it has no ranges to save. They come with "
            "mode=int8, uint8 or int16x8, where an operator has an integer kernel."
        )
    if form == "plain":
        graphs = snapshot.source, snapshot.graph
        entries = {selector(id, *graphs): entry for id, entry in planned.items()}
    else:
        entries = _by_name(_of_source(workspace, snapshot, planned, progress))
    workspace.writer.write_text(target, FORMS[form](entries) + "\n")
    return len(entries)


def _planned(snapshot: Snapshot) -> dict[TensorId, _Entry]:
    graph = snapshot.graph
    decisions = {id: ranged_decision(snapshot.plan, id) for id in activations(graph)}
    return {
        id: _Entry(Range(*map(float, decision.range)), graph.tensors[id], decision.encoding)
        for id, decision in decisions.items()
        if decision and decision.range
    }


def _of_source(
    workspace: Workspace, snapshot: Snapshot, planned: Mapping[TensorId, _Entry], progress: Progress
) -> Iterable[_Entry]:
    """Another tool starts from the source, so it also needs what our passes have replaced."""
    source, measurements = snapshot.source, workspace.bound(snapshot.recipe.settings).measurements
    stats = measurements.measure(source, snapshot.recipe, progress).calibration.stats
    for id, tensor in source.tensors.items():
        if id in planned:
            yield planned[id]
        elif tensor.is_float and id in stats and math.isfinite(stats[id].range.span):
            yield _Entry(Range(*map(float, stats[id].range)), tensor, tensor.encoding)


def _by_name(entries: Iterable[_Entry]) -> dict[str, _Entry]:
    """A name that several tensors have gets a range that covers them all."""
    found: dict[str, _Entry] = {}
    for entry in entries:
        name = entry.tensor.name or entry.tensor.id
        if name in found and found[name].range != entry.range:
            both = union([found[name].range, entry.range])
            entry = _Entry(both, entry.tensor, entry.tensor.encoding)
        found[name] = entry
    return found
