"""Exporting all the models of a bundle, and what the banner says of that."""

from pathlib import Path

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.recipe import Recipe
from quantlens.search.whole_bundle import BundleExported, export_bundle
from quantlens.workspace import Snapshot, Workspace
from quantlens_gui.panels.verdict import LOOKS
from quantlens_gui.state.sources import Sources

_TONES = ("accent", "amber", "error")  # The worst comes last.


def export_whole_bundle(
    sources: Sources,
    target: Path,
    check: bool,
    workspace: Workspace,
    snapshot: Snapshot,
    progress: Progress,
) -> BundleExported:
    """The open model keeps its tuning. The others get its data and settings, but not its rules."""
    assert workspace.bundle is not None and snapshot.source.source is not None
    tuned = snapshot.source.source.path

    def open_model(path: Path) -> tuple[Recipe, Workspace]:
        if path == tuned:
            return snapshot.recipe, workspace
        other = Workspace(path, sources.data, judging=sources.judging)
        return Recipe(snapshot.recipe.settings), other

    return export_bundle(workspace.bundle, open_model, target, check, progress)


def summary_of(done: BundleExported) -> tuple[str, str]:
    """A tone and a message."""
    checks = {name: each.check for name, each in done.exports.items()}
    tones = [LOOKS[each.verdict.outcome][1] for each in checks.values() if each.verdict]
    warnings = [
        f"{name}: {warning}"
        for name, check in checks.items()
        for warning in check.warnings
        if warning not in check.message
    ]
    if done.warnings or warnings or any(each.status != "passed" for each in checks.values()):
        tones.append("amber")
    lines = [
        f"Wrote {done.path.name}, {text.byte_size(done.file_bytes)}.",
        *(f"{name}: {check.message}" for name, check in checks.items()),
        *warnings,
        *done.warnings,
    ]
    return max(tones, key=_TONES.index, default="accent"), "\n".join(lines)
