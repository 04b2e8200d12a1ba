"""The classifier as a model, written the way TensorFlow's converter writes one from Keras."""

from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding

from example_maker.network import (
    FILTERS,
    FRAMES,
    LEVEL_FLOOR,
    LOUDNESS_GAIN,
    POOL,
    STRIDE,
    TAPS,
    UNITS,
    Weights,
)
from example_maker.signals import CLASSES, LENGTH
from quantlens.graph import Graph, Table, TensorId
from quantlens.graph.builder import Builder


def build_graph(weights: Weights) -> Graph:
    model = _Model(weights)
    signal = model.input((1, LENGTH), "signal")
    sequence = model.timbre(signal)
    loudness = model.loudness(sequence)
    return model.graph(model.scores(model.lstm(sequence), loudness))


class _Model(Builder):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        shaped = {**weights, "conv/kernel": weights["conv/kernel"].reshape(FILTERS, 1, TAPS, 1)}
        self._weights = {name: self.constant(values, name) for name, values in shaped.items()}
        self._gate_axis = self.indices(1, "lstm/gate_axis")

    def loudness(self, sequence: TensorId) -> TensorId:
        axis = self.indices([2], "energy/axis")
        options = Table("ReducerOptions", {"keepDims": False})
        mean = self.add("MEAN", [sequence, axis], (1, FRAMES), options, "energy/mean")
        level = self._sum(mean, self.constant(LEVEL_FLOOR, "energy/floor"), "energy/level")
        power = self.add("SQUARE", [level], name="energy/power")
        logarithm = self.add("LOG", [power], name="energy/log")
        gain = self.constant(LOUDNESS_GAIN, "energy/gain")
        return self._mul(logarithm, gain, "energy/loudness")

    def timbre(self, signal: TensorId) -> TensorId:
        waveform = self._reshape(signal, (1, 1, LENGTH, 1), "waveform")
        conv = self.add(
            "CONV_2D",
            [waveform, self._weights["conv/kernel"], self._weights["conv/bias"]],
            (1, 1, LENGTH // STRIDE, FILTERS),
            Table(
                "Conv2DOptions",
                {
                    "padding": Padding.SAME,
                    "strideH": 1,
                    "strideW": STRIDE,
                    "fusedActivationFunction": ActivationFunctionType.RELU6,
                },
            ),
            "conv/output",
        )
        window = {"filterHeight": 1, "filterWidth": POOL, "strideH": 1, "strideW": POOL}
        options = Table("Pool2DOptions", {"padding": Padding.VALID, **window})
        pool = self.add("AVERAGE_POOL_2D", [conv], (1, 1, FRAMES, FILTERS), options, "pool")
        return self._reshape(pool, (1, FRAMES, FILTERS), "sequence")

    def lstm(self, sequence: TensorId) -> TensorId:
        steps = [f"lstm/step_{number}" for number in range(1, FRAMES + 1)]
        frames = [self.tensor((1, FILTERS), f"{step}/frame") for step in steps]
        options = Table("UnpackOptions", {"num": FRAMES, "axis": 1})
        self.operator("UNPACK", [sequence], frames, options)
        state = cell = None
        for step, frame in zip(steps, frames, strict=True):
            state, cell = self._cell(self._gates(frame, state, step), cell, step)
        assert state is not None
        return state

    def scores(self, state: TensorId, loudness: TensorId) -> TensorId:
        options = Table("ConcatenationOptions", {"axis": 1})
        shape = (1, UNITS + FRAMES)
        features = self.add("CONCATENATION", [state, loudness], shape, options, "features")
        logits = self._dense(features, "dense/kernel", "logits", bias="dense/bias")
        options = Table("SoftmaxOptions", {"beta": 1.0})
        return self.add("SOFTMAX", [logits], (1, len(CLASSES)), options, "scores")

    def _gates(self, frame: TensorId, state: TensorId | None, step: str) -> TensorId:
        if state is None:  # The converter folds the first step's zero state away.
            return self._dense(frame, "lstm/kernel", f"{step}/gates", bias="lstm/bias")
        from_frame = self._dense(frame, "lstm/kernel", f"{step}/from_frame")
        from_state = self._dense(state, "lstm/recurrent_kernel", f"{step}/from_state")
        both = self._sum(from_frame, from_state, f"{step}/sum")
        return self._sum(both, self._weights["lstm/bias"], f"{step}/gates")

    def _cell(self, gates: TensorId, old: TensorId | None, step: str) -> tuple[TensorId, TensorId]:
        i, f, c, o = parts = [self.tensor((1, UNITS), f"{step}/{gate}") for gate in "ifco"]
        options = Table("SplitOptions", {"numSplits": len(parts)})
        self.operator("SPLIT", [self._gate_axis, gates], parts, options)
        input_gate = self.add("LOGISTIC", [i], name=f"{step}/input_gate")
        candidate = self.add("TANH", [c], name=f"{step}/candidate")
        if old is None:
            cell = self._mul(input_gate, candidate, f"{step}/cell")
        else:
            added = self._mul(input_gate, candidate, f"{step}/added")
            forget_gate = self.add("LOGISTIC", [f], name=f"{step}/forget_gate")
            cell = self._sum(self._mul(forget_gate, old, f"{step}/kept"), added, f"{step}/cell")
        output_gate = self.add("LOGISTIC", [o], name=f"{step}/output_gate")
        squashed = self.add("TANH", [cell], name=f"{step}/cell_tanh")
        return self._mul(output_gate, squashed, f"{step}/state"), cell

    def _dense(self, x: TensorId, kernel: str, name: str, bias: str | None = None) -> TensorId:
        inputs = [x, self._weights[kernel], bias and self._weights[bias]]
        shape = (1, self.tensors[self._weights[kernel]].shape[0])
        return self.add("FULLY_CONNECTED", inputs, shape, Table("FullyConnectedOptions", {}), name)

    def _reshape(self, x: TensorId, shape: tuple[int, ...], name: str) -> TensorId:
        return self.add("RESHAPE", [x, self.indices(shape, f"{name}/shape")], shape, name=name)

    def _sum(self, left: TensorId, right: TensorId, name: str) -> TensorId:
        return self.add("ADD", [left, right], options=Table("AddOptions", {}), name=name)

    def _mul(self, left: TensorId, right: TensorId, name: str) -> TensorId:
        return self.add("MUL", [left, right], options=Table("MulOptions", {}), name=name)
