"""Giving one model's samples to another, whose inputs may differ in type and in order."""

from quantlens import text
from quantlens.data import Sample
from quantlens.errors import InputError
from quantlens.graph import Graph, Tensor
from quantlens.numerics.values import decode
from quantlens.report.pairing import paired_edges


class MatchedPorts:
    def __init__(self, reference: Graph, other: Graph) -> None:
        self._reference, self._other = reference, other
        self._entries = {each[0].index: each[1:] for each in paired_edges(reference, other)}

    def sample(self, sample: Sample) -> Sample:
        if sample.entry not in self._entries:
            raise InputError(
                "The second model lacks a signature of the first. Compare two forms of one model."
            )
        twin, positions, _ = self._entries[sample.entry]
        ours = [
            self._reference.tensors[id] for id in self._reference.subgraphs[sample.entry].inputs
        ]
        theirs = [self._other.tensors[id] for id in twin.inputs]
        if len(ours) != len(theirs) or not all(
            _alike(ours[a], theirs[b]) for a, b in positions.items()
        ):
            raise InputError(
                f"The models take different inputs: {_told(ours)} against {_told(theirs)}. "
                "Compare two forms of one model."
            )
        values = {}
        for at, twin_at in positions.items():
            value, params = sample.inputs[at], ours[at].encoding.params
            values[twin_at] = (
                decode(value, params) if params and value.dtype.kind in "iu" else value
            )
        inputs = tuple(values[at] for at in range(len(values)))
        return sample._replace(entry=twin.index, inputs=inputs)

    def output_positions(self, entry: int) -> dict[int, int]:
        return self._entries[entry][2]


def _alike(first: Tensor, second: Tensor) -> bool:
    real = all(each.is_float or each.is_quantized for each in (first, second))
    sizes = zip(first.free_shape, second.free_shape, strict=False)
    fits = len(first.shape) == len(second.shape) and all(a == b or -1 in (a, b) for a, b in sizes)
    return fits and (real or first.dtype == second.dtype)


def _told(inputs: list[Tensor]) -> str:
    return text.listing(f"{each.dtype} {text.shape(each.free_shape)}" for each in inputs) or "none"
