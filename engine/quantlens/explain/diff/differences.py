"""What makes two models compute differently, apart from their tensors' types and scales."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from quantlens._util import text
from quantlens.explain.diff.change import Difference
from quantlens.explain.diff.pairing import Pairing
from quantlens.formats.layout import Form
from quantlens.formats.schema import Schema, schema_for
from quantlens.graph import Constant, Graph, Operator, Subgraph, Table, Tensor, TensorId
from quantlens.graph.conversions import origin
from quantlens.graph.model import DETAIL_REFERENCES

Properties = dict[str, str]  # As text, which is both compared and shown.

_ABSENT = "none"
_MOST_SHOWN = 8  # A longer list is shown by its digest.
_OPTION_ENUMS = {"fusedActivationFunction": "ActivationFunctionType", "padding": "Padding"}
# These only say where an operator came from, or repeat what its other fields say.
_IGNORED_FIELDS = ("debugMetadataIndex", "mutatingVariableInputs", "hasRank")


def differences(before: Properties, after: Properties) -> tuple[Difference, ...]:
    pairs = ((name, before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in before | after)
    return tuple(Difference(name, old, new) for name, old, new in pairs if old != new)


def digest(constant: Constant | None) -> str:
    """The size of some bytes, and enough of their hash to tell them from others."""
    if constant is None:
        return _ABSENT
    return constant.memo(digest, lambda: _digest(chunk.data for chunk in constant.chunks()))


def _digest(pieces: Iterator[bytes | memoryview]) -> str:
    hashed, size = hashlib.sha256(), 0
    for piece in pieces:
        hashed.update(piece)
        size += len(piece)
    return f"{text.count(size, 'byte')}, SHA-256 {hashed.hexdigest()[:16]}"


def operator_properties(operator: Operator, graph: Graph) -> Properties:
    schema = schema_for(graph.format)
    return {
        **_table_properties(operator.options, schema),
        **_table_properties(Table("Operator", operator.carried), schema),
        "custom options": digest(operator.custom_options),
        "version": str(operator.version),
    }


def tensor_properties(tensor: Tensor, graph: Graph) -> Properties:
    """All that defines a tensor but its encoding, and its values, which are slow to compare."""
    schema = schema_for(graph.format)
    return {
        "shape": text.shape(tensor.free_shape),
        "stored shape": text.shape(tensor.shape),
        "variable": str(tensor.is_variable).lower(),
        **_table_properties(tensor.sparsity, schema),
        **_table_properties(tensor.details, schema),
        **_table_properties(Table("Tensor", tensor.carried), schema),
    }


def _table_properties(table: Table | None, schema: Schema, prefix: str = "") -> Properties:
    """The fields as a file stores them, so a plan's result compares equal to its export."""
    if table is None:
        return {}
    layout = schema.layout(table.name)
    found: Properties = {}
    for name, value in schema.with_defaults(table).fields.items():
        if value is None or name not in layout or name in (*_IGNORED_FIELDS, *DETAIL_REFERENCES):
            continue
        field, path = layout[name], prefix + name
        if field.form in (Form.TABLE, Form.UNION):
            found |= _table_properties(value, schema, f"{path}.")
        elif field.form is Form.TABLES:
            for index, each in enumerate(value):
                found |= _table_properties(each, schema, f"{path}[{index}].")
        elif field.form is Form.STRING:
            found[path] = repr(value.encode() if isinstance(value, str) else value)[1:]
        elif isinstance(value, Constant):
            found[path] = digest(value)
        elif name in _OPTION_ENUMS and field.form is Form.NUMBER:
            found[path] = schema.name(_OPTION_ENUMS[name], value)
        else:
            found[path] = _numbers(np.asarray(value, field.type.packer_type.format))
    return found


def _numbers(values: Any) -> str:
    if values.size > _MOST_SHOWN:
        return _digest(iter([values.tobytes()]))
    return ", ".join(map(str, values.ravel())).lower()


def rewired(
    what: str, before: Sequence[TensorId | None], after: Sequence[TensorId | None], pairing: Pairing
) -> Iterator[Difference]:
    """The positions in two lists of tensors that do not hold the same tensor."""
    for position in range(max(len(before), len(after))):
        old, new = (ids[position] if position < len(ids) else None for ids in (before, after))
        if not _is_same_tensor(old, new, pairing):
            labels = _label(old, pairing.first), _label(new, pairing.second)
            if labels[0] == labels[1]:
                labels = labels[0], f"another {labels[1]}"
            yield Difference(f"{what} {position}", *labels)


def _is_same_tensor(old: TensorId | None, new: TensorId | None, pairing: Pairing) -> bool:
    """A conversion that only one model has is listed by itself, so it is looked through here."""
    if old is None or new is None:
        return old == new
    if old in pairing.tensors and new in pairing.tensors_back:
        return pairing.tensors[old] == new
    return pairing.tensors.get(origin(pairing.first, old)) == origin(pairing.second, new)


def _label(id: TensorId | None, graph: Graph) -> str:
    return f"{graph.tensors[id].name} ({id})".lstrip() if id else _ABSENT


def model_differences(pairing: Pairing) -> Iterator[Difference]:
    """Differences in inputs, outputs, signatures, metadata and the order of side effects."""
    first, second = pairing.first, pairing.second
    for old, new in zip(first.subgraphs, second.subgraphs, strict=False):
        where = f"subgraph {old.index}"
        yield from rewired(f"{where}, input", old.inputs, new.inputs, pairing)
        yield from rewired(f"{where}, output", old.outputs, new.outputs, pairing)
        yield from _reordered(old, new, pairing)
    yield from differences(_model_properties(first), _model_properties(second))


def _reordered(old: Subgraph, new: Subgraph, pairing: Pairing) -> Iterator[Difference]:
    """The first two operators with side effects that run in the opposite order."""
    positions = {operator.id: position for position, operator in enumerate(new.operators)}
    ordered = [
        operator
        for operator in old.operators
        if _has_side_effects(operator, old.tensors)
        and pairing.operators.get(operator.id) in positions
    ]
    now = sorted(ordered, key=lambda operator: positions[pairing.operators[operator.id]])
    for earlier, later in zip(ordered, now, strict=True):
        if earlier is not later:
            orders = f"{earlier.label}, then {later.label}", f"{later.label}, then {earlier.label}"
            yield Difference(f"subgraph {old.index}, order", *orders)
            return


def _has_side_effects(operator: Operator, tensors: Mapping[TensorId, Tensor]) -> bool:
    read = (tensors[use.tensor] for use in operator.uses())
    has_state = any(tensor.is_variable or tensor.dtype == "resource" for tensor in read)
    return has_state or bool(operator.callees)


def _model_properties(graph: Graph) -> Properties:
    found = {"format": graph.format, "subgraphs": str(len(graph.subgraphs))}
    for key, subgraph, inputs, outputs in graph.signatures:
        found[f"signature {key}"] = f"subgraph {subgraph}"
        for side, positions in ("input", inputs), ("output", outputs):
            found |= {
                f"signature {key}, {side} {name}": f"{side} {position}"
                for name, position in positions.items()
            }
    for name, content in graph.metadata:
        found[f"metadata {name}"] = digest(content)
    for attachment in graph.attachments or ():
        found[f"attached file {attachment.name}"] = _digest(iter([attachment.content]))
    return found
