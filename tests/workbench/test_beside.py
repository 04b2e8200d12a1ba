"""Running a candidate beside its source."""

import tempfile

import numpy as np
import pytest

from quantlens.data import Sample
from quantlens.graph import Table
from quantlens.recipe import Settings
from quantlens.runtime import RuntimeFailure
from quantlens.runtime.beside import Runner
from quantlens.task import Task
from support.models import Net

SAMPLES = [Sample(0, (np.array([[n, -2, 0, 1]], np.float32),)) for n in (0, 5)]


def model(factor, kind="ABS"):
    """Its second output lists where the input is over `factor`, so its size follows the values."""
    net = Net()
    x = net.input((1, 4), "x")
    over = net.add("GREATER", [x, net.constant(float(factor))], dtype="bool")
    where = net.add("WHERE", [over], (-1, 2), Table("WhereOptions", {}), dtype="int64")
    return net.graph(net.times(net.add(kind, [x]), float(factor)), where)


def test_outputs_are_paired_where_their_sizes_agree():
    with Runner(Settings(), Task()) as runner:
        baseline = runner.baseline(model(0.5), SAMPLES, "builtin")
        (first, (scaled, where)), (_, alike) = runner.beside(baseline, model(0.25))
        assert [len(pairs) for _, pairs in runner.beside(baseline, model(2))] == [1, 1]
    assert first is SAMPLES[0]
    assert (scaled.is_real, where.is_real) == (True, False)
    assert scaled.expected.tolist() == [[0, 1, 0, 0.5]]
    assert scaled.actual.tolist() == [[0, 0.5, 0, 0.25]]
    assert alike[1].actual.tolist() == [[0, 0], [0, 3]]


def test_it_goes_on_after_a_refusal_and_lets_go_of_its_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Runner(Settings(), Task()) as runner:
        baseline = runner.baseline(model(1), SAMPLES, "builtin")
        with pytest.raises(RuntimeFailure):
            list(runner.beside(baseline, model(1, "LOGICAL_NOT")))
        for _ in range(3):
            assert len(list(runner.beside(baseline, model(1)))) == 2
        assert len(list(tmp_path.rglob("*.tflite"))) == 2
    assert not list(tmp_path.iterdir())
