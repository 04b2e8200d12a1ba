"""timm's ImageNet ResNets, channels last and with batch normalization folded in."""

from itertools import count, takewhile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.models.store import published_weights, task_folder
from quantlens.formats import write_model
from quantlens.graph import Array, Graph, Table, TensorId
from quantlens.graph.builder import Builder

SIDE = 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
EVALUATION_SAMPLES = 100

_SAME, _VALID = 0, 1
_NONE, _RELU = 0, 1


def write_resnet(name: str, path: Path) -> None:
    """`name` is resnet18 or resnet50."""
    write_model(_ResNet(published_weights(f"timm/{name}.a1_in1k")).build(), path)


def build_resnet(name: str, photos: Path) -> Path:
    """The photos of the task `photos` become its samples."""
    folder = task_folder(name)
    write_resnet(name, folder / "model.tflite")
    for file in ("calibration.npz", "evaluation.npz"):
        images = np.load(photos / file)["x"][:EVALUATION_SAMPLES]
        np.savez(folder / file, x=np.stack([_prepared(image) for image in images]))
    return folder


def _prepared(image: Array) -> Array:
    resized = Image.fromarray(image).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    return np.asarray((np.asarray(resized) / 255 - MEAN) / STD, np.float32)


class _ResNet(Builder):
    def __init__(self, weights: dict[str, Array]) -> None:
        super().__init__()
        self.weights = weights

    def build(self) -> Graph:
        x = self.input((1, SIDE, SIDE, 3), "image")
        x = self.max_pool(self.conv(x, "conv1", "bn1", stride=2, activation=_RELU))
        for stage in range(1, 5):
            names = (f"layer{stage}.{index}" for index in count())
            blocks = takewhile(lambda name: f"{name}.conv1.weight" in self.weights, names)
            for index, name in enumerate(blocks):
                x = self.block(x, name, stride=2 if stage > 1 and index == 0 else 1)
        channels = self.tensors[x].shape[-1]
        options = Table("ReducerOptions", {})
        x = self.add("MEAN", [x, self.indices([1, 2])], (1, channels), options, "pool")
        head = [self.constant(self.weights[name], name) for name in ("fc.weight", "fc.bias")]
        options = Table("FullyConnectedOptions", {})
        return self.graph(self.add("FULLY_CONNECTED", [x, *head], (1, 1000), options, "logits"))

    def block(self, x: TensorId, name: str, stride: int) -> TensorId:
        # A bottleneck has three convolutions, and strides in the second.
        strides = (1, stride, 1) if f"{name}.conv3.weight" in self.weights else (stride, 1)
        y = x
        for number, step in enumerate(strides, start=1):
            activation = _NONE if number == len(strides) else _RELU
            y = self.conv(y, f"{name}.conv{number}", f"{name}.bn{number}", step, activation)
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride, _NONE)
        options = Table("AddOptions", {"fusedActivationFunction": _RELU})
        return self.add("ADD", [x, y], options=options, name=name)

    def conv(self, x: TensorId, name: str, norm: str, stride: int, activation: int) -> TensorId:
        gain = self.weights[f"{norm}.weight"] / np.sqrt(self.weights[f"{norm}.running_var"] + 1e-5)
        bias = self.weights[f"{norm}.bias"] - gain * self.weights[f"{norm}.running_mean"]
        kernel = self.weights[f"{name}.weight"].transpose(0, 2, 3, 1) * gain[:, None, None, None]
        side = self.tensors[x].shape[1] // stride
        # With a stride, SAME pads unevenly, and the model was trained with even padding.
        padded = stride > 1 and kernel.shape[1] > 1
        if padded:
            x = self.pad(x, kernel.shape[1] // 2, f"{name}.pad")
        fields = {
            "padding": _VALID if padded else _SAME,
            "strideW": stride,
            "strideH": stride,
            "fusedActivationFunction": activation,
        }
        inputs = [x, self.constant(kernel, f"{name}.weight"), self.constant(bias, f"{name}.bias")]
        shape = (1, side, side, len(kernel))
        return self.add("CONV_2D", inputs, shape, Table("Conv2DOptions", fields), name)

    def max_pool(self, x: TensorId) -> TensorId:
        _, side, _, channels = self.tensors[x].shape
        fields = {
            "padding": _VALID,
            "strideW": 2,
            "strideH": 2,
            "filterWidth": 3,
            "filterHeight": 3,
        }
        shape = (1, side // 2, side // 2, channels)
        padded = self.pad(x, 1, "maxpool.pad")
        return self.add("MAX_POOL_2D", [padded], shape, Table("Pool2DOptions", fields), "maxpool")

    def pad(self, x: TensorId, border: int, name: str) -> TensorId:
        _, side, _, channels = self.tensors[x].shape
        borders = self.indices([[0, 0], [border, border], [border, border], [0, 0]])
        shape = (1, side + 2 * border, side + 2 * border, channels)
        return self.add("PAD", [x, borders], shape, name=name)
