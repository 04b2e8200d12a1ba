"""Statistics that were measured without the passes' new tensors, as the last release did."""

import pytest

from quantlens._util.progress import Progress
from quantlens.calibrate import measured as measuring
from quantlens.calibrate.stats.file import write_calibration
from quantlens.passes import CLEANING_PASSES
from quantlens.workspace import Workspace
from support.cleaning import Untidy
from support.quantizing import measured, quantize, recipe_of


@pytest.fixture
def net():
    return Untidy()


@pytest.fixture
def workspace(tmp_path, net):
    x = net.first_conv(net.input((1, 3, 32, 32), "x"), 4)
    x = net.add("TANH", [net.add("PRELU", [x, net.constant(net.factors((4, 1, 1)) / 4)])])
    x = net.add("RELU", [net.times(net.first_conv(net.add("ABS", [x]), 4), 1.5)])
    x = net.add("HARD_SWISH", [net.first_conv(net.add("DIV", [x, net.constant(2)]), 4)])
    return measured(tmp_path, net, net.first_conv(x, 2))


def test_the_sources_statistics_are_enough(tmp_path, net, workspace):
    source, settings, path = workspace.source, recipe_of().settings, tmp_path / "old.stats"
    known = measuring.Measured().completed(
        source, workspace.dataset(settings), settings, Progress()
    )
    write_calibration(known.calibration, source.source, workspace.writer, path)
    result = quantize(Workspace(workspace.path, stats=[path]), strict=True)
    assert (result.kinds.count("TRANSPOSE"), result.snapshot.data_warnings) == (2, ())
    assert result.sqnr(net.samples(2)) > 25


def test_saved_statistics_serve_each_toggle_from_two_runs(tmp_path, workspace, monkeypatch):
    runs, calibrate = [], measuring.calibrate
    monkeypatch.setattr(measuring, "calibrate", lambda *all: runs.append(1) or calibrate(*all))
    workspace.save_statistics(recipe_of(), tmp_path / "new.stats", Progress())
    assert len(runs) == 2
    saved = Workspace(workspace.path, stats=[tmp_path / "new.stats"])
    for each in CLEANING_PASSES:
        assert saved.snapshot(recipe_of(**{each.setting: False})).data_warnings == ()
