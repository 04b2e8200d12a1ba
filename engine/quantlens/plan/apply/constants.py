"""Constants in the encoding that a decision gives them, computed as they are written."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from quantlens.graph import Array, ComputedConstant, Constant, Encoding, Params, Table, Tensor
from quantlens.graph.encoding import stored_size
from quantlens.graph.values import encode
from quantlens.plan import Decision


class ConstantEncoder:
    """Tensors that share a buffer and an encoding go on sharing one."""

    def __init__(self) -> None:
        self._made: dict[tuple[Constant | None, tuple[int, ...], Encoding], Constant] = {}
        self._block_scales: dict[Params, Constant] = {}

    def encoded(self, tensor: Tensor, decision: Decision) -> list[Tensor]:
        """The new tensor, and then that of its block scales if it has them."""
        encoding = decision.encoding
        if decision.fitted:
            tensor = replace(tensor, data=decision.fitted.data)
        key = tensor.data, tensor.shape, encoding
        if key not in self._made:
            size = stored_size(encoding.dtype, tensor.size)
            self._made[key] = ComputedConstant(size, lambda: _pieces(tensor, encoding))
        dtype, params = encoding
        made = replace(tensor, dtype=dtype, data=self._made[key], params=params, stored_range=None)
        if not params or not params.block_size:
            return [made]
        if params not in self._block_scales:
            self._block_scales[params] = ComputedConstant.holding(params.scale.astype(np.float16))
        id, name = f"{tensor.id}/scales", f"{tensor.name}_scales"
        scales = Tensor(id, name, "float16", params.scale.shape, data=self._block_scales[params])
        fields = {"scales": scales.id, "zeroPoints": None, "blockSize": params.block_size}
        return [replace(made, params=None, details=Table("BlockwiseQuantization", fields)), scales]


def _pieces(tensor: Tensor, encoding: Encoding) -> Iterator[Array]:
    pieces = (encode(slab, encoding, rows) for rows, slab in tensor.slabs())
    return _nibbles(pieces) if encoding.dtype == "int4" else pieces


def _nibbles(pieces: Iterator[Array]) -> Iterator[Array]:
    """Two values a byte, the even one low. Rows are not padded, so a piece may leave one over."""
    left_over: Array = np.empty(0, np.uint8)
    for piece in pieces:
        values = np.concatenate([left_over, piece.reshape(-1).view(np.uint8) & 0x0F])
        paired = values.size - values.size % 2
        left_over = values[paired:]
        yield values[0:paired:2] | values[1:paired:2] << 4
    yield left_over
