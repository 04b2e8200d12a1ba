"""Keeping a model's metadata true after its operators and tensors have changed."""

import re
from dataclasses import replace

import numpy as np

from quantlens.graph import ComputedConstant, Constant, Graph
from quantlens.ops.versions import oldest_release

_MIN_RUNTIME = "min_runtime_version"
_MIN_RUNTIME_BYTES = 16
# These hold positions of tensors or operators, which mean nothing once those have moved.
_POSITIONAL = (
    "OfflineMemoryAllocation",
    "model_control_dependencies",
    "ONE_op_table",
    "ONE_execution_plan_table",
)


def updated_metadata(graph: Graph, source: Graph) -> Graph:
    def layout(model: Graph) -> tuple[object, ...]:
        return [(id, t.dtype) for id, t in model.tensors.items()], list(model.operators)

    if layout(graph) == layout(source):
        return graph
    return replace(
        graph,
        metadata=tuple(
            (name, _min_runtime(graph, value) if name == _MIN_RUNTIME else value)
            for name, value in graph.metadata
            if name not in _POSITIONAL
        ),
    )


def _min_runtime(graph: Graph, stored: Constant | None) -> Constant:
    before = tuple(map(int, re.findall(rb"\d+", stored.read().tobytes()))) if stored else ()
    release = max(before, oldest_release(graph))
    text = ".".join(map(str, release)).encode().ljust(_MIN_RUNTIME_BYTES, b"\0")
    return ComputedConstant.holding(np.frombuffer(text, np.uint8))
