"""Which samples the search fits to, and which judge its steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from quantlens.cost.operations import is_mostly_dense, multiply_accumulates
from quantlens.data import Subset, spread_indices
from quantlens.data.hold_out import hold_out
from quantlens.data.subset import Joined
from quantlens.recipe import Settings
from quantlens.search.trials import Fold
from quantlens.workspace import Workspace

_SHARE, _LEAST_TO_SPLIT = 0.25, 8
# Multiplications to spend on one run. Seconds would make the result depend on the machine.
_WORK = 4e10
_LEAST_JUDGED, _MOST_JUDGED, _MOST_FRAMES = 48, 384, 2048
_LEAST_FOR_TRANSFORMERS = 16  # Each sample has many tokens, and takes long to run.


class Panel(NamedTuple):
    """Test data is never among its samples."""

    quick: Fold  # The whole workspace on a few samples, to see whether any search is needed.
    full: Fold  # Held-out samples are often few, so calibration samples join them here.
    unseen: slice  # Those of `full` that nothing is fitted to. It is empty if none can be spared.


def choose_panel(workspace: Workspace, settings: Settings) -> Panel:
    bound, fitting = workspace.bound(settings), workspace
    seen, unseen, quick = bound.measurements.samples, bound.split.held_out, bound.judge
    if not unseen:
        seen, unseen = hold_out(seen, _SHARE, bound.is_stream, _LEAST_TO_SPLIT)
        fitting = workspace.with_samples(settings, seen) if unseen else workspace
        quick = bound.judge_on(unseen or seen, are_held_out=False, smooth=False)
    assert quick is not None

    most = _MOST_FRAMES if bound.is_stream else _MOST_JUDGED
    affordable = _WORK / max(multiply_accumulates(workspace.source), 1)
    least = _LEAST_FOR_TRANSFORMERS if is_mostly_dense(workspace.source) else _LEAST_JUDGED
    spare = min(max(int(np.clip(affordable, least, most)) - len(unseen), 0), len(seen))
    if bound.is_stream:
        extra: Sequence[int] = range(len(seen) - spare, len(seen))
    else:
        extra = spread_indices(len(seen), spare) if spare else ()
    samples = Joined(Subset(seen, extra), unseen)
    full = Fold(fitting, fitting.bound(settings).judge_on(samples, are_held_out=False))
    return Panel(Fold(workspace, quick), full, slice(len(extra), len(samples)))
