"""Checking the passes that clean a graph."""

import numpy as np

from quantlens.graph import Table
from support.lstm import assert_same_results, prepare
from support.models import Net

SAME, VALID = 0, 1
TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class Untidy(Net):
    """A builder with the operators that converters leave behind."""

    def transpose(self, x, order, name=""):
        shape = [self.shape(x)[axis] for axis in order]
        return self.add("TRANSPOSE", [x, self.indices(order)], shape, name=name)

    def first_conv(self, x, channels, name=""):
        """A convolution between tensors that have their channels first."""
        return self.transpose(self.conv(self.transpose(x, TO_LAST), channels, name), TO_FIRST)

    def pad(self, x, amounts, kind="PAD", options=None, name=""):
        pairs = zip(self.shape(x), amounts, strict=True)
        shape = [size if size < 0 else size + sum(each) for size, each in pairs]
        return self.add(kind, [x, self.indices(amounts)], shape, options, name)

    def arithmetic(self, kind, x, values, activation=0, name="", constant_first=False):
        operands = [x, self.constant(values, name and f"{name}/c")]
        options = Table(f"{kind.title()}Options", {"fusedActivationFunction": activation})
        return self.add(
            kind, operands[:: -1 if constant_first else 1], self.shape(x), options, name
        )

    def window(self, kind, x, size, stride=1, dilation=1, padding=SAME, name=""):
        """A CONV_2D or DEPTHWISE_CONV_2D that keeps the number of channels."""
        batch, *extents, channels = self.shape(x)
        lost = (size - 1) * dilation if padding == VALID else 0
        extents = [each if each < 0 else -(-(each - lost) // stride) for each in extents]
        fields = {"padding": padding, "strideW": stride, "strideH": stride}
        fields |= {"dilationWFactor": dilation, "dilationHFactor": dilation}
        options = Table("Conv2DOptions", fields)
        if kind == "DEPTHWISE_CONV_2D":
            options = Table("DepthwiseConv2DOptions", fields | {"depthMultiplier": 1})
        shape = (channels if kind == "CONV_2D" else 1, size, size, channels)
        inputs = x, self.weights(shape, name and f"{name}/w"), self.weights((channels,))
        return self.add(kind, inputs, (batch, *extents, channels), options, name)

    def up(self, x, channels, size, stride, name="", bias=True):
        """A TRANSPOSE_CONV with SAME padding."""
        batch, height, width, depth = self.shape(x)
        shape = (batch, height * stride, width * stride, channels)
        inputs = [self.indices(shape), self.weights((channels, size, size, depth)), x]
        inputs += [self.weights((channels,))] if bias else []
        options = Table("TransposeConvOptions", {"strideW": stride, "strideH": stride})
        return self.add("TRANSPOSE_CONV", inputs, shape, options, name, version=3)

    def factors(self, shape, low=0.8, high=1.3):
        return self.random.uniform(low, high, shape).astype(np.float32)


def cleaned(folder, net, *outputs, others=(), **recipe):
    """The model after the passes, once it has given the source's results on LiteRT."""
    path = net.save(folder / "model.tflite", *outputs, others=others)
    prepared = prepare(path, **recipe)
    assert_same_results(path, prepared)
    return prepared
