"""Which tensors and operators of two models are the same, whichever tool wrote them.

Quantizers insert conversions, reorder tensors and rename constants, so names alone are not enough.
Computed tensors pair by signature, by name and by their neighbours; constants by their operator.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

from quantlens.graph import Graph, Operator, OperatorId, TensorId
from quantlens.graph.conversions import CONVERSIONS, origin
from quantlens.metrics.ports import paired_edges


def _forms(graph: Graph, id: TensorId) -> list[TensorId]:
    forms = [id]
    for each in forms:
        forms += [op.outputs[0] for op in graph.readers(each) if op.kind in CONVERSIONS]
    return forms


class Pairing:
    """One to one, from the ids of the first model to those of the second."""

    def __init__(self, first: Graph, second: Graph) -> None:
        self.first, self.second = first, second
        self.tensors: dict[TensorId, TensorId] = {}
        self.tensors_back: dict[TensorId, TensorId] = {}  # From the second to the first.
        self.operators: dict[OperatorId, OperatorId] = {}
        self._taken: set[str] = set()
        own = [op for op in first.operators.values() if op.kind not in CONVERSIONS]

        for entry, twin, inputs, outputs in paired_edges(first, second):
            for at, twin_at in inputs.items():
                self._pair_values(entry.inputs[at], twin.inputs[twin_at])
            for at, twin_at in outputs.items():
                self._pair_values(entry.outputs[at], twin.outputs[twin_at])
        self._pair_by_name(constants=False)
        for operator in reversed(own):
            self._pair_with_any(operator, self._writers_of_twins(operator))
        for operator in own:
            self._pair_with_any(operator, self._writers_of_twins(operator))
            self._pair_with_any(operator, self._readers_of_twins(operator))
        self._pair_by_name(constants=True)
        for operator in first.operators.values():
            if operator.kind in CONVERSIONS:
                source = self.tensors.get(str(operator.inputs[0]), "")
                self._pair_with_any(operator, second.readers(source))

    def _pair(self, id: TensorId, twin: TensorId) -> None:
        free = id not in self.tensors and twin not in self._taken
        if free and self.first.tensors[id].size == self.second.tensors[twin].size:
            self.tensors[id], self.tensors_back[twin] = twin, id
            self._taken.add(twin)

    def _pair_values(self, id: TensorId, twin: TensorId) -> None:
        self._pair(origin(self.first, id), origin(self.second, twin))

    def _pair_by_name(self, constants: bool) -> None:
        def named(graph: Graph) -> dict[str, TensorId]:
            counts = Counter(tensor.name for tensor in graph.tensors.values())
            return {
                tensor.name: id
                for id, tensor in graph.tensors.items()
                if counts[tensor.name] == 1 and (constants or origin(graph, id) in graph.writers)
            }

        theirs = named(self.second)
        for name, id in named(self.first).items():
            if name in theirs:
                self._pair_values(id, theirs[name])
        for id, tensor in self.first.tensors.items() if constants else ():
            # Left over are those that nothing tells apart, such as unused ones with no name.
            if id in self.second.tensors and self.second.tensors[id].name == tensor.name:
                both = (self.first, self.second)
                if all(origin(graph, id) == id for graph in both):
                    self._pair(id, id)

    def _writers_of_twins(self, operator: Operator) -> Iterator[Operator]:
        twins = (self.tensors.get(id, "") for id in operator.outputs)
        return filter(None, map(self.second.writers.get, twins))

    def _readers_of_twins(self, operator: Operator) -> Iterator[Operator]:
        """The second model's readers of the twins of its computed inputs, slot for slot."""
        first, second = self.first, self.second
        twins = {
            use.slot: self.tensors[source]
            for use in operator.uses()
            if (source := origin(first, use.tensor)) in self.tensors
            and not first.tensors[source].data
        }
        candidates = (
            op for id in twins.values() for f in _forms(second, id) for op in second.readers(f)
        )
        for candidate in candidates if twins else second.operators.values():
            operands = ((candidate.input(slot), twin) for slot, twin in twins.items())
            if all(id and origin(second, id) == twin for id, twin in operands):
                shapes = [second.tensors[id].shape for id in candidate.outputs]
                free = self._taken.isdisjoint(candidate.outputs)
                if free and shapes == [first.tensors[id].shape for id in operator.outputs]:
                    yield candidate

    def _pair_with_any(self, operator: Operator, candidates: Iterable[Operator]) -> None:
        if operator.id in self.operators:
            return
        alike = (op for op in candidates if op.display_kind == operator.display_kind)
        if (twin := next((op for op in alike if op.id not in self._taken), None)) is None:
            return
        self.operators[operator.id] = twin.id
        self._taken.add(twin.id)
        for id, other in zip(operator.outputs, twin.outputs, strict=False):
            self._pair(id, other)
        operands = [
            *zip(operator.inputs, twin.inputs, strict=False),
            *zip(operator.intermediates, twin.intermediates, strict=False),
        ]
        for index, twin_index in zip(operator.callees, twin.callees, strict=False):
            ours, theirs = self.first.subgraphs[index], self.second.subgraphs[twin_index]
            if len(ours.inputs) == len(theirs.inputs):
                operands += zip(ours.inputs, theirs.inputs, strict=True)
        for read, twin_read in operands:
            if read and twin_read:
                self._pair_values(read, twin_read)
