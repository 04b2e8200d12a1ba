"""Finding the samples that give NaN or an infinity, once the statistics have shown one."""

import math
from collections.abc import Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.calibrate import Stats
from quantlens.calibrate.program import Program, compile_program
from quantlens.calibrate.stepper import Stepper
from quantlens.data import Samples
from quantlens.data.sample import Call
from quantlens.graph import Array, Graph, TensorId
from quantlens.ops import spec_for
from quantlens.recipe import Settings
from quantlens.runtime import Child, Scratch, on_first_that_runs
from quantlens.runtime.model import Streaming

_MOST_LEFT_OUT = 0.1  # With more, the data or its preprocessing is wrong as a whole.


class NotFinite(NamedTuple):
    """Values that the model makes by design, as in a mask or in a branch that it then discards."""

    is_nan: bool  # Otherwise an infinity.
    message: str


class Screening(NamedTuple):
    left_out: frozenset[int] = frozenset()  # The indices of the bad samples.
    warning: str | None = None  # It names them.
    by_design: NotFinite | None = None


class _Finding(NamedTuple):
    """The tensors in which one sample gave NaN or an infinity, in running order."""

    position: int
    sample: str
    tensors: Mapping[TensorId, bool]  # True where it is NaN.

    @property
    def nans(self) -> list[TensorId]:
        return [id for id, is_nan in self.tensors.items() if is_nan]


def screen(
    graph: Graph, stats: Stats, samples: Samples, settings: Settings, progress: Progress
) -> Screening:
    """Find the bad samples, in a second run that sound data never needs.

    Raises InputError if too many samples are bad.
    """
    suspects = {id for id, each in stats.items() if each.nans or math.isinf(each.range.magnitude)}
    if not suspects:
        return Screening()
    outputs = {id for entry in graph.entries for id in entry.outputs}
    into_layers = {id for id in suspects if any(spec_for(op).weights for op in graph.readers(id))}

    def is_ruined(found: _Finding) -> bool:
        into_layer = not into_layers.isdisjoint(found.tensors)
        return into_layer or not outputs.isdisjoint(found.nans)

    def search(kernels: str) -> list[_Finding]:
        findings = []
        child.create(_Finder, program, Streaming.of(graph, settings), kernels)
        for index, sample in enumerate(samples):
            progress.report("Looking for NaN", index, len(samples))
            found = _Finding(index, sample.name, child.call("find", sample.shortened().calls))
            if found.tensors:
                findings.append(found)
            if is_ruined(found):  # Its state would ruin the rest of a stream.
                child.call("forget_state")
        return findings

    with Scratch(progress) as scratch, Child(progress) as child:
        program = compile_program(graph, suspects, scratch)
        findings = on_first_that_runs(search)
    ruined = list(filter(is_ruined, findings))
    return _screening(graph, findings, ruined, outputs, len(samples))


def _screening(
    graph: Graph,
    findings: list[_Finding],
    ruined: list[_Finding],
    outputs: Set[TensorId],
    total: int,
) -> Screening:
    few = min(max(int(_MOST_LEFT_OUT * total), 1), total - 1)
    if len(ruined) > few:
        raise InputError(
            f"The float model gives NaN or an infinity for {len(ruined):,} of "
            f"{text.count(total, 'sample')}. {_describe(graph, ruined[0])} Check the data, and "
            "that data.mean and data.std are what the model was trained with."
        )
    # What only a few samples give is an accident, even if a later operator hides it.
    odd = [each for each in findings if each.nans or not outputs.isdisjoint(each.tensors)]
    bad = ruined
    if len(odd) <= few:
        bad = sorted({each.position: each for each in (*ruined, *odd)}.values())
    warning = None
    if bad:
        others = text.listing(each.sample for each in bad[1:])
        likewise = f", like {others}" if others else ""
        warning = f"{_describe(graph, bad[0])} It is left out{likewise}."
    kept = sorted((each for each in findings if each not in bad), key=lambda each: not each.nans)
    by_design = None
    if kept:
        by_design = NotFinite(
            bool(kept[0].nans),
            f"{_describe(graph, kept[0])} No scale covers that, so the operators around such "
            "tensors stay float. A rule can give those tensors a range.",
        )
    return Screening(frozenset(each.position for each in bad), warning, by_design)


def _describe(graph: Graph, found: _Finding) -> str:
    id, is_nan = next(iter(found.tensors.items()))
    writer = graph.writers.get(id) or graph.inner_owners.get(id)
    where = f"{graph.tensors[id].name or id!r}" + (f", from {writer.label}" if writer else "")
    return f"{found.sample} gives {'NaN' if is_nan else 'an infinity'}, first in {where}."


class _Finder(Stepper):
    def __init__(self, program: Program, streaming: Streaming, kernels: str) -> None:
        super().__init__(program, streaming, kernels)
        self._found: dict[TensorId, bool] = {}

    def find(self, calls: Sequence[Call]) -> dict[TensorId, bool]:
        self._found = {}
        for call in calls:
            self.run(call.entry, call.inputs)
        return self._found

    def _record(self, id: TensorId, value: Array) -> None:
        if id in self._program.wanted and not np.isfinite(value).all():
            self._found[id] = self._found.get(id, False) or bool(np.isnan(value).any())
