"""A quick, seeded part of `python -m benchmarks.mutate`."""

from collections import Counter

import numpy as np
import pytest
from benchmarks.mutants.campaign import KINDS, Campaign

from support import operators
from support.models import Net, classifier, peephole_lstm
from support.quantizing import quantize
from support.sparse import sparse_weights

INPUTS_OF_EACH_KIND = 150


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mutants")
    plain, data = classifier(folder / "plain.tflite")
    np.savez(plain.with_suffix(".npz"), **data)
    seeds = [plain, peephole_lstm(folder / "lstm.tflite", cells=4, width=4)[0]]
    seeds.append(quantize(plain, default_range=(-4, 4)).path)
    for kind in "SPLIT_V", "SVDF", "BATCH_MATMUL", "GATHER":
        net = Net()
        outputs = operators.build(net, kind, net.input(operators.SHAPE))
        seeds.append(net.save(folder / f"{kind}.tflite", *outputs))
    net = Net()
    weights = net.add("DENSIFY", [sparse_weights(net, np.eye(4, dtype=np.float32), block=2)])
    seeds.append(net.save(folder / "sparse.tflite", net.dense_with(net.input((1, 4)), weights)))
    return Campaign(seeds, folder)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_each_mutant_opens_or_is_refused(kind, campaign):
    mutants = (campaign.mutant(number, [kind]) for number in range(INPUTS_OF_EACH_KIND))
    outcomes = Counter(mutant.outcome() for mutant in mutants)
    assert 0 < outcomes["refused"] < INPUTS_OF_EACH_KIND
