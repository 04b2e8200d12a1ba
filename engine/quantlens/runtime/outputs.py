"""A model's outputs for a run of samples."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from quantlens.data.sample import Call, Sample, with_carried
from quantlens.graph import Array, Graph, Signature
from quantlens.recipe import Settings
from quantlens.runtime.child import Child, RuntimeFailure
from quantlens.runtime.model import BUILTIN, XNNPACK, LoadedModel, Streaming

T = TypeVar("T")

KERNEL_SETS = (XNNPACK, BUILTIN)

Outputs = list[Array]  # Reals wherever the model's are quantized.


def on_first_that_runs(work: Callable[[str], T], order: Sequence[str] = KERNEL_SETS) -> T:
    """Try `work` on each kernel set in turn: XNNPACK is faster, but refuses some sound models."""
    failures = []
    for kernels in order:
        try:
            return work(kernels)
        except RuntimeFailure as failure:
            failures.append(failure)
    raise failures[0]


def run_samples(
    child: Child,
    path: Path,
    graph: Graph,
    kernels: str,
    samples: Iterable[Sample],
    settings: Settings,
) -> Iterator[Outputs]:
    """`graph` describes the inputs and outputs of the file at `path`."""
    signatures = {each.subgraph: each for each in graph.signatures if each.subgraph}
    child.create(_Runner, path, kernels, signatures, Streaming.of(graph, settings))
    for sample in samples:
        if sample.passage:
            yield _read_passage(child, sample.passage, graph)
        else:
            yield child.call("run", sample.entry, sample.inputs)
    if graph.is_large:
        child.release()


def _read_passage(child: Child, calls: Sequence[Call], graph: Graph) -> Outputs:
    """The last call's outputs, with the logits of every judged token. The caches are left empty."""
    logits = [each for call in calls if (each := child.call("run_call", call)) is not None]
    count = len(graph.subgraphs[calls[-1].entry].outputs)
    empty = np.zeros(0, np.float32)
    return [
        np.concatenate(logits)[None] if at == calls[-1].logits else empty for at in range(count)
    ]


class _Runner:
    def __init__(
        self, path: Path, kernels: str, signatures: Mapping[int, Signature], streaming: Streaming
    ) -> None:
        self._load = partial(LoadedModel, path, kernels)
        self._model = self._load()
        self._signatures, self._streaming = signatures, streaming
        self._previous: dict[int, Outputs] = {}
        self._last: Outputs = []

    def run_call(self, call: Call) -> Array | None:
        """One call of a passage. Only its logits leave the process."""
        inputs = with_carried(call.inputs, self._last)
        self._last = self._model.run_in_reals(inputs, self._signatures.get(call.entry))
        if call.logits is None:
            return None
        logits = self._last[call.logits]
        return logits.reshape(-1, logits.shape[-1])[: call.tokens]

    def run(self, entry: int, inputs: Sequence[Array]) -> Outputs:
        if not self._streaming.resource_variables:
            self._model = self._load()  # Nothing else resets them.
        elif not self._streaming.state_tensors:
            self._model.reset_state()
        inputs = self._streaming.fed_back(entry, inputs, self._previous.get(entry))
        self._previous[entry] = self._model.run_in_reals(inputs, self._signatures.get(entry))
        return self._previous[entry]
