"""The release of TensorFlow Lite that an operator needs, and the version that says so.

The operator table has the versions that follow from types. Some forms came without a version of
their own, so that an older release loads them and then fails or computes wrong numbers.
`benchmarks.runtimes` found those.
"""

from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from quantlens.graph import Graph, Operator
from quantlens.ops.releases import OLDEST, Release, first_release
from quantlens.ops.spec import HYBRID, present
from quantlens.ops.table import spec_for


class Remedy(Enum):
    """What keeps a form from older releases, where min_runtime does not rule it out."""

    NONE = auto()  # They refuse to load it anyway.
    VERSION = auto()  # They would fail or be wrong, so operator versions make them refuse it.
    AVOID = auto()  # They would be wrong, and another form serves as well.


class LateForm(NamedTuple):
    kind: str
    kernel: str
    # How the weights are stored: "per_channel", "int4" or "blockwise". The first is given up.
    features: tuple[str, ...]
    release: Release
    remedy: Remedy
    version: int = 1  # A later version of the operator itself, if it has one.
    applies: Callable[[Operator, Graph], bool] = lambda operator, graph: True


def _keeps_axes(operator: Operator, graph: Graph) -> bool:
    return len(graph.tensors[operator.outputs[0]].shape) != 2


def _has_weights(operator: Operator, graph: Graph) -> bool:
    return graph.stored_form(str(operator.inputs[1])).data is not None


def _flattens(operator: Operator, graph: Graph) -> bool:
    input, weights = (graph.tensors[str(id)].shape for id in operator.inputs[:2])
    return input[-1:] != weights[-1:]


def _broadcasts_five_axes(operator: Operator, graph: Graph) -> bool:
    first, second = (graph.tensors[str(id)].free_shape for id in operator.inputs[:2])
    return max(len(first), len(second)) > 4 and (first != second or -1 in first)


def _reads_int8(operator: Operator, graph: Graph) -> bool:
    return graph.operand(operator, 0).dtype == "int8"


# No version tells 2.20 from 2.18, so a form that relies on versions counts as one of 2.21.
_2_20, _2_21 = (2, 20, 0), (2, 21, 0)
WIDENING_RELEASE = _2_21  # Since which one QUANTIZE takes int8 to int16.
_DENSE = "FULLY_CONNECTED"
_NONE, _VERSION, _AVOID = Remedy.NONE, Remedy.VERSION, Remedy.AVOID

_LATE_FORMS = (
    LateForm("CONV_2D", HYBRID, ("int4",), _2_20, _AVOID),
    LateForm("CONV_2D", "int16", ("int4",), _2_21, _VERSION, version=8),
    LateForm(_DENSE, "int8", ("int4", "per_channel"), _2_20, _NONE),
    LateForm(_DENSE, "int16", ("per_channel",), _2_21, _VERSION, version=14, applies=_keeps_axes),
    LateForm(_DENSE, HYBRID, (), _2_21, _VERSION, version=14, applies=_flattens),
    LateForm(_DENSE, HYBRID, ("blockwise",), _2_21, _VERSION, version=14),
    LateForm(_DENSE, HYBRID, ("int4",), _2_20, _NONE),
    LateForm("TRANSPOSE_CONV", HYBRID, (), _2_20, _NONE),
    LateForm("BATCH_MATMUL", HYBRID, ("per_channel",), _2_20, _AVOID),
    LateForm("BATCH_MATMUL", "int16", (), _2_21, _NONE, applies=_has_weights),
    LateForm("EMBEDDING_LOOKUP", HYBRID, ("blockwise",), _2_21, _VERSION, version=5),
    LateForm("EMBEDDING_LOOKUP", "int16", (), _2_21, _VERSION, version=5),
    LateForm("FILL", "uint8", (), _2_21, _VERSION),
    LateForm("QUANTIZE", "int16", (), WIDENING_RELEASE, _NONE, applies=_reads_int8),
    LateForm("PRELU", "int16", (), _2_21, _NONE),
    *(
        LateForm("MUL", dtype, (), _2_21, _VERSION, applies=_broadcasts_five_axes)
        for dtype in ("int8", "uint8", "int16")
    ),
    *(
        LateForm(kind, "int16", (), _2_21, _VERSION)
        for kind in ("GELU", "GREATER", "LESS_EQUAL", "SUM", "TILE")
    ),
)
_LATE_KINDS = {form.kind for form in _LATE_FORMS}


def late_forms(operator: Operator, graph: Graph, kernel: str) -> Iterator[LateForm]:
    """The forms of this operator and kernel that only later releases run."""
    for form in _LATE_FORMS if operator.kind in _LATE_KINDS else ():
        if (form.kind, form.kernel) == (operator.kind, kernel) and form.applies(operator, graph):
            yield form


def forms_taken(operator: Operator, graph: Graph) -> list[LateForm]:
    """The late forms that an operator uses, given its present types and weights."""
    if operator.kind not in _LATE_KINDS:
        return []
    kernel, features = graph.tensors[operator.outputs[0]].dtype, {}
    if kernel == "bool":
        kernel = graph.operand(operator, 0).dtype
    spec = spec_for(operator)
    for slot in present(operator, spec.activation_slots(operator) if spec.table else spec.weights):
        weights = graph.operand(operator, slot)
        if kernel == "float32" and not weights.is_float:
            kernel = HYBRID
        features = {
            "per_channel": weights.params is not None and weights.params.scale.size > 1,
            "int4": weights.dtype == "int4",
            "blockwise": weights.details is not None,
        }
    forms = late_forms(operator, graph, kernel)
    return [form for form in forms if all(map(features.get, form.features))]


def needed_release(operator: Operator, graph: Graph) -> Release:
    by_version = first_release(operator.kind, operator.version)
    return max([by_version, *(form.release for form in forms_taken(operator, graph))])


def oldest_release(graph: Graph) -> Release:
    """The oldest release that runs the whole model correctly."""
    return max((needed_release(each, graph) for each in graph.operators.values()), default=OLDEST)
