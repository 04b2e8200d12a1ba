"""What differs between two model files, which may come from different tools."""

import hashlib

from quantlens.graph import Graph, Tensor, TensorId
from quantlens.report.change import Change
from quantlens.report.diff import Diff, stored_bytes
from quantlens.report.operator_changes import operator_changes, twins_of
from quantlens.report.pairing import Pairing
from quantlens.report.snapshot import as_it_is


def diff_models(first: Graph, second: Graph) -> Diff:
    """Two models as they are. A change has its id in the second, unless only the first has it."""
    before, after, pairing = as_it_is(first), as_it_is(second), Pairing(first, second)
    earlier = {twin: id for id, twin in pairing.tensors.items()}
    pairs: list[tuple[TensorId | None, TensorId | None]] = [
        *((earlier.get(id), id) for id in second.tensors),
        *((id, None) for id in first.tensors if id not in pairing.tensors),
    ]
    changes = []
    for old_id, new_id in pairs:
        old, new = before.row(old_id) if old_id else None, after.row(new_id) if new_id else None
        cause = ""
        if old and new and (old.encoding, old.shape) == (new.encoding, new.shape):
            if _digest(first.tensors[old.id]) == _digest(second.tensors[new.id]):
                continue
            cause = "Other values"
        bytes = stored_bytes(after, new_id or "") - stored_bytes(before, old_id or "")
        name = first.tensors[old_id].name if old_id else second.tensors[str(new_id)].name
        changes.append(Change(str(new_id or old_id), name, old, new, cause=cause, bytes=bytes))
    operators = operator_changes(before, after, twins_of(before, after, pairing.operators), {})
    return Diff(before, after, tuple(changes), tuple(operators))


def _digest(tensor: Tensor) -> bytes:
    digest = hashlib.sha256()
    for chunk in tensor.data.chunks() if tensor.data else ():
        digest.update(chunk.data)
    return digest.digest()
