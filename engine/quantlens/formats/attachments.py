"""The zip of labels and vocabularies that the metadata tools append to a model.

Its members are only ever held in memory, so their names never reach the file system.
"""

import zipfile
import zlib
from collections.abc import Iterable
from typing import BinaryIO

from quantlens.formats import limits
from quantlens.formats.refusals import Damage
from quantlens.graph import Attachment

# zipfile bounds the output of no other method.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
# What zipfile raises on a bad archive. RuntimeError is for passwords and unknown versions.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


def read_attachments(stream: BinaryIO) -> tuple[Attachment, ...] | None:
    try:
        archive = zipfile.ZipFile(stream)
    except ZIP_ERRORS:  # There is none, though some weights may look like the end of one.
        return None
    with archive:
        members = archive.infolist()
        limits.ATTACHMENTS.check(len(members))
        limits.ATTACHED_BYTES.check(sum(member.file_size for member in members))
        return tuple(_attachment(archive, member) for member in members)


def _attachment(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Attachment:
    cause = f"its attached file {member.filename!r} cannot be read"
    if member.compress_type not in _METHODS:
        raise Damage(f"{cause} (it is neither stored nor deflated)")
    try:
        with archive.open(member) as content:
            # Asked for everything, zipfile would inflate past the size that the member states.
            return Attachment(member.filename, content.read(member.file_size), member.date_time)
    except ZIP_ERRORS as error:
        raise Damage(f"{cause} ({error})") from error


def write_attachments(stream: BinaryIO, attachments: Iterable[Attachment]) -> None:
    """Written afresh, since a zip's offsets count from the start of the whole file."""
    # Left uncompressed: the libraries on phones read the members in place.
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content, date_time in attachments:
            archive.writestr(zipfile.ZipInfo(name, date_time), content)
