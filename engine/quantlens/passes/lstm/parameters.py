"""The fused operator's weights and biases: one tensor a gate, cut lazily from the source's."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from quantlens.graph import Array, ComputedConstant, Tensor, TensorId
from quantlens.graph.encoding import stored_size
from quantlens.passes.lstm.cell import GATES, Block, Cell, Gate
from quantlens.passes.lstm.sketch import Sketch


class Parameters:
    """Layers that shared their weights still do."""

    def __init__(self, sketch: Sketch) -> None:
        self._sketch = sketch
        self._made: dict[Hashable, TensorId] = {}
        self.became: dict[TensorId, list[TensorId]] = defaultdict(list)

    def slots(self, cell: Cell) -> list[TensorId | None]:
        """The operator's inputs 1 to 17, which leave out peepholes and projection."""
        gates = [(name, cell[name]) for name in GATES]
        return [
            *(self._matrix(gate.inputs, name) for name, gate in gates),
            *(self._matrix([g.recurrent], f"{name}_recurrent") for name, g in gates if g.recurrent),
            *[None] * 3,
            *(self._bias(gate, f"{name}_bias") for name, gate in gates),
            *[None] * 2,
        ]

    def _matrix(self, blocks: Sequence[Block], label: str) -> TensorId:
        shape = len(blocks[0].rows), sum(len(block.columns) for block in blocks)
        sources = [block.tensor for block in blocks]
        if self._serves_as_it_is(sources, shape):
            return sources[0].id
        return self._constant(
            tuple(blocks), sources, label, shape, lambda: np.hstack([b.values() for b in blocks])
        )

    def _bias(self, gate: Gate, label: str) -> TensorId:
        sources = [offset.tensor for offset in gate.offsets]
        if self._serves_as_it_is(sources, (gate.units,)):
            return sources[0].id
        named_after = sorted(sources, key=lambda each: -each.size) or [gate.inputs[0].tensor]
        key = label, gate.units, gate.offsets
        return self._constant(key, named_after, label, (gate.units,), gate.bias)

    def _serves_as_it_is(self, sources: Sequence[Tensor], shape: tuple[int, ...]) -> bool:
        whole = len(sources) == 1 and sources[0].shape == shape
        return whole and sources[0].id in self._sketch.subgraph.tensors

    def _constant(
        self,
        key: Hashable,
        sources: Sequence[Tensor],
        label: str,
        shape: tuple[int, ...],
        values: Callable[[], Array],
    ) -> TensorId:
        if key not in self._made:
            data = ComputedConstant(stored_size("float32", int(np.prod(shape))), lambda: [values()])
            self._made[key] = self._sketch.tensor(sources[0].id, label, shape, data=data)
            for source in sources:
                self.became[source.id].append(self._made[key])
        return self._made[key]
