"""Why a tensor is as it is: its chain of causes, its flags, and the fixes for them."""

from collections.abc import Iterable, Iterator

from PySide6.QtWidgets import QWidget

from quantlens import text
from quantlens.advice import Advisor, Flag, Step, chain, tuning
from quantlens.plan import Status
from quantlens.report import Snapshot
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.card import card, offers, paragraph
from quantlens_gui.kit import markup
from quantlens_gui.kit.widgets import Slot, button, copy_text
from quantlens_gui.state.document import Document

_INDENT, _DEEPEST_INDENT = 16, 4
_MOST_LINES, _MOST_TIED = 24, 6


class Cards(Slot):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._id = ""
        document.analysis.advised.connect(self._show_again)
        document.analysis.found.connect(self._show_again)

    def show_subject(self, id: str) -> None:
        self._id, document = id, self._document
        snapshot = document.view.snapshot
        if snapshot.decision(id).status is Status.SKIPPED and document.awaits_ranges:
            waiting = paragraph(document, "Its plan depends on ranges that are being measured.")
            self.fill([card("timer-sand", "muted", "Waiting", waiting)])
            return
        flags = document.flags(id)
        steps = [step for step in chain(snapshot, id) if step.code not in {f.code for f in flags}]
        self.fill([*map(self._flag_card, flags), *([self._main_card(steps)] if steps else [])])

    def _show_again(self) -> None:
        if (
            self._id == self._document.focus.key
            and self._id in self._document.view.snapshot.tensors
        ):
            self.show_subject(self._id)

    def _flag_card(self, flag: Flag) -> QWidget:
        document = self._document
        fixes = document.analysis.advice(
            flag.code, flag.tensor, lambda advisor: advisor.flag_fixes(flag)
        )
        words = paragraph(document, markup.plain(flag.reason.message(document.view.label)))
        return card("flag", "amber", flag.title, words, *offers(document, fixes))

    def _main_card(self, steps: list[Step]) -> QWidget:
        document, id = self._document, self._id
        standing = document.standing(id, flagged=False)
        skipped = document.view.snapshot.decision(id).status is Status.SKIPPED
        lines = list(self._lines(steps, 0, skipped))[:_MOST_LINES]
        body: list[QWidget] = [paragraph(document, "".join([*lines, *self._heirs()]))]
        title = steps[0].title
        if skipped:
            title = f"Skipped: {title[0].lower()}{title[1:]}"
        if skipped and not document.view.snapshot.pending:  # Planning a fix would measure.
            fixes = document.analysis.advice("a tensor", id, lambda advisor: advisor.fixes(id))
            body += offers(document, fixes)
            if fixes == ():
                remedy = steps[0].reason.remedy(document.view.label)
                none = f"No setting or rule gets it quantized. {remedy}"
                body.append(paragraph(document, markup.toned(none, "muted")))
        elif ties := self._ties():
            body.append(paragraph(document, ties))
        copy = button("Copy", self._copy, "link", tip=f"Copy this explanation ({steps[0].code}).")
        return card(standing.icon, standing.tone, title, *body, aside=copy)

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
        tied = [id for id in view.ties.get(tuning.leader(snapshot, self._id), ()) if id != self._id]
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
