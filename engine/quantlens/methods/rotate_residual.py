"""Rotate a transformer's residual stream, after Ashkboos et al., "QuaRot", 2024.

A rotation spreads a few large channels over all of them, in the activations and in the weights.
It commutes with a norm once the norm's gain is in the next layers, so the layers that write the
stream can rotate it and those that read it can rotate it back, at no cost when the model runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from quantlens.blocks import Block
from quantlens.cost.operations import is_mostly_dense
from quantlens.graph import Array, Graph, Operator, Table, Tensor, TensorId
from quantlens.methods.base import Measurements, Method, Needs, Stage, Trial, has_4_bits
from quantlens.methods.folding import operands
from quantlens.methods.folding.editor import Change, Editor, multiplied
from quantlens.methods.folding.residual import Residual, find_residuals
from quantlens.passes.base import Match, Pass, Rewritten
from quantlens.reasons import Reason
from quantlens.reasons.folding import NOT_ROTATED, ROTATED
from quantlens.recipe import Selection

_LEAST_WIDTH = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class Rotation(Match):
    """All of a model's streams, since signatures that share weights must be rotated together."""

    residuals: Sequence[Residual]


class RotateResidual(Method):
    setting, needs = "rotate_residual", Needs.NOTHING
    trials = (
        Trial(
            {"rotate_residual": True},
            Stage.RESCALING,
            conditions={"correct_bias": False},  # So the rotated model need not be measured.
            suits=lambda source, recipe: is_mostly_dense(source) and has_4_bits(recipe),
        ),
        Trial(
            {"rotate_residual": True},
            Stage.RESCALING,
            only_for_best=True,
            suits=lambda source, recipe: is_mostly_dense(source) and not has_4_bits(recipe),
        ),
    )

    def rewrite(self, measured: Measurements) -> Pass[Rotation]:
        return Pass(self.setting, _find, _rewrite, _objection)


@lru_cache(maxsize=2)
def rotation(width: int) -> Array:
    """A random orthogonal matrix that is its own inverse, so that one constant serves both ways.

    It leaves the vector of ones as it is, and so commutes with centring in a layer norm.
    """
    vectors = np.random.default_rng(width).standard_normal((width, width // 2))
    basis, _ = np.linalg.qr(vectors - vectors.mean(axis=0))
    return np.asarray(np.eye(width) - 2 * basis @ basis.T, np.float32)


def _find(graph: Graph) -> list[Rotation]:
    residuals = list(filter(_is_worth_rotating, find_residuals(graph)))
    if not residuals:
        return []
    around = graph.around(*(id for each in residuals for id in each.tensors))
    return [
        Rotation(operators=tuple(op.id for op in around), reason=ROTATED(), residuals=residuals)
    ]


def _is_worth_rotating(residual: Residual) -> bool:
    """Each end that no weights can rotate costs a matrix product in every run."""
    ends = {*residual.entries, *(use.tensor for use in residual.exits)}
    return residual.width >= _LEAST_WIDTH and len(ends) <= min(len(residual.norms), 4)


def _objection(graph: Graph, found: Rotation, selection: Selection) -> Reason | None:
    norms = (norm for each in found.residuals for norm in each.norms)
    operators = [graph.operators[id] for id in found.operators]
    operators += graph.around(*(id for norm in norms for id in _results(graph, norm)))
    if any(id in selection.ranges for op in operators for id in (*op.inputs, *op.outputs)):
        return NOT_ROTATED(why="a rule sets a range there")
    return None


def _results(graph: Graph, norm: Block) -> Iterator[TensorId]:
    return (id for each in norm.operators for id in graph.operators[each].outputs)


def _rewrite(graph: Graph, found: Sequence[Rotation]) -> Rewritten:
    editor = Editor(graph, "rotated")
    for residual in found[0].residuals:
        _Rotator(editor, residual, found[0].reason).rotate()
    return editor.result()


class _Rotator:
    def __init__(self, editor: Editor, residual: Residual, reason: Reason) -> None:
        self._editor, self._graph = editor, editor.graph
        self._residual, self._reason = residual, reason

    def rotate(self) -> None:
        editor, residual, reason = self._editor, self._residual, self._reason
        for id in residual.tensors:
            self._rotate_tensor(id)
        for use in residual.constants:
            editor.change(use, _rotated(-1), reason)
        for layer, scaling in residual.writers:
            self._write_rotated(layer, scaling)
        for layer in residual.readers:
            editor.change(layer.use(1), _rotated(-1), reason)
        for norm in residual.norms:
            self._read_rotated(norm)

    def _rotate_tensor(self, id: TensorId) -> None:
        """The tensor of the source stays where an operator needs it as it was."""
        editor, exits = self._editor, [use for use in self._residual.exits if use.tensor == id]
        if id in self._residual.entries:
            rotated = editor.changed_form(id, self._reason)
            self._add_product(id, id, rotated)
            for use in self._graph.uses(id):
                editor.read(use, id if use in exits else rotated)
            return
        rotated = editor.rename(id, self._reason)
        if exits:
            self._add_product(id, rotated, id)
        for use in exits:
            editor.read(use, id)

    def _add_product(self, id: TensorId, input: TensorId, output: TensorId) -> None:
        """A BATCH_MATMUL, whose weights keep 8 bits when the layers have 4."""
        matrix = self._editor.constant(id, "rotation", _stored_rotation(self._residual.width))
        own, options = self._editor.new_operator_id(id), Table("BatchMatMulOptions", {})
        self._editor.add(Operator(own, "BATCH_MATMUL", (input, matrix), (output,), options))

    def _write_rotated(self, layer: Operator, scaling: Operator | None) -> None:
        editor, changes = self._editor, [_rotated(0)]
        if scaling and (found := operands.channel_constant(self._graph, scaling)):
            gain, source = found
            changes.insert(0, multiplied(self._vector(gain.tensor), 0))
            result = self._graph.tensors[scaling.outputs[0]]
            shape = Tensor.constant("", "", np.array(result.shape, np.int32))
            inputs = source, editor.constant(result.id, "shape", shape)
            editor.substitute(replace(scaling, kind="RESHAPE", inputs=inputs, options=None))
            editor.rename(source, self._reason)
        for use in list(layer.uses())[1:]:
            for change in changes:
                editor.change(use, change, self._reason)

    def _read_rotated(self, norm: Block) -> None:
        editor, graph, reason = self._editor, self._graph, self._reason
        for id in _results(graph, norm):
            editor.rename(id, reason)
        for use in (use for id in norm.operators for use in graph.operators[id].uses()):
            if use.tensor in (norm.gain, norm.offset):
                editor.change(use, _ONES if use.tensor == norm.gain else _ZEROS, reason)
        for layer in graph.readers(norm.output):
            if norm.offset:
                shift = _shifted(graph.operand(layer, 1), self._vector(norm.offset))
                editor.change(layer.use(2), shift, reason)
            if norm.gain:
                editor.change(layer.use(1), multiplied(self._vector(norm.gain)), reason)
            editor.change(layer.use(1), _rotated(-1), reason)

    def _vector(self, id: TensorId) -> Array:
        return self._graph.tensors[id].values().reshape(-1)


_ONES, _ZEROS = Change("ones", np.ones_like), Change("zeros", np.zeros_like)


@lru_cache(maxsize=2)
def _stored_rotation(width: int) -> Tensor:
    return Tensor.constant("", "", rotation(width))


def _rotated(axis: int) -> Change:
    def apply(values: Array) -> Array:
        return np.moveaxis(np.moveaxis(values, axis, -1) @ rotation(values.shape[axis]), -1, axis)

    return Change(("rotated", axis), apply)


def _shifted(weights: Tensor, offset: Array) -> Change:
    """For a bias, which takes over what an offset of the layer's input gave."""
    key = "shifted", weights.data, offset.tobytes()
    return Change(key, lambda bias: bias + weights.values() @ offset)


METHOD = RotateResidual()
