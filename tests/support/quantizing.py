"""Quantizing a model in a test, and holding the file against the plan."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from quantlens.explain import Row
from quantlens.formats import read_model
from quantlens.graph import Graph
from quantlens.methods import METHODS
from quantlens.recipe import SETTINGS, Recipe, Rule
from quantlens.search import searched_snapshot
from quantlens.workspace import Exported, Snapshot, Workspace
from support import litert

PLAIN = {"effort": "fast", "hold_out": 0}
EVERY_METHOD = {each.setting: True for each in METHODS if SETTINGS[each.setting].default is False}


@dataclass
class Quantized:
    source: Path
    data: dict | None
    snapshot: Snapshot
    exported: Exported
    graph: Graph  # The export, read back.

    @property
    def path(self):
        return self.exported.path

    @property
    def kinds(self):
        return [operator.kind for operator in self.graph.operators.values()]

    @property
    def all_layers_integer(self):
        return self.snapshot.summary.integer_layers == self.snapshot.summary.layers

    @property
    def float_kinds(self):
        plan = self.snapshot.plan
        floats = [id for id, decision in plan.operators.items() if decision.kernel == "float"]
        return [plan.graph.operators[id].kind for id in floats]

    @property
    def inputs(self):
        return [self.graph.tensors[id] for id in self.graph.subgraphs[0].inputs]

    @property
    def outputs(self):
        return [self.graph.tensors[id] for id in self.graph.subgraphs[0].outputs]

    def row(self, name):
        return Row(self.snapshot, self.snapshot.find(name))

    def codes(self, name):
        return [reason.code for reason in (self.row(name).reason, *self.row(name).notes)]

    def operators(self, kind):
        return [operator for operator in self.graph.operators.values() if operator.kind == kind]

    def operand(self, kind, slot, nth=0):
        return self.graph.tensors[self.operators(kind)[nth].inputs[slot]]

    def result(self, kind, nth=0):
        return self.graph.tensors[self.operators(kind)[nth].outputs[0]]

    def sqnr(self, data=None, **options):
        return litert.worst_sqnr(self.source, self.path, data or self.data, **options)


def opened(folder, net, *outputs, data=None, others=()):
    """A Workspace for a model that is saved in `folder`."""
    return Workspace(net.save(folder / "model.tflite", *outputs, others=others), data)


def measured(folder, net, *outputs, others=(), **columns):
    """Likewise, with normal samples for the float inputs that `columns` does not give."""
    return opened(folder, net, *outputs, data=net.samples() | columns, others=others)


def recipe_of(rules=(), **settings):
    """Most tests are about the plain plan, calibrated on all of their samples."""
    settings = PLAIN | settings
    return Recipe().with_settings(settings).with_rules(map(Rule.parse, rules))


def quantize(source, data=None, rules=(), *, check=False, to=None, **settings):
    """`source` is a path, or a Workspace that has measured it already."""
    workspace = source if isinstance(source, Workspace) else Workspace(source, data)
    snapshot = searched_snapshot(workspace, recipe_of(rules, **settings))
    target = to or workspace.path.with_name("quantized" + workspace.path.suffix)
    exported = workspace.export(snapshot, target, check)
    if data is None and workspace.data:
        data = workspace.data.columns
    result = Quantized(workspace.path, data, snapshot, exported, read_model(target))
    assert_file_holds_plan(snapshot.plan, result.graph)
    return result


def assert_file_holds_plan(plan, graph):
    """Every operator reads and writes exactly the types and parameters that the plan showed."""

    def own(model):
        inserted = ("QUANTIZE", "DEQUANTIZE", "CAST")
        return [op for op in model.operators.values() if op.kind not in inserted]

    for planned, written in zip(own(plan.graph), own(graph), strict=True):
        assert planned.kind == written.kind
        for use in planned.uses():
            id, decision = written.inputs[use.slot], plan.reads.get(use)
            stored = graph.stored_form(id) if decision and decision.restored else graph.tensors[id]
            _assert_encoded(graph, stored, plan.as_read(use))
        made = (
            (*planned.outputs, *planned.intermediates),
            (*written.outputs, *written.intermediates),
        )
        for before, after in zip(*made, strict=False):
            _assert_encoded(graph, graph.tensors[after], plan.as_written(before))


def _assert_encoded(graph, tensor, encoding):
    if encoding.params and encoding.params.block_size:
        scales = graph.tensors[tensor.details.fields["scales"]]
        np.testing.assert_array_equal(scales.values(), encoding.params.scale)
    else:
        assert tensor.encoding == encoding, tensor.name
