"""The parts of a transformer, recognised among a graph's operators. Each kind is one file."""

from quantlens.blocks.block import BLOCK_KINDS, Block, Blocks
from quantlens.blocks.caches import find_caches
from quantlens.blocks.find import find_blocks

__all__ = ["BLOCK_KINDS", "Block", "Blocks", "find_blocks", "find_caches"]
