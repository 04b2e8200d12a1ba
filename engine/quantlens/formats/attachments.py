"""The zip of labels and vocabularies that the metadata tools append to a model."""

import zipfile
from collections.abc import Iterable
from typing import BinaryIO

from quantlens.graph import Attachment


def read_attachments(stream: BinaryIO) -> tuple[Attachment, ...] | None:
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:  # There is none, though some weights may look like the end of one.
        return None
    with archive:
        return tuple(
            Attachment(member.filename, archive.read(member), member.date_time)
            for member in archive.infolist()
        )


def write_attachments(stream: BinaryIO, attachments: Iterable[Attachment]) -> None:
    """Written afresh, since a zip's offsets count from the start of the whole file."""
    # Left uncompressed: the libraries on phones read the members in place.
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content, date_time in attachments:
            archive.writestr(zipfile.ZipInfo(name, date_time), content)
