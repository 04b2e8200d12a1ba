"""What calibration keeps of each tensor."""

from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from quantlens.stats import TensorStats
from support import litert
from support.models import Net
from support.quantizing import measured, quantize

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
    result = quantize(measured(tmp_path, net, output))
    samples, (outputs,) = result.data["x"], litert.run(result.source, result.data)
    for id, values in (x, samples), (inner, 2 * samples), (unread, 3 * samples), (output, outputs):
        stats = result.snapshot.stats[id]
        assert (stats.range, stats.count) == ((values.min(), values.max()), values.size)
