"""What firmware needs to know of an export: the operators to register, and the memory to give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

from quantlens._util import text
from quantlens.cost import Arena, arena
from quantlens.graph import Graph
from quantlens.graph.encoding import BITS, stored_size
from quantlens.workspace.snapshot import Snapshot
from quantlens.workspace.unsupported import (
    UnsupportedOperator,
    file_refusal,
    target_of,
    unsupported,
)


@dataclass(frozen=True)
class Device:
    target: str
    operators: int
    unsupported: Sequence[UnsupportedOperator]
    loads: bool  # As far as the plan tells.
    kinds: tuple[str, ...]  # Of the operators to register.
    resolver: tuple[str, ...]  # Lines of C++.
    tensor_bytes: int | None  # The least that any arena can be. None where a compiler plans it.
    runs_on_micro: bool  # As it is, with no compiler in between.
    array_warnings: tuple[str, ...]  # For an export as a C array.
    arena: Arena | None = None  # Only for an export: it is too slow to lay out for every plan.

    @property
    def arena_bytes(self) -> int | None:
        return self.arena.bytes if self.arena else None

    def facts(self) -> dict[str, str]:
        """By their titles."""
        if self.tensor_bytes is None:
            on_npu = self.operators - len(self.unsupported)
            return {"On the NPU": f"{on_npu:,} of {text.count(self.operators, 'operator')}"}
        if self.arena is None:
            return {"Working memory": f"over {self.tensor_bytes:,} bytes, for the tensors alone"}
        return {"Working memory": self.arena.description}

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "operators": self.operators,
            "misfits": [each.to_json() for each in self.unsupported],
            "resolver": list(self.resolver),
            "tensor_bytes": self.tensor_bytes,
            "arena_bytes": self.arena_bytes,
        }


def device_of(snapshot: Snapshot) -> Device | None:
    """None for a target with no firmware to tell."""
    target = target_of(snapshot)
    firmware, npu = target.firmware, target.npu
    if not firmware:
        return None
    result, found = snapshot.result, unsupported(snapshot).all
    on_cpu = [each.operator for each in found] if npu else [*result.operators.values()]
    calls = {operator.display_kind: firmware.registration(operator) for operator in on_cpu}
    if npu and len(on_cpu) < len(result.operators):
        calls[npu.kind] = npu.registration
    return Device(
        snapshot.recipe.settings.target,
        len(result.operators),
        found,
        loads=not file_refusal(snapshot) and not any(each.is_refused for each in found),
        kinds=tuple(sorted(calls)),
        resolver=(firmware.resolver(len(calls)), *sorted(calls.values())),
        tensor_bytes=None if npu else max(_bytes_in_use(result), default=0),
        runs_on_micro=firmware.runs_on_micro,
        array_warnings=firmware.array_warnings,
    )


def exported_device(snapshot: Snapshot) -> Device | None:
    """With its arena, if the model loads."""
    device = device_of(snapshot)
    if not device or not device.loads:
        return device
    return replace(device, arena=arena(snapshot.result, device.target))


def _bytes_in_use(graph: Graph) -> Iterator[int]:
    """At each operator of the main subgraph."""
    main = graph.subgraphs[0]
    first, last = dict.fromkeys(main.inputs, 0), {}
    for step, operator in enumerate(main.operators):
        for id in filter(None, (*operator.inputs, *operator.outputs)):
            first.setdefault(id, step)
            last[id] = step
    end = len(main.operators)
    last |= dict.fromkeys(main.outputs, end)
    changes = [0] * (end + 2)
    for id, start in first.items():
        tensor = main.tensors[id]
        if not tensor.data and tensor.dtype in BITS:
            size = stored_size(tensor.dtype, tensor.size)
            changes[start] += size
            changes[last.get(id, start) + 1] -= size
    return accumulate(changes)
