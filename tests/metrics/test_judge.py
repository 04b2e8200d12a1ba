"""Running a candidate beside its source."""

import tempfile

import numpy as np
import pytest

from quantlens._util.progress import Progress
from quantlens.data import Sample
from quantlens.graph import Table
from quantlens.metrics import Judge, Runner
from quantlens.recipe import Settings
from quantlens.runtime import RuntimeFailure
from support.models import Net

SAMPLES = [Sample(0, (np.array([[n, -2, 0, 1]], np.float32),)) for n in (0, 5)]


def model(factor, kind="ABS"):
    """Its second output lists where the input is over `factor`, so its size follows the values."""
    net = Net()
    x = net.input((1, 4), "x")
    over = net.add("GREATER", [x, net.constant(float(factor))], dtype="bool")
    where = net.add("WHERE", [over], (-1, 2), Table("WhereOptions", {}), dtype="int64")
    return net.graph(net.times(net.add(kind, [x]), float(factor)), where)


def test_outputs_are_compared_where_their_sizes_agree():
    judge = Judge(model(0.5), SAMPLES, Settings())
    with Runner(Progress()) as runner:
        scaled, where = judge.compare(runner, model(0.25), "builtin").outputs
        _, of_other_sizes = judge.compare(runner, model(2), "builtin").outputs
    assert (scaled.noise, scaled.largest, scaled.equal) == (0.25, 1.25, None)
    assert (where.sqnr, where.equal, of_other_sizes.equal) == (None, 1, None)


def test_it_goes_on_after_a_refusal_and_lets_go_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    judge = Judge(model(1), SAMPLES, Settings())
    with Runner(Progress()) as runner:
        with pytest.raises(RuntimeFailure):
            judge.compare(runner, model(1, "LOGICAL_NOT"), "builtin")
        for _ in range(3):
            assert judge.compare(runner, model(1), "builtin").samples == 2
        assert len(list(tmp_path.rglob("*.tflite"))) == 2
    assert not list(tmp_path.iterdir())
