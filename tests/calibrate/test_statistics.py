"""What calibration keeps of each tensor."""

import tracemalloc
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quantlens.calibrate import Collector, TensorStats
from quantlens.calibrate import run as calibrate
from quantlens.explain import warnings_of
from quantlens.graph import Encoding, Params
from quantlens.graph.ranges import Range
from quantlens.graph.values import encode
from quantlens.workspace import Workspace
from support import litert
from support.lstm import Cell, unroll
from support.models import Net
from support.quantizing import measured, quantize, recipe_of

parts = st.lists(st.lists(st.floats(width=32, allow_nan=False), min_size=1), min_size=1, max_size=4)


@given(parts, st.randoms())
def test_statistics_merge_exactly_in_any_order(parts, random):
    arrays = [np.array(part, np.float32) for part in parts]
    whole = TensorStats.of(np.concatenate(arrays))
    random.shuffle(arrays)
    merged = reduce(TensorStats.merged, map(TensorStats.of, arrays))
    assert merged.range == whole.range == (min(map(min, parts)), max(map(max, parts)))
    np.testing.assert_array_equal(merged.histogram.keys, whole.histogram.keys)
    np.testing.assert_array_equal(merged.histogram.counts, whole.histogram.counts)


def test_quantiles_are_within_a_bin():
    values = np.random.default_rng(0).normal(1, 3, 50_000).astype(np.float32)
    stats, shares = TensorStats.of(values), [0.001, 0.1, 0.5, 0.999]
    found = [stats.quantile(share) for share in shares]
    np.testing.assert_allclose(found, np.quantile(values, shares), rtol=2**-7)
    assert stats.binned(40)[1].sum() == values.size


def test_every_activation_is_measured_exactly_over_all_samples(tmp_path):
    net = Net()
    x = net.input((1, 16), "x")
    inner, unread = net.times(x, 2.0), net.times(x, 3.0)
    output = net.dense(inner, 4)
    result = quantize(
        measured(tmp_path, net, output), fold_arithmetic=False, remove_redundant=False
    )
    samples, (outputs,) = result.data["x"], litert.run(result.source, result.data)
    for id, values in (x, samples), (inner, 2 * samples), (unread, 3 * samples), (output, outputs):
        stats = result.snapshot.stats[id]
        assert (stats.range, stats.count) == ((values.min(), values.max()), values.size)


def collected(samples):
    collector = Collector()
    for sample in samples:
        collector.add("t", sample)
    return collector.finish()["t"]


@pytest.mark.parametrize("shape", [(3, 7), (9, 500), (60, 61, 3), (64, 64, 48), (1, 70001)])
def test_extremes_and_counts_are_exact_at_every_size(shape):
    samples = np.random.default_rng(0).laplace(size=(9, *shape)).astype(np.float32)
    stats, rows = collected(samples), samples.reshape(-1, shape[-1])
    assert (stats.range, stats.count) == ((samples.min(), samples.max()), samples.size)
    if shape[-1] < 1000:
        np.testing.assert_array_equal(stats.channels.lows, rows.min(0))
        np.testing.assert_array_equal(stats.channels.highs, rows.max(0))
        np.testing.assert_allclose(stats.channels.means, rows.mean(0, np.float64), atol=1e-6)


def test_a_sampled_histogram_keeps_its_shape_and_its_outliers():
    samples = np.random.default_rng(0).normal(size=(32, 64, 64, 64)).astype(np.float32)
    samples[..., 5] += 2  # A stride in step with the channels would see only this, or never.
    samples[3, 1, 2, 3], samples[20, 9, 9, 9] = 80, 90
    stats, shares = collected(samples), [0.001, 0.1, 0.9, 0.99, 0.9999]
    found = [stats.quantile(share) for share in shares]
    np.testing.assert_allclose(found, np.quantile(samples, shares), rtol=0.02)
    assert stats.count_outside(Range(-50, 50)) == 2


@pytest.mark.parametrize("odd", [np.nan, -np.inf, -1e9])
def test_masks_and_faults_in_a_large_tensor_are_counted_one_by_one(odd):
    samples = np.random.default_rng(0).normal(size=(1, 400, 400)).astype(np.float32)
    samples[0, 7, 11] = odd
    stats, exact = collected(samples), TensorStats.of(samples)
    assert (stats.range, stats.nans) == (exact.range, exact.nans)
    np.testing.assert_array_equal(stats.histogram.counts, exact.histogram.counts)


@pytest.mark.parametrize("size", [128, 5000])
def test_memory_does_not_grow_with_the_samples(size):
    def peak(count):
        random = np.random.default_rng(0)
        tracemalloc.start()
        collected(random.random((1, size), np.float32) + 1 for _ in range(count))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(1000) < 1.3 * peak(100)


def test_samples_shared_among_processes_give_the_same_statistics(tmp_path, monkeypatch):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 16), "x"), 4))
    data, found = net.samples(7), []
    for processes in 1, 3:
        monkeypatch.setattr(calibrate, "processes_worth", lambda *_, count=processes: count)
        found.append(Workspace(path, data).snapshot(recipe_of()).stats)
    for id, alone in found[0].items():
        assert found[1][id].range == alone.range
        np.testing.assert_array_equal(found[1][id].histogram.counts, alone.histogram.counts)


def test_a_pass_toggle_measures_only_the_tensors_that_are_new(tmp_path):
    net = Net()
    hidden, _ = unroll(net, Cell(), net.split(net.input((1, 15)), "a", "b", "c"))
    workspace = measured(tmp_path, net, hidden[-1])
    unfused, fused = (workspace.snapshot(recipe_of(fuse_lstm=on)).stats for on in (False, True))
    assert fused.keys() > unfused.keys()
    assert all(fused[id] is stats for id, stats in unfused.items())
    assert workspace.snapshot(recipe_of(fuse_lstm=False)).stats is fused


@pytest.mark.parametrize(("value", "named"), [(-1.0, "NaN"), (0.0, "an infinity")])
def test_a_fault_names_its_sample_and_the_first_tensor_that_had_it(value, named, tmp_path):
    net = Net()
    log = net.add("LOG", [net.times(net.input((1, 4), "x"), 2.0)], name="log")
    samples = np.ones((6, 4), np.float32)
    samples[4, 1] = value
    workspace = measured(tmp_path, net, net.times(log, 3.0), x=samples)
    [warning] = [each for each in warnings_of(workspace.snapshot(recipe_of())) if "gives" in each]
    assert f"sample 4 gives {named}, first in 'log', from LOG #1" in warning


@pytest.mark.parametrize("dtype", ["int4", "int8", "int16"])
def test_large_constants_round_exactly_as_small_ones(dtype):
    random = np.random.default_rng(0)
    scale = random.uniform(0.001, 1, 64).astype(np.float32)
    halves = ((random.integers(-130, 130, (64, 256)) + 0.5) * scale[:, None]).astype(np.float32)
    values = np.nextafter(halves, halves * random.choice(np.float32([0, 1, 2]), halves.shape))
    encoding = Encoding(dtype, Params(scale, np.zeros(64, np.int64)))
    by_row = [encode(values[at : at + 1], encoding, slice(at, at + 1)) for at in range(64)]
    np.testing.assert_array_equal(encode(values, encoding), np.concatenate(by_row))


def test_weights_are_not_read_while_no_layer_has_a_range(tmp_path):
    net = Net()
    path = net.save(tmp_path / "model.tflite", net.dense(net.input((1, 8)), 8, bias=False))
    workspace = Workspace(path)
    path.unlink()
    assert "stores no ranges" in str(workspace.snapshot(recipe_of()).obstacle)
