"""A model with its samples, and how a quantized form of it is scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from quantlens._util.progress import Progress
from quantlens.data import Dataset, bind, load_data
from quantlens.formats import read_model, write_model
from quantlens.graph import Array, Graph, Signature
from quantlens.plan.summary import is_layer
from quantlens.recipe import Recipe, Settings
from quantlens.runtime import Child
from quantlens.runtime.model import XNNPACK
from quantlens.runtime.outputs import run_samples
from quantlens.workspace import Workspace


class Made(NamedTuple):
    """A quantized file."""

    path: Path
    seconds: float
    how: str = ""
    peak_bytes: int = 0


class Score(NamedTuple):
    sqnr: float
    top1: float | None
    float_top1: float | None


@dataclass
class ModelTask:
    """The folder holds model.tflite, calibration.npz and evaluation.npz."""

    folder: Path
    settings: Mapping[str, object] = field(default_factory=dict)  # How samples are scaled.

    @property
    def model(self) -> Path:
        return self.folder / "model.tflite"

    @property
    def calibration(self) -> Path:
        return self.folder / "calibration.npz"

    def write_for_peer(self, model: Path, samples: Path) -> None:
        """The peer needs a signature, which some models lack, and scaled samples."""
        graph, main = self._graph, self._graph.subgraphs[0]
        inputs, outputs = (
            {graph.tensors[id].name: position for position, id in enumerate(ids)}
            for ids in (main.inputs, main.outputs)
        )
        signature = (
            graph.signatures[0] if graph.signatures else Signature("main", 0, inputs, outputs)
        )
        write_model(replace(graph, signatures=(signature,)), model)
        given = [sample.inputs for sample in self._bound(self.calibration)]
        columns = {
            name: np.stack([each[at] for each in given]) for name, at in signature.inputs.items()
        }
        np.savez(samples, allow_pickle=False, **columns)

    def score(self, made: Made) -> Score:
        return self._score(read_model(made.path))

    def sqnr_with(self, settings: Mapping[str, object]) -> float:
        """Quantizes in this process, so that many recipes share one calibration."""
        recipe = Recipe(self._settings).with_settings({**settings, "effort": "fast"})
        return self._score(self._workspace.snapshot(recipe).result).sqnr

    def _score(self, other: Graph) -> Score:
        errors = self._judging.evaluate(other, self._settings, Progress())
        assert errors.sqnr is not None
        top1 = errors.top1
        return Score(errors.sqnr, *((top1.other, top1.reference) if top1 else (None, None)))

    def cosines(self, made: Made) -> Array:
        """Between the float and the quantized first output, for each evaluation sample."""
        expected, actual = self._unit_outputs(self.model), self._unit_outputs(made.path)
        return np.asarray((expected * actual).sum(axis=1))

    def _unit_outputs(self, path: Path) -> Array:
        with Child(Progress()) as child:
            run = run_samples(child, path, self._graph, XNNPACK, self._evaluation, self._settings)
            rows = np.array([outputs[0].ravel() for outputs in run])
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    @cached_property
    def _workspace(self) -> Workspace:
        return Workspace(self.model, self.calibration)

    @cached_property
    def _judging(self) -> Workspace:
        return self._workspace.with_test_data(self.folder / "evaluation.npz")

    @property
    def _graph(self) -> Graph:
        return self._workspace.source

    @cached_property
    def _settings(self) -> Settings:
        return Settings().changed(self.settings)

    @cached_property
    def _evaluation(self) -> Dataset:
        return self._bound(self.folder / "evaluation.npz")

    def _bound(self, data: Path) -> Dataset:
        return bind(load_data(data), self._graph, self._settings)


def integer_layers(made: Made) -> str:
    """Read from the file, so that it is counted alike for both tools."""
    graph = read_model(made.path)
    layers = [operator for operator in graph.operators.values() if is_layer(operator, graph)]
    integer = sum(graph.tensors[layer.outputs[0]].is_quantized for layer in layers)
    return f"{integer} of {len(layers)}"
