"""Random graphs from the table, with random recipes."""

import math
import os

import numpy as np
import pytest

from quantlens.recipe.settings import MODES
from quantlens.workspace import Workspace
from support import litert
from support.models import Net
from support.operators import BUILDERS, SHAPE, build
from support.quantizing import quantize

GRAPHS = int(os.environ.get("QUANTLENS_RANDOM_GRAPHS", 30))
# A flag or an index jumps when its input moves by a step, so no closeness can be asked of it.
JUMPY = ("EQUAL", "GREATER", "LESS", "ARG_", "WHERE", "SHAPE", "RANK")
KINDS = [kind for kind in BUILDERS if not any(part in kind for part in JUMPY)]


def random_graph(net, kinds, gains):
    """Each operator reads an earlier activation; a dense layer restores the shape where needed."""
    pool = [net.input(SHAPE, "x")]
    for kind, gain in zip(kinds, gains, strict=True):
        source = pool[max(0, len(pool) - 1 - net.random.integers(2))]
        if gain != 1:
            source = net.add("MUL", [source, net.constant(gain)])
        made = net.random.choice(build(net, kind, source)).item()
        if net.shape(made) != SHAPE:
            flat = net.reshape(made, (1, math.prod(net.shape(made))))
            made = net.reshape(net.dense(net.dense(flat, 32), math.prod(SHAPE)), SHAPE)
        pool.append(made)
    return pool[-2:]


def random_recipe(random, kinds):
    def pick(*options):
        return options[random.integers(len(options))]

    mode = pick(*MODES, "int8", "int8", "int16x8", "uint8")
    settings = {"mode": mode, "per_channel": pick(True, True, False), "min_elements": pick(0, 1024)}
    if mode in ("int8", "uint8", "int16x8"):
        settings["input_type"] = pick("float32", "float32", "int8", "uint8", "int16")
        settings["output_type"] = pick("float32", "float32", "int8", "uint8", "int16")
        settings["remove_final_dequantize"] = pick(False, False, True)
    ruled = random.choice([*kinds, "FULLY_CONNECTED", "RESHAPE"], pick(0, 1, 2))
    return settings, [{"op": str(kind), "mode": pick(*MODES)} for kind in ruled]


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_export_runs_stays_close_and_holds_the_plan(seed, tmp_path):
    net = Net(seed=seed)
    kinds = net.random.choice(KINDS, 4).tolist()
    outputs = random_graph(net, kinds, [1] * 4)
    data = net.samples(8)
    workspace = Workspace(net.save(tmp_path / "model.tflite", *outputs), data)
    for _ in range(4):
        settings, rules = random_recipe(net.random, kinds)
        result = quantize(workspace, data, rules, **settings)
        assert result.sqnr() >= 15, (kinds, settings, rules)


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_no_scale_makes_a_kernel_fail(seed, tmp_path):
    """Dead, tiny and huge tensors side by side, and ranges set far from the values."""
    net = Net(seed=seed)
    kinds = net.random.choice(KINDS, 3).tolist()
    outputs = random_graph(net, kinds, net.random.choice([0, 1e-9, 1e-4, 1, 1, 1e3], 3))
    data = net.samples(2)
    workspace = Workspace(net.save(tmp_path / "model.tflite", *outputs), data)
    for mode in "int8", "uint8", "int16x8":
        bound = 10.0 ** net.random.integers(-7, 5)
        rules = [{"op": str(net.random.choice(kinds)), "range": (-bound, bound)}]
        result = quantize(workspace, data, rules, mode=mode)
        for kernels in litert.KERNELS:
            for output in litert.run(result.path, data, kernels):
                assert np.isfinite(output).all(), (kinds, mode, rules)
