"""Quantizing every model of a bundle, each with its own search and check."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from quantlens._util import text
from quantlens._util.errors import InputError, JobError
from quantlens._util.files import Writer
from quantlens._util.progress import Progress
from quantlens.formats.bundles import Bundle
from quantlens.formats.refusals import UnsupportedFile
from quantlens.recipe import Recipe
from quantlens.search.task import searched_snapshot
from quantlens.workspace import Exported, Snapshot, Workspace
from quantlens.workspace.export.into_bundle import is_bundle_name
from quantlens.workspace.obstacles import NoRanges

Opener = Callable[[Path], tuple[Recipe, Workspace]]


@dataclass(frozen=True)
class BundleExported:
    path: Path
    file_bytes: int
    exports: Mapping[str, Exported]  # By the model's name. The others are unchanged.
    warnings: tuple[str, ...]  # Why a model is unchanged, or was quantized without the data.


def export_bundle(
    bundle: Bundle, open_model: Opener, target: Path, check: bool, progress: Progress
) -> BundleExported:
    """`open_model` is given each model's path. If one export fails, nothing is written."""
    if not is_bundle_name(bundle, target):
        raise InputError(
            f"{bundle.source.path.name} holds {text.count(len(bundle.models), 'model')}. To "
            f"quantize all, give an output that ends in .{bundle.format}. For one alone, name it, "
            f"as in {bundle.models[0].source.path}."
        )
    warnings: list[str] = []
    opened = _opened(bundle, open_model, warnings)
    writer = Writer((bundle.source.path,))
    for _, workspace in opened.values():
        workspace.writer.check(target)

    exports: dict[str, Exported] = {}
    with writer.replacing(target) as draft:
        for number, (name, (recipe, workspace)) in enumerate(opened.items()):
            try:
                snapshot = searched_snapshot(workspace, recipe, progress)
                if reason := _why_unchanged(snapshot):
                    warnings.append(f"{name} is left unchanged. {reason}")
                    continue
                file = draft.with_name(f"{number}.tflite")
                exports[name] = workspace.export(snapshot, file, check, progress)
            except (InputError, JobError) as error:
                kind = InputError if isinstance(error, InputError) else JobError
                raise kind(f"{name}: {error} The bundle was not written.") from error
        if not exports:
            raise InputError("\n".join(["No model of the bundle can be quantized.", *warnings]))
        files = {bundle.model(name).source.path: each.path for name, each in exports.items()}
        bundle.write(files, draft, progress)
        size = draft.stat().st_size
        progress.raise_if_cancelled()
    placed = {
        name: replace(each, path=target, file_bytes=size, is_in_bundle=True)
        for name, each in exports.items()
    }
    return BundleExported(target, size, placed, tuple(warnings))


def _opened(
    bundle: Bundle, open_model: Opener, warnings: list[str]
) -> dict[str, tuple[Recipe, Workspace]]:
    """Data is seldom for all the models, but it must fit one."""
    opened, misfits = {}, {}
    for member in bundle.models:
        try:
            recipe, workspace = open_model(member.source.path)
        except UnsupportedFile as error:
            warnings.append(f"{member.name} is left unchanged. {error}")
            continue
        try:
            workspace.bound(recipe.settings)
        except InputError as error:
            misfits[member.name] = error
            workspace = workspace.without_data()
        opened[member.name] = recipe, workspace
    told = [f"The data does not fit {name}. {error}" for name, error in misfits.items()]
    if misfits and len(misfits) == len(opened):
        raise InputError("\n".join(told))
    warnings += told
    return opened


def _why_unchanged(snapshot: Snapshot) -> str | None:
    if isinstance(snapshot.obstacle, NoRanges):
        return str(snapshot.obstacle)
    if (
        not snapshot.obstacle
        and not snapshot.summary.quantized
        and snapshot.recipe.modes != {"float"}
    ):
        return "It has nothing that this recipe quantizes."
    return None
