"""A bundle of either format: finding its models, and writing it with some of them replaced."""

import os
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.formats import limits
from quantlens.formats.bundles import litertlm, task
from quantlens.formats.bundles.member import Kind, Member
from quantlens.formats.identify import zip_members
from quantlens.formats.refusals import Damage, refusing
from quantlens.graph import Graph, SourceFile, SourcePart

_READERS = {"litertlm": litertlm.members, "task": task.members}
_WRITERS = {"litertlm": litertlm.write, "task": task.write}
ENDINGS = {f".{format}": format for format in _READERS}


@dataclass(frozen=True)
class Bundle:
    format: str
    source: SourceFile
    members: tuple[Member, ...]  # A nested bundle is listed by its own members.

    @property
    def models(self) -> list[Member]:
        return [each for each in self.members if each.kind is Kind.MODEL]

    def model(self, name: str) -> Member:
        """With no name, its only model."""
        path, models = self.source.path, self.models
        found = [each for each in models if not name or each.source.path == path / name]
        if len(found) == 1:
            return found[0]
        names = text.listing((repr(each.name) for each in models), most=12)
        problem = f"has no model {name!r}. It holds" if name else f"holds {len(models)} models:"
        raise InputError(f"{path} {problem} {names}. Name one, as in {models[0].source.path}.")

    def tokenizer(self, model: Path | None = None) -> Member | None:
        """That which is named for this model, or else the one for all."""
        found = [e for e in self.members if e.kind in (Kind.TOKENIZER, Kind.PACKED_TOKENIZER)]
        own = [each for each in found if each.source.path.with_suffix("") == model]
        return min(own or found, key=lambda each: len(each.name), default=None)

    def read_tokenizer(self, member: Member) -> bytes:
        with refusing(self.source.path):
            limits.ATTACHED_BYTES.check(member.source.size)
            content = b"".join(member.pieces())
            if member.kind is Kind.TOKENIZER:
                return content
            try:  # Its first 8 bytes are its size.
                return zlib.decompressobj().decompress(content[8:], limits.ATTACHED_BYTES.most)
            except zlib.error:
                raise Damage("its tokenizer cannot be decompressed") from None

    def write(self, models: Mapping[Path, Path], target: Path, progress: Progress) -> None:
        """`models` has the new file for each model's path. Scratch files go beside `target`."""
        files = {old: SourceFile.at(new) for old, new in models.items()}
        try:
            _write(self.format, self.source, files, target, progress)
        except Damage as error:
            with refusing(self.source.path):
                raise error

    def to_json(self) -> dict[str, Any]:
        members = [{"name": e.name, "kind": e.kind, "bytes": e.source.size} for e in self.members]
        return {"format": self.format, "bytes": self.source.size, "members": members}


def split_path(path: Path) -> tuple[Path, str]:
    """The file on disk, and the name inside it where the path leads through one."""
    if not os.path.lexists(path):
        for parent in path.parents:
            if os.path.isfile(parent):  # noqa: PTH113  It never raises.
                return parent, path.relative_to(parent).as_posix()
    return path, ""


def read_bundle(path: Path) -> Bundle | None:
    """None for anything that is no bundle. Only its lists are read."""
    with refusing(path):
        if not path.is_file():
            return None
        return _read(SourceFile.at(path.absolute()))


def bundle_of(graph: Graph) -> Bundle | None:
    """The bundle that a model was opened from."""
    if not isinstance(graph.source, SourcePart):
        return None
    with refusing(graph.source.bundle.path):
        return _read(graph.source.bundle)


def _read(source: SourceFile) -> Bundle | None:
    if not (format := _format(source)):
        return None
    bundle = Bundle(format, source, tuple(_members(format, source, depth=1)))
    if not bundle.models:
        raise InputError(
            f"{source.path} holds no .tflite model. Choose a model, or a bundle that has one."
        )
    return bundle


def _format(source: SourceFile) -> str | None:
    with source.open() as stream:
        head = stream.read(2 * task.MOST_ALIGNMENT)
    if head.startswith(litertlm.MAGIC):
        return "litertlm"
    if not task.is_zip(head):
        return None
    # Keras, PyTorch and many others write zips too.
    is_task = source.path.suffix.lower() == ".task" or any(
        name.endswith((".tflite", ".task")) or name.startswith("TF_LITE_")
        for name in zip_members(source.path)
    )
    return "task" if is_task else None


def _nested(member: Member) -> str | None:
    """Any other zip inside a bundle is just a file, and may be compressed."""
    return _format(member.source) if member.name.endswith(".task") else None


def _members(format: str, source: SourceFile, depth: int) -> Iterator[Member]:
    limits.BUNDLE_DEPTH.check(depth)
    for member in _READERS[format](source):
        if inner := _nested(member):
            for each in _members(inner, member.source, depth + 1):
                yield replace(each, name=f"{member.name}/{each.name}")
        else:
            yield member


def _write(
    format: str,
    source: SourceFile,
    files: Mapping[Path, SourceFile],
    target: Path,
    progress: Progress,
) -> None:
    replaced = {}
    for number, member in enumerate(_READERS[format](source)):
        path = member.source.path
        if path in files:
            replaced[member.name] = files[path]
        elif any(path in each.parents for each in files) and (inner := _nested(member)):
            draft = target.with_name(f"{target.name}.{number}")
            _write(inner, member.source, files, draft, progress)
            replaced[member.name] = SourceFile.at(draft)
    with target.open("wb") as stream:
        _WRITERS[format](source, replaced, stream, progress)
