"""Which samples a recipe is fitted to, and which it is judged on."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from quantlens.data import RawData, Sample
from quantlens.graph import Graph
from quantlens.ops import spec_for
from quantlens.recipe import Settings
from quantlens.recipe.feedback import is_stream
from quantlens.workspace import Workspace

LEAST_TO_SPLIT = 16
# Multiplications to spend on one run. Seconds would make the result depend on the machine.
_PROBE_WORK, _JUDGING_WORK = 2e9, 4e9


@dataclass(frozen=True)
class Split:
    fitting: Workspace
    probing: list[Sample]  # Of the fitted ones, for ranking.
    judging: list[Sample]
    checking: list[Sample]  # Of both kinds, for the final file.
    held_out: bool  # Whether `judging` is apart from what `fitting` holds.


def split_samples(workspace: Workspace, settings: Settings, all_labels: bool) -> Split:
    """`all_labels` judges on every sample that is held out, since top-1 is coarse."""
    dataset = workspace.dataset(settings)
    assert workspace.data and dataset
    fitting = judging = workspace
    held_out = min(map(len, dataset.feeds)) >= LEAST_TO_SPLIT
    if held_out:
        in_order = is_stream(workspace.source, settings)
        fitting, judging = (
            _with_half(workspace, workspace.data, half, in_order) for half in (0, 1)
        )
    work = _multiplications(workspace.source)
    probes = int(np.clip(_PROBE_WORK / work, 8, 128))
    judges = None if all_labels else int(np.clip(_JUDGING_WORK / work, 32, 512))
    judged = _first(judging, settings, judges)
    checked = [*_first(fitting, settings, judges), *judged] if held_out else judged
    return Split(fitting, _first(fitting, settings, probes), judged, checked, held_out)


def _first(workspace: Workspace, settings: Settings, count: int | None) -> list[Sample]:
    return list(islice(workspace.dataset(settings) or (), count))


def _with_half(workspace: Workspace, data: RawData, half: int, in_order: bool) -> Workspace:
    other = workspace.with_data(None, workspace.stats)
    other.data = replace(data, chosen=partial(_half, half, in_order))
    return other


def _half(half: int, in_order: bool, count: int) -> list[int]:
    # Shuffled, since samples often come sorted by class.
    order = np.arange(count) if in_order else np.random.default_rng(0).permutation(count)
    return list(map(int, np.array_split(order, 2)[half]))


def _multiplications(graph: Graph) -> int:
    """Roughly, for one sample."""
    total = 1
    for operator in graph.operators.values():
        spec = spec_for(operator)
        for slot in () if spec.table else spec.weight_slots(operator, graph):
            places = math.prod(graph.tensors[operator.outputs[0]].shape[:-1])
            total += graph.tensors[str(operator.inputs[slot])].size * places
    return total
