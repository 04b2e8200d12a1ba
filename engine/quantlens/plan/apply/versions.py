"""Operator versions that make a runtime refuse to load what it would get wrong."""

from dataclasses import replace

from quantlens.graph import Graph, Operator, OperatorId
from quantlens.ops.versions import Remedy, forms_taken

# Versions are all that a runtime checks, and most of these operators have no later one. So the
# model's conversions also get the versions that they have had since release 2.21.
_CONVERSION_VERSIONS = {"QUANTIZE": 4, "DEQUANTIZE": 7}


def with_guarding_versions(graph: Graph, source: Graph) -> Graph:
    """A form that the source has already keeps the version that it has there."""
    versions: dict[OperatorId, int] = {}
    for id, operator in graph.operators.items():
        for form in forms_taken(operator, graph):
            is_new = id not in source.operators or form not in forms_taken(
                source.operators[id], source
            )
            if form.remedy is Remedy.VERSION and is_new:
                versions[id] = max(form.version, versions.get(id, 1))
    if not versions:
        return graph

    def raised(operator: Operator) -> Operator:
        version = versions.get(operator.id) or _CONVERSION_VERSIONS.get(operator.kind, 1)
        return replace(operator, version=version) if version > operator.version else operator

    return graph.with_subgraphs(
        replace(each, operators=tuple(map(raised, each.operators))) for each in graph.subgraphs
    )
