"""Why a tensor is as it is: its chain of causes, its flags, and the fixes for them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.explain import Advisor, Flag, Step, chain, hand_tuning
from quantlens.workspace import Snapshot, Workspace
from quantlens_gui.inspector import sentences
from quantlens_gui.inspector.card import CardContent, CardList, waiting_card
from quantlens_gui.inspector.hurt_card import hurt_cards
from quantlens_gui.state.badge import WAITING, badge_of
from quantlens_gui.state.document import Document
from quantlens_gui.widgets import markup
from quantlens_gui.widgets.basic import copy_text

_INDENT, _DEEPEST_INDENT = 16, 4
_MAX_LINES, _MAX_TIED = 24, 6


class Cards(CardList):
    def __init__(self, document: Document) -> None:
        super().__init__(document)
        self._id = ""
        document.advice.arrived.connect(self._show_again)
        document.review.found.connect(self._show_again)
        document.hurts.changed.connect(self._show_again)
        document.hurts.fixes_changed.connect(self._show_again)
        document.evaluation.changed.connect(self._show_again)  # A fix is shown beside the verdict.

    def show_subject(self, id: str) -> None:
        self._id, document = id, self._document
        snapshot = document.view.snapshot
        if badge_of(document, id) is WAITING:
            self.show_cards([waiting_card(document)])
            return
        flags = document.review.flags(snapshot, id)
        steps = [step for step in chain(snapshot, id) if step.code not in {f.code for f in flags}]
        cards = [*hurt_cards(document, id), *map(self._flag_card, flags)]
        self.show_cards([*cards, self._main_card(steps)] if steps else cards)

    def _show_again(self) -> None:
        document = self._document
        if (
            self._id
            and self._id == document.selection.key
            and self._id in document.view.snapshot.tensors
        ):
            self.show_subject(self._id)

    def _flag_card(self, flag: Flag) -> CardContent:
        document = self._document
        fixes = document.advice.fixes(
            flag.code, flag.tensor, lambda advisor: advisor.flag_fixes(flag)
        )
        words = markup.plain(flag.reason.message(document.view.label))
        return CardContent("flag", "amber", flag.title, words, fixes)

    def _main_card(self, steps: list[Step]) -> CardContent:
        document, view, id = self._document, self._document.view, self._id
        icon, tone, *_ = badge_of(document, id, flagged=False)
        skipped, title = id in view.skipped, steps[0].title
        words = "".join(
            [*islice(self._lines(steps, 0, skipped), _MAX_LINES), *self._replacements()]
        )
        if skipped:
            title = f"Skipped: {title[0].lower()}{title[1:]}"
        if not skipped or view.snapshot.pending:  # Planning a fix would measure.
            return CardContent(icon, tone, title, words, (), self._ties(), self._copy)
        fixes = document.advice.fixes("a tensor", id, lambda advisor: advisor.fixes(id))
        none = f"No setting or rule gets it quantized. {steps[0].reason.remedy(view.label)}"
        closing = markup.toned(none, "muted") if fixes == () else ""
        return CardContent(icon, tone, title, words, fixes, closing, self._copy)

    def _lines(self, steps: Iterable[Step], depth: int, skipped: bool) -> Iterator[str]:
        view = self._document.view
        for step in steps:
            words = sentences.sentence(view, step)
            if depth:
                arrow = markup.toned("↳ ", "amber" if skipped else "muted")
                each = ", each" if len(step.tensors) > 1 else ""
                words = f"{arrow}{sentences.links_to(view, step.tensors)}{each}: {words}"
            indent = _INDENT * min(depth, _DEEPEST_INDENT)
            hanging = f"margin:2px 0 0 {indent}px;text-indent:{-_INDENT if depth else 0}px"
            yield f'<p style="{hanging}">{words}</p>'
            yield from self._lines(step.causes if skipped else (), depth + 1, skipped)

    def _replacements(self) -> Iterator[str]:
        view = self._document.view
        if replacements := view.snapshot.prepared.became.get(self._id):
            links = sentences.links_to(view, replacements, 8)
            yield f'<p style="margin:2px 0">It became {links}.</p>'

    def _ties(self) -> str:
        view = self._document.view
        snapshot = view.snapshot
        leader = hand_tuning.leader(snapshot, self._id)
        followers = sorted(view.groups.followers(leader), key=view.outline.positions.__getitem__)
        tied = [id for id in (leader, *followers) if id != self._id]
        lines = []
        for id in tied[:_MAX_TIED]:
            stats, encoding = (snapshot.stats or {}).get(id), snapshot.decision(id).encoding
            levels = ""
            if stats and encoding.params:
                levels = "uses {:,} of {:,} levels".format(
                    *hand_tuning.levels_used(stats, encoding)
                )
            lines.append(
                f"<td>Tied to {sentences.link_to(view, id)}</td>"
                f'<td align="right">{markup.toned(levels, "muted", pixels=12)}</td>'
            )
        if more := len(tied[_MAX_TIED:]):
            lines.append(f"<td>and to {text.count(more, 'more', 'more')}</td>")
        return f'<table width="100%"><tr>{"</tr><tr>".join(lines)}</tr></table>' if lines else ""

    def _copy(self) -> None:
        id = self._id

        def explain(workspace: Workspace, snapshot: Snapshot, progress: Progress) -> str:
            return Advisor(workspace, snapshot, progress).explanation(id)

        self._document.run("Explaining", explain, copy_text)
