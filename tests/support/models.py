"""Small models for tests."""

from dataclasses import replace

import numpy as np

from quantlens.formats import write_model
from quantlens.graph import Table
from quantlens.graph.builder import Builder

RELU = 1


class Net(Builder):
    """A builder with seeded weights and the commonest layers."""

    def __init__(self, index=0, seed=0):
        super().__init__(index)
        self.random = np.random.default_rng([seed, index])

    def shape(self, id):
        return self.tensors[id].free_shape

    def weights(self, shape, name="", scale=None):
        scale = scale or np.prod(shape[1:]) ** -0.5
        return self.constant(self.random.normal(0, scale, shape), name)

    def dense(self, x, units, name="", activation=0, bias=True):
        weights = self.weights((units, self.shape(x)[-1]), name and f"{name}/w")
        biases = self.weights((units,), name and f"{name}/b", 0.2) if bias else None
        return self.dense_with(x, weights, biases, name, activation)

    def dense_with(self, x, weights, bias=None, name="", activation=0):
        fields = {"fusedActivationFunction": activation, "keepNumDims": len(self.shape(x)) > 2}
        shape = (*self.shape(x)[:-1], self.shape(weights)[0])
        options = Table("FullyConnectedOptions", fields)
        return self.add("FULLY_CONNECTED", [x, weights, bias], shape, options, name)

    def conv(self, x, channels, name="", activation=0):
        weights = self.weights((channels, 3, 3, self.shape(x)[-1]), name and f"{name}/w")
        bias = self.weights((channels,), name and f"{name}/b", 0.2)
        fields = {"strideW": 1, "strideH": 1, "fusedActivationFunction": activation}
        shape = (*self.shape(x)[:-1], channels)
        return self.add("CONV_2D", [x, weights, bias], shape, Table("Conv2DOptions", fields), name)

    def pool(self, x, kind="AVERAGE_POOL_2D", name=""):
        batch, height, width, channels = self.shape(x)
        fields = {"padding": 1, "strideW": 2, "strideH": 2, "filterWidth": 2, "filterHeight": 2}
        shape = (batch, height // 2, width // 2, channels)
        return self.add(kind, [x], shape, Table("Pool2DOptions", fields), name)

    def reshape(self, x, shape, name=""):
        return self.add(
            "RESHAPE", [x, self.indices(shape)], shape, name=name, dtype=self.tensors[x].dtype
        )

    def concat(self, parts, name=""):
        shape = (*self.shape(parts[0])[:-1], sum(self.shape(part)[-1] for part in parts))
        options = Table("ConcatenationOptions", {"axis": len(shape) - 1})
        return self.add("CONCATENATION", parts, shape, options, name)

    def softmax(self, x, name=""):
        return self.add("SOFTMAX", [x], options=Table("SoftmaxOptions", {"beta": 1.0}), name=name)

    def times(self, x, factor, name=""):
        return self.add("MUL", [x, self.constant(factor)], name=name)

    def split(self, x, *names):
        """Equal parts of the last axis."""
        shape = (*self.shape(x)[:-1], self.shape(x)[-1] // len(names))
        parts = [self.tensor(shape, name) for name in names]
        options = Table("SplitOptions", {"numSplits": len(names)})
        self.operator("SPLIT", [self.indices(len(shape) - 1), x], parts, options)
        return parts

    def like(self, other, id, name=""):
        """An input with the shape and type of a tensor of another subgraph."""
        return self.input(other.shape(id), name, other.tensors[id].dtype)

    def loop(self, values, condition, body):
        """A WHILE over the subgraphs with these indices."""
        outputs = [self.tensor(self.shape(id), dtype=self.tensors[id].dtype) for id in values]
        options = Table("WhileOptions", {"condSubgraphIndex": condition, "bodySubgraphIndex": body})
        self.operator("WHILE", values, outputs, options)
        return outputs

    def branch(self, flag, values, yes, no, name=""):
        """An IF whose result is like its first value."""
        options = Table("IfOptions", {"thenSubgraphIndex": yes, "elseSubgraphIndex": no})
        return self.add("IF", [flag, *values], self.shape(values[0]), options, name)

    def variable(self, name):
        options = Table("VarHandleOptions", {"container": "", "sharedName": name})
        return self.add("VAR_HANDLE", [], (), options, dtype="resource")

    def ranged(self, id, low, high):
        """Store a range in the model, as a converter's calibration does."""
        bounds = tuple(np.array(bound, np.float32, ndmin=1) for bound in (low, high))
        self.tensors[id] = replace(self.tensors[id], stored_range=bounds)
        return id

    def samples(self, count=32):
        """Normal values for each float input, by name."""
        inputs = (self.tensors[id] for id in self.inputs)
        return {
            input.name: self.random.normal(size=(count, *input.shape)).astype(np.float32)
            for input in inputs
            if input.is_float
        }

    def save(self, path, *outputs, others=()):
        write_model(self.graph(*outputs, others=others), path)
        return path


def classifier(path):
    """Convolution, pool, reshape, two dense layers and a softmax; and samples for it."""
    net = Net()
    features = net.conv(net.input((1, 8, 8, 3), "image"), 8, "conv", RELU)
    flat = net.reshape(net.pool(features, name="pool"), (1, 128), "flat")
    logits = net.dense(net.dense(flat, 32, "middle", RELU), 4, "logits")
    return net.save(path, net.softmax(logits, "scores")), net.samples()


def peephole_lstm(path, cells=32, width=40):
    """A sequence LSTM whose peepholes are far smaller than its other weights; and samples."""
    net = Net()
    x = net.input((1, 5, width), "x")
    inputs = [
        x,
        *(net.weights((cells, width), f"input_to_{gate}") for gate in "ifgo"),
        *(net.weights((cells, cells), f"recurrent_to_{gate}") for gate in "ifgo"),
        *(net.weights((cells,), f"peephole_{gate}", 0.1) for gate in "ifo"),
        *(net.weights((cells,), f"bias_{gate}", 0.1) for gate in "ifgo"),
        *(None, None),
        *(net.tensor((1, cells), name, is_variable=True) for name in "hc"),
        *[None] * 4,
    ]
    options = Table("UnidirectionalSequenceLSTMOptions", {"fusedActivationFunction": 4})
    lstm = net.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, (1, 5, cells), options, "lstm")
    return net.save(path, net.dense(lstm, 32, "out")), net.samples()
