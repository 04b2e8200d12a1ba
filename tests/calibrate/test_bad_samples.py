"""Samples that give NaN inside the model."""

import numpy as np
import pytest

from quantlens._util.errors import InputError
from quantlens.explain import export_warnings
from support.models import RELU, Net
from support.quantizing import measured, opened, quantize


def rooted(folder, bad, kind="SQRT", **settings):
    """Each of the `bad` samples has one value that the first operator cannot take."""
    net = Net()
    first = net.add(kind, [net.input((1, 8), "x")], name="root")
    x = net.random.uniform(1, 2, (32, 8)).astype(np.float32)
    good = np.delete(x, bad, 0)
    x[bad, 3] = -1 if kind == "SQRT" else 0
    output = net.dense(net.dense(first, 8, activation=RELU), 4)
    return quantize(measured(folder, net, output, x=x), check=True, **settings), {"x": good}


@pytest.mark.parametrize(("kind", "bad"), [("SQRT", [17]), ("SQRT", [0, 31]), ("LOG", [5])])
def test_a_few_bad_samples_are_named_and_left_out(kind, bad, tmp_path):
    result, good = rooted(tmp_path, bad, kind)
    (warning,) = export_warnings(result.exported)
    assert all(f"sample {index}" in warning for index in bad) and "'root'" in warning
    assert result.snapshot.samples == 32 - len(bad)
    assert result.all_layers_integer and result.sqnr(good) >= 30


def test_many_bad_samples_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"for 12 of 32 samples.*sample 4 gives NaN"):
        rooted(tmp_path, list(range(4, 16)))


def test_a_bad_sample_does_not_ruin_the_rest_of_a_stream(tmp_path):
    net = Net()
    x, state = net.input((1, 8), "x"), net.input((1, 8), "state")
    mixed = net.add("ADD", [net.add("SQRT", [x]), net.times(state, 0.5)], name="next")
    samples = net.random.uniform(1, 2, (32, 8))
    samples[3, 0] = -1
    workspace = opened(tmp_path, net, net.dense(mixed, 4), mixed, data={"x": samples})
    result = quantize(workspace, **{"data.feedback": {"state": "next"}})
    assert result.snapshot.samples == 31 and result.all_layers_integer
