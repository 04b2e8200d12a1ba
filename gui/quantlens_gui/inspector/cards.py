"""Why a tensor is as it is: its chain of causes, its flags, and the fixes for them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from quantlens import text
from quantlens.advice import Advisor, Flag, Step, chain, tuning
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.card import Deck, Note, waiting_note
from quantlens_gui.kit import markup
from quantlens_gui.kit.widgets import copy_text
from quantlens_gui.state.document import Document
from quantlens_gui.state.standing import WAITING, standing_of

_INDENT, _DEEPEST_INDENT = 16, 4
_MOST_LINES, _MOST_TIED = 24, 6


class Cards(Deck):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._id = ""
        document.advice.arrived.connect(self._show_again)
        document.review.found.connect(self._show_again)

    def show_subject(self, id: str) -> None:
        self._id, document = id, self._document
        snapshot = document.view.snapshot
        if standing_of(document, id) is WAITING:
            self.show_notes([waiting_note(document)])
            return
        flags = document.review.flags(snapshot, id)
        steps = [step for step in chain(snapshot, id) if step.code not in {f.code for f in flags}]
        self.show_notes(
            [*map(self._flag_note, flags), *([self._main_note(steps)] if steps else [])]
        )

    def _show_again(self) -> None:
        document = self._document
        if self._id == document.focus.key and self._id in document.view.snapshot.tensors:
            self.show_subject(self._id)

    def _flag_note(self, flag: Flag) -> Note:
        document = self._document
        fixes = document.advice.fixes(
            flag.code, flag.tensor, lambda advisor: advisor.flag_fixes(flag)
        )
        words = markup.plain(flag.reason.message(document.view.label))
        return Note("flag", "amber", flag.title, words, fixes)

    def _main_note(self, steps: list[Step]) -> Note:
        document, view, id = self._document, self._document.view, self._id
        icon, tone, *_ = standing_of(document, id, flagged=False)
        skipped, title = id in view.skipped, steps[0].title
        words = "".join([*islice(self._lines(steps, 0, skipped), _MOST_LINES), *self._heirs()])
        if skipped:
            title = f"Skipped: {title[0].lower()}{title[1:]}"
        if not skipped or view.snapshot.pending:  # Planning a fix would measure.
            return Note(icon, tone, title, words, (), self._ties(), self._copy)
        fixes = document.advice.fixes("a tensor", id, lambda advisor: advisor.fixes(id))
        none = f"No setting or rule gets it quantized. {steps[0].reason.remedy(view.label)}"
        closing = markup.toned(none, "muted") if fixes == () else ""
        return Note(icon, tone, title, words, fixes, closing, self._copy)

    def _lines(self, steps: Iterable[Step], depth: int, skipped: bool) -> Iterator[str]:
        view = self._document.view
        for step in steps:
            words = sentences.sentence(view, step)
            if depth:
                arrow = markup.toned("↳ ", "amber" if skipped else "muted")
                each = ", each" * (len(step.tensors) > 1)
                words = f"{arrow}{sentences.links_to(view, step.tensors)}{each}: {words}"
            indent = _INDENT * min(depth, _DEEPEST_INDENT)
            hanging = f"margin:2px 0 0 {indent}px;text-indent:{-_INDENT * bool(depth)}px"
            yield f'<p style="{hanging}">{words}</p>'
            yield from self._lines(step.causes if skipped else (), depth + 1, skipped)

    def _heirs(self) -> Iterator[str]:
        view = self._document.view
        if heirs := view.snapshot.prepared.became.get(self._id):
            yield f'<p style="margin:2px 0">It became {sentences.links_to(view, heirs, 8)}.</p>'

    def _ties(self) -> str:
        view = self._document.view
        snapshot = view.snapshot
        leader = tuning.leader(snapshot, self._id)
        group = (
            leader,
            *sorted(view.census.followers(leader), key=view.outline.positions.__getitem__),
        )
        tied = [id for id in group if id != self._id]
        lines = []
        for id in tied[:_MOST_TIED]:
            stats, encoding = (snapshot.stats or {}).get(id), snapshot.decision(id).encoding
            levels = ""
            if stats and encoding.params:
                levels = "uses {:,} of {:,} levels".format(*tuning.levels_used(stats, encoding))
            lines.append(
                f"<td>Tied to {sentences.link_to(view, id)}</td>"
                f'<td align="right">{markup.toned(levels, "muted", pixels=12)}</td>'
            )
        if more := len(tied[_MOST_TIED:]):
            lines.append(f"<td>and to {text.count(more, 'more', 'more')}</td>")
        return f'<table width="100%"><tr>{"</tr><tr>".join(lines)}</tr></table>' if lines else ""

    def _copy(self) -> None:
        id = self._id

        def explain(workspace: Workspace, snapshot: Snapshot, task: Task) -> str:
            return Advisor(workspace, snapshot, task).explanation(id)

        self._document.run("Explaining", explain, copy_text)
