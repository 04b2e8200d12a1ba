"""Which samples are held back from calibration."""

import numpy as np
import pytest

from quantlens.data import Sample
from quantlens.data.hold_out import hold_out


def samples_of(rows):
    return [Sample(0, (np.float32(row),), name=f"sample {at}") for at, row in enumerate(rows)]


def noise(count):
    return np.random.default_rng(0).normal(size=(count, 50))


@pytest.mark.parametrize("count", [16, 64, 333])
def test_a_share_from_all_over_is_held_out(count):
    seen, unseen = hold_out(samples_of(noise(count)), 0.25, is_stream=False)
    assert sorted([*seen.indices, *unseen.indices]) == list(range(count))
    assert len(unseen) == round(count / 4)
    assert count < 32 or unseen.indices[0] < count / 2


def test_near_duplicates_stay_on_one_side():
    bursts = np.repeat(noise(15), 7, axis=0) + noise(105) / 100
    seen, unseen = hold_out(samples_of(bursts), 0.25, is_stream=False)
    assert unseen and {at // 7 for at in seen.indices}.isdisjoint(at // 7 for at in unseen.indices)


def test_a_stream_loses_its_end():
    assert hold_out(samples_of(noise(40)), 0.25, is_stream=True)[1].indices == tuple(range(30, 40))


def test_too_few_are_all_calibrated_on():
    seen, unseen = hold_out(samples_of(noise(15)), 0.25, is_stream=False)
    assert (len(seen), len(unseen)) == (15, 0)
