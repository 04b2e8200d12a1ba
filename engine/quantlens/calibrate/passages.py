"""Measuring a decoder one signature at a time, since each holds all the weights once it is loaded.

Between a passage's prefill and its decode steps, its cache waits in a temporary file.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator

from quantlens._util.progress import Progress
from quantlens.calibrate import TensorStats
from quantlens.data import Samples, spread_indices
from quantlens.data.sample import Call, with_carried
from quantlens.data.storage import Spool
from quantlens.graph import TensorId
from quantlens.runtime import Child

_MOST_WAITING_BYTES = 1 << 30  # With large caches, only some passages go on to decode.
_LEAST_DECODED = 4


def measure_passages(
    samples: Samples, child: Child, start_stepper: Callable[[], None], progress: Progress
) -> Iterator[dict[TensorId, TensorStats]]:
    """The statistics of each signature. `start_stepper` gives the child a new `Stepper`."""
    by_entry = defaultdict(list)
    for index, sample in enumerate(samples):
        by_entry[sample.entry].append(index)
    affordable = _MOST_WAITING_BYTES // sum(each.nbytes for each in samples[0].inputs)
    decoded = set(spread_indices(len(samples), max(affordable, _LEAST_DECODED)))
    total, done = len(samples) + len(decoded), 0

    spool, waiting = Spool(), []
    for indices in by_entry.values():
        start_stepper()
        for index in indices:
            sample = samples[index].shortened()
            steps = [call for call in sample.calls if call.entry == sample.output_entry]
            for call in sample.calls[: -len(steps)]:
                child.call("run", call.entry, call.inputs)
            if index in decoded:
                inputs = with_carried(steps[0].inputs, child.call("last_outputs"))
                stored = pickle.dumps([steps[0]._replace(inputs=tuple(inputs)), *steps[1:]])
                waiting.append((spool.size, len(stored)))
                spool.write(stored)
            progress.report("Measuring", done := done + 1, total)
        yield child.call("finish")

    start_stepper()
    for place in waiting:
        calls: list[Call] = pickle.loads(spool.read(*place))
        for call in calls:
            child.call("run", call.entry, call.inputs)
        progress.report("Measuring", done := done + 1, total)
    yield child.call("finish")
