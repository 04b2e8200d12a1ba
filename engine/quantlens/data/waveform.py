"""How an input holds a waveform, and signs that it takes features instead."""

from typing import NamedTuple

from quantlens.graph import Graph, Tensor

_MOST_CHANNELS, _LEAST_LENGTH = 8, 64
_SPECTRUM_SIZES = (65, 129, 257, 513, 1025, 2049)  # What a real FFT of a power of two gives.
_PASSED_THROUGH = ("RESHAPE", "EXPAND_DIMS", "QUANTIZE", "DEQUANTIZE", "CAST")


class Waveform(NamedTuple):
    shape: tuple[int, ...]  # The input's, without its batch axis.
    length: int  # For each channel, or -1 if it is free.
    channels: int
    has_channels_first: bool = False


def waveform(input: Tensor, graph: Graph, stated_channels: int | None) -> Waveform | None:
    """`stated_channels` is None unless the metadata says that the input is audio."""
    shape = input.free_shape
    if not all(0 < side <= _MOST_CHANNELS for side in shape[1:]):
        shape = shape[1:]
    sides = [side for side in shape if side != 1]
    lengths = [side for side in sides if not 0 < side <= _MOST_CHANNELS]
    if len(lengths) != 1 or len(sides) > 2 or not input.dtype.startswith(("float", "int", "uint")):
        return None
    length, channels = lengths[0], [side for side in sides if side not in lengths]
    if stated_channels is None and (
        0 <= length < _LEAST_LENGTH or length in _SPECTRUM_SIZES or _is_no_signal(input, graph)
    ):
        return None
    if channels:
        return Waveform(shape, length, channels[0], sides[0] != length)
    interleaved = stated_channels or 1
    return (
        None
        if max(length, 0) % interleaved
        else Waveform(shape, length // interleaved, interleaved)
    )


def _is_no_signal(tensor: Tensor, graph: Graph) -> bool:
    """Whether it holds ids, or a flattened spectrogram that is reshaped for a convolution."""
    for reader in graph.readers(tensor.id):
        if reader.kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            return min(tensor.shape[1:3], default=0) > _MOST_CHANNELS
        if reader.kind in ("GATHER", "EMBEDDING_LOOKUP"):
            return tensor.dtype in ("int32", "int64")
        if reader.kind in _PASSED_THROUGH:
            return _is_no_signal(graph.tensors[reader.outputs[0]], graph)
    return False
