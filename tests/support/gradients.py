"""Comparing the tape's gradients with finite differences on LiteRT."""

import pickle
from collections import defaultdict
from contextlib import contextmanager

import numpy as np

from quantlens._util.progress import Progress
from quantlens.calibrate.gradients import Tape, compile_tape
from quantlens.runtime import Scratch
from quantlens.runtime.model import BUILTIN, LoadedModel, Streaming

NO_STREAM = Streaming(False, False, {0: {}})


@contextmanager
def taping(graph, streaming=NO_STREAM, kernels=BUILTIN):
    """A tape whose program went through a pickle, as it does on its way to the child."""
    with Scratch(Progress()) as scratch:
        yield Tape(pickle.loads(pickle.dumps(compile_tape(graph, scratch))), streaming, kernels, 1)


def visits(tape, seeds):
    """For each tensor, the value and gradient of each occurrence, in the order they ran."""
    found = defaultdict(list)

    def visit(id, value, gradient):
        assert (gradient.shape, gradient.dtype) == (value.shape, np.float32)
        found[id].insert(0, (value.copy(), gradient.copy()))

    tape.backward(seeds, visit)
    return dict(found)


def normal_samples(graph, count=1):
    random, inputs = np.random.default_rng(1), graph.subgraphs[0].inputs
    return [
        [random.standard_normal(graph.tensors[id].shape, np.float32) for id in inputs]
        for _ in range(count)
    ]


def _streamed(path, samples, streaming, kernels):
    """Each sample's outputs from the whole model, with no tape involved."""
    model, results = LoadedModel(path, kernels, 1, keep_all_tensors=True), []
    for sample in samples:
        results.append(model.run(streaming.fed_back(0, sample, results[-1] if results else None)))
    return results


def _seed(random, below, at, above):
    """Random, but zero where the step crossed a kink: a difference says nothing there."""
    straight = np.abs(above + below - 2 * at) <= 0.02 * np.sqrt(np.mean((above - below) ** 2))
    assert straight.mean() > 0.5
    return random.standard_normal(at.shape, np.float32) * straight


def mismatch(graph, samples=None, streaming=NO_STREAM, kernels=BUILTIN, step=1e-3, directions=3):
    """The error of derivatives along random directions, relative to their usual size."""
    random, entry = np.random.default_rng(2), graph.subgraphs[0]
    samples = samples or normal_samples(graph)
    errors, sizes = [], []
    with Scratch(Progress()) as scratch:
        path, program = scratch.runnable(graph), compile_tape(graph, scratch)
        assert not program.without_rule
        for _ in range(directions):
            moves = [[random.standard_normal(x.shape, np.float32) for x in xs] for xs in samples]
            below, at, above = (
                _streamed(path, _moved(samples, moves, by), streaming, kernels)
                for by in (-step, 0, step)
            )
            seeds, expected = [{} for _ in samples], 0
            for index, outputs in enumerate(zip(below, at, above, strict=True)):
                for id, low, middle, high in zip(entry.outputs, *outputs, strict=True):
                    seeds[index][id] = _seed(random, low, middle, high)
                    expected += np.sum(seeds[index][id] * (high - low), dtype=float) / (2 * step)

            tape = Tape(program, streaming, kernels, 1)
            for sample in samples:
                tape.forward(0, sample)
            found = visits(tape, seeds)
            terms = [
                (gradient * moves[index][position]).ravel()
                for position, id in enumerate(entry.inputs)
                for index, (_, gradient) in enumerate(found[id])
                if not (index and position in streaming.feedback[0])
            ]
            errors.append(np.concatenate(terms).sum(dtype=float) - expected)
            sizes.append(np.linalg.norm(np.concatenate(terms)))
    return np.linalg.norm(errors) / np.linalg.norm(sizes)


def _moved(samples, moves, by):
    return [
        [np.asarray(x + by * move) for x, move in zip(*pair, strict=True)]
        for pair in zip(samples, moves, strict=True)
    ]
