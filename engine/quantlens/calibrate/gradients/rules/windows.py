"""Where each tap of a sliding window falls, for convolutions and pools."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from quantlens.calibrate.gradients.call import Call


class Tap(NamedTuple):
    """Through this tap, `output[writes]` reads `input[reads]`. Padding is left out of both."""

    position: tuple[int, ...]
    reads: tuple[slice, ...]
    writes: tuple[slice, ...]


def taps(
    call: Call, source: Sequence[int], result: Sequence[int], window: Sequence[int]
) -> Iterator[Tap]:
    """`source` and `result` are shapes, with the batch first and the channels last."""
    axes = [
        axis_taps(
            size, count, width, call.option(f"stride{name}"), call.option(f"dilation{name}Factor")
        )
        for name, size, count, width in zip(
            "DHW"[-len(window) :], source[1:-1], result[1:-1], window, strict=True
        )
    ]
    for parts in product(*axes):
        position, reads, writes = zip(*parts, strict=True)
        yield Tap(position, (slice(None), *reads), (slice(None), *writes))


def axis_taps(
    size: int, count: int, width: int, stride: int, dilation: int = 1
) -> Iterator[tuple[int, slice, slice]]:
    """The same along one axis, where `size` inputs give `count` outputs."""
    stride, dilation = stride or 1, dilation or 1
    # The sizes imply the padding: with VALID, the windows never reach past the end.
    before = max((count - 1) * stride + (width - 1) * dilation + 1 - size, 0) // 2
    for position in range(width):
        offset = position * dilation - before
        first, last = max(-(offset // stride), 0), min((size - 1 - offset) // stride, count - 1)
        if first <= last:
            reads = slice(first * stride + offset, last * stride + offset + 1, stride)
            yield position, reads, slice(first, last + 1)
