"""Giving one model's samples to another, whose inputs may differ in type and in order."""

from collections.abc import Iterator, Sequence

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.sample import Call, Carried, Sample
from quantlens.graph import Array, Graph, Subgraph, Tensor
from quantlens.graph.values import decode


def paired_edges(
    first: Graph, second: Graph
) -> Iterator[tuple[Subgraph, Subgraph, dict[int, int], dict[int, int]]]:
    """Each entry, its twin, and their inputs' and outputs' positions: by signature, or in order."""
    theirs = {signature.key: signature for signature in second.signatures}
    ours = {each.subgraph: each for each in first.signatures if each.key in theirs}
    for entry in first.entries:
        own = ours.get(entry.index)
        if own is None and entry.index:
            continue
        twin = second.subgraphs[theirs[own.key].subgraph if own else 0]
        positions = []
        for side in "inputs", "outputs":
            ids, twin_ids = getattr(entry, side), getattr(twin, side)
            names = {first.tensors[id].name: at for at, id in enumerate(ids)}
            twin_names = {second.tensors[id].name: at for at, id in enumerate(twin_ids)}
            if own and names.keys() != twin_names.keys():
                names, twin_names = getattr(own, side), getattr(theirs[own.key], side)
            if names.keys() == twin_names.keys() and len(names) == len(ids):
                positions.append({at: twin_names[name] for name, at in names.items()})
            else:
                positions.append({at: at for at in range(min(len(ids), len(twin_ids)))})
        yield entry, twin, positions[0], positions[1]


class MatchedPorts:
    def __init__(self, reference: Graph, other: Graph) -> None:
        self._reference, self._other = reference, other
        self._entries = {each[0].index: each[1:] for each in paired_edges(reference, other)}

    def sample(self, sample: Sample) -> Sample:
        first = self._first_call(sample)
        before = (sample.entry, *(call.entry for call in sample.passage))
        return first._replace(passage=tuple(map(self._call, sample.passage, before)))

    def _call(self, call: Call, entry_before: int) -> Call:
        twin, positions, outputs = self._entry(call.entry)
        carried = self._entries[entry_before][2]
        try:
            inputs = {
                positions[at]: Carried(carried[each.output]) if isinstance(each, Carried) else each
                for at, each in enumerate(call.inputs)
            }
            logits = None if call.logits is None else outputs[call.logits]
        except KeyError:
            raise InputError(
                "The second model lacks the first one's logits or a part of its cache. Compare two "
                "forms of one model."
            ) from None
        return Call(twin.index, tuple(inputs[at] for at in sorted(inputs)), logits, call.tokens)

    def _entry(self, entry: int) -> tuple[Subgraph, dict[int, int], dict[int, int]]:
        if entry not in self._entries:
            raise InputError(
                "The second model lacks a signature of the first. Compare two forms of one model."
            )
        return self._entries[entry]

    def _first_call(self, sample: Sample) -> Sample:
        twin, positions, _ = self._entry(sample.entry)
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

    def in_order(self, entry: int, ours: Sequence[Array], theirs: Sequence[Array]) -> list[Array]:
        """The other model's outputs in the reference's order. One that it lacks is empty."""
        positions = self._entries[entry][2]
        return [
            theirs[positions[at]] if at in positions else each.ravel()[:0]
            for at, each in enumerate(ours)
        ]


def _alike(first: Tensor, second: Tensor) -> bool:
    real = all(each.is_float or each.is_quantized for each in (first, second))
    sizes = zip(first.free_shape, second.free_shape, strict=False)
    fits = len(first.shape) == len(second.shape) and all(a == b or -1 in (a, b) for a, b in sizes)
    return fits and (real or first.dtype == second.dtype)


def _told(inputs: list[Tensor]) -> str:
    return text.listing(f"{each.dtype} {text.shape(each.free_shape)}" for each in inputs) or "none"
