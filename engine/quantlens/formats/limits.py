"""The most that a model may claim. Each is far above real models, and is in docs/limits.md."""

from typing import NamedTuple

from quantlens.formats.refusals import Unsupported

_MB = 10**6


class Limit(NamedTuple):
    what: str
    most: int
    per_file_byte: int = 0  # If that is more, a file may claim this much for each of its bytes.

    def check(self, amount: int, file_bytes: int = 0) -> None:
        if amount > self.most and amount > self.per_file_byte * file_bytes:
            most = max(self.most, self.per_file_byte * file_bytes)
            raise Unsupported(
                f"it has at least {amount:,} {self.what}, and the limit is {most:,}. "
                "If the file is not damaged, split the model"
            )


RECORDS = Limit("tensors, operators, buffers and other records", 2_000_000)
STRUCTURE_BYTES = Limit("bytes of names, shapes, scales and other structure", 1000 * _MB)
CUSTOM_BYTES = Limit("bytes of custom operators' options", 1000 * _MB)
RANK = Limit("dimensions in one tensor", 16)
ELEMENTS = Limit("elements in one tensor", 2**34)
SIGNATURES = Limit("signatures", 1000)
CALL_DEPTH = Limit("levels of subgraphs inside each other", 32)
ATTACHMENTS = Limit("attached files", 10_000)
ATTACHED_BYTES = Limit("bytes of attached files", 250 * _MB)
BUNDLE_MEMBERS = Limit("files in one bundle", 1000)
BUNDLE_DEPTH = Limit("levels of bundles inside each other", 8)
BUNDLE_HEADER_BYTES = Limit("bytes in a bundle's header", 16 * _MB)

# One part of a file can be used from many places, so a small file could stand for a vast model.
UNSHARED_STRUCTURE = Limit("bytes of structure, counting each use", _MB, per_file_byte=4)
UNSHARED_CONSTANTS = Limit("bytes of constants, counting each use as dense", 250 * _MB, 100)
UNSHARED_OPERATORS = Limit("operators, counting each call of a subgraph", 2_000_000)
