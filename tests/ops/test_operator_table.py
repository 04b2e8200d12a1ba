"""Each row of the table runs in each mode that it claims, on both kernel sets, against float."""

import numpy as np
import pytest

from quantlens.ops import HYBRID, OPERATORS
from quantlens.plan import Status
from quantlens.recipe import INTEGER_MODES
from quantlens.workspace import Workspace
from support import litert
from support.models import Net
from support.operators import SHAPE, build
from support.quantizing import quantize

# Their builders put them beside a float operator, in an island that only a rule quantizes.
BESIDE_FLOAT = ("RSQRT", "WHERE")


def claims(spec):
    """Settings, the kernel that they should select, and the least dB."""
    modes = {mode: dtype for mode, dtype in INTEGER_MODES.items() if dtype in spec.kernels}
    has_weights = spec.weights or spec.table
    if has_weights:
        modes["dynamic"] = HYBRID if HYBRID in spec.kernels or spec.table else "float"
        modes |= {"weight_only": "float", "float16": "float"}
    for mode, name in modes.items():
        settings = {"mode": mode, "min_elements": 0, "min_runtime": "2.21"}
        yield settings, name, 50 if mode == "int16x8" and not has_weights else 24
        kernel = spec.kernels.get(name)
        if kernel and kernel.per_channel:
            yield settings | {"per_channel": False}, name, 24
        if kernel and kernel.int4:
            yield settings | {"weight_bits": 4}, name, 14
            yield settings | {"weight_bits": 4, "per_channel": False}, name, 10
        if kernel and kernel.blockwise:
            yield settings | {"weight_bits": 4, "block_size": 32}, name, 14


@pytest.mark.parametrize("kind", [kind for kind, spec in OPERATORS.items() if any(claims(spec))])
def test_row(kind, tmp_path):
    net = Net()
    outputs = build(net, kind, net.input(SHAPE, "x"))
    data = net.samples(1 if kind == "WHERE" else 8)  # Its output's shape follows the values.
    workspace = Workspace(net.save(tmp_path / "model.tflite", *outputs), data)
    operator = [each for each in net.operators if each.kind == kind][-1]
    spec = OPERATORS[kind]

    for settings, kernel, least in claims(spec):
        asked = [{"op": kind, "mode": settings["mode"]}] if kind in BESIDE_FLOAT else []
        result = quantize(workspace, data, asked, **settings)
        plan = result.snapshot.plan
        reads = [plan.reads[use] for use in operator.uses() if use in plan.reads]
        assert any(read.status is Status.QUANTIZED for read in reads), settings
        assert spec.takes_any_type or plan.operators[operator.id].kernel == kernel, settings
        if "weight_bits" in settings:
            assert "int4" in [read.encoding.dtype for read in reads], settings
        for kernels in litert.KERNELS:
            runs = (litert.run(path, data, kernels) for path in (result.source, result.path))
            for expected, actual in zip(*runs, strict=True):
                if expected.dtype.kind == "f":
                    floor = min(least, 35) if kind in ("QUANTIZE", "PRELU") else least
                    assert litert.sqnr(expected, actual) >= floor, (settings, kernels)
                else:
                    assert np.mean(expected == actual) >= 0.95, (settings, kernels)
