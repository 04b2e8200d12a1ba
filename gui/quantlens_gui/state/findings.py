"""What is wrong with a plan, as the rows of a table. Made off the UI thread."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.explain import SkippedGroup, flags_of, skipped_groups, warnings_of
from quantlens.graph import TensorId
from quantlens.workspace import Snapshot
from quantlens_gui.state.tensor_groups import touched_tensors


class Finding(NamedTuple):
    """A heading, with an icon; or a tensor or a warning under one."""

    section: str  # The words of its heading.
    words: str
    figure: str = ""
    icon: str = ""
    key: TensorId | None = None


class Section(NamedTuple):
    heading: Finding
    members: list[Finding]
    group: SkippedGroup | None = None


class Findings(NamedTuple):
    snapshot: Snapshot | None
    sections: dict[str, Section]
    flagged: dict[TensorId, list[str]]  # The titles of each one's flags.


NO_FINDINGS = Findings(None, {}, {})


def findings_of(snapshot: Snapshot, earlier: Findings, progress: Progress) -> Findings:
    """Flags are slow to find, so only the tensors that may have changed are looked at."""
    flagged = dict(earlier.flagged)
    for id in touched_tensors(earlier.snapshot, snapshot):
        progress.raise_if_cancelled()
        if id in snapshot.plan.tensors and (flags := flags_of(snapshot, id)):
            flagged[id] = [flag.title for flag in flags]
        else:
            flagged.pop(id, None)
    sections = {each.heading.words: each for each in _sections(snapshot, flagged)}
    return Findings(snapshot, sections, flagged)


def _sections(snapshot: Snapshot, flagged: dict[TensorId, list[str]]) -> Iterator[Section]:
    def members(title: str, ids: Iterable[TensorId]) -> list[Finding]:
        shapes = ((id, text.shape(snapshot.tensors[id].free_shape)) for id in ids)
        return [Finding(title, snapshot.name_of(id), shape, key=id) for id, shape in shapes]

    for group in skipped_groups(snapshot):
        title = f"Skipped: {group.title}"
        figure = f"{text.count(len(group.tensors), 'tensor')} · {text.byte_size(group.bytes)}"
        yield Section(Finding(title, title, figure, "alert"), members(title, group.tensors), group)
    by_title = defaultdict(list)
    for id in snapshot.plan.in_order(flagged):
        for title in flagged[id]:
            by_title[title].append(id)
    for title, ids in by_title.items():
        heading = Finding(title, title, text.count(len(ids), "tensor"), "flag")
        yield Section(heading, members(title, ids))
    if warnings := [Finding("Warnings", each) for each in warnings_of(snapshot)]:
        yield Section(
            Finding("Warnings", "Warnings", f"{len(warnings):,}", "information"), warnings
        )
