"""The commands that select many operators, and that set the precision of what is selected."""

from collections.abc import Iterable, Sequence
from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction

from quantlens.blocks import Blocks, find_blocks
from quantlens.explain import hand_tuning
from quantlens.graph import OperatorId
from quantlens_gui.commands import Commands, connect
from quantlens_gui.state.document import Document


class Selecting(QObject):
    def __init__(self, document: Document, commands: Commands) -> None:
        super().__init__(document)
        self._document, self._commands = document, commands
        connect([(commands.select_block, self._block), (commands.select_after, self._all_after)])
        commands.mode_here.triggered.connect(partial(self._set_here, "mode"))
        commands.bits_here.triggered.connect(partial(self._set_here, "weight_bits"))
        commands.mode_after.triggered.connect(self._set_mode_after)
        document.selection.changed.connect(self._enable)
        document.changed.connect(self._enable)

    def select_owners(self, keys: Sequence[str]) -> None:
        """The operators of some rows or nodes, which may be those of tensors or of blocks."""
        outline = self._document.view.outline
        blocks = [outline.blocks[key] for key in keys if key in outline.blocks]
        operators = [*filter(None, map(outline.owner, keys))]
        operators += (id for block in blocks for id in block.operators)
        title = blocks[0].name if blocks and len(keys) == 1 else ""
        self._document.selection.select_group(operators, title)

    @property
    def _owner(self) -> OperatorId | None:
        return self._document.view.outline.owner(self._document.selection.key or "")

    @property
    def _blocks(self) -> Blocks:
        return find_blocks(self._document.view.snapshot.graph)

    def _enable(self) -> None:
        self._commands.select_block.setEnabled(self._owner in self._blocks.innermost)

    def _block(self) -> None:
        """The innermost block first, and when asked again the one around it."""
        blocks, selection = self._blocks, self._document.selection
        if (owner := self._owner) and (block := blocks.innermost.get(owner)):
            if selection.group >= set(block.operators) or len(block.operators) == 1:
                block = blocks.outermost[owner]
            selection.select_group(block.operators, block.name)

    def _all_after(self) -> None:
        if key := self._document.selection.key:
            title = f"Everything after {self._document.view.label(key)}"
            self._document.selection.select_group(self._operators_after(key), title)

    def _operators_after(self, key: str) -> list[OperatorId]:
        snapshot = self._document.view.snapshot
        operator = snapshot.graph.operators.get(key)
        return hand_tuning.operators_after(snapshot, *(operator.outputs if operator else [key]))

    def _set_here(self, key: str, action: QAction) -> None:
        chosen = self._document.selected_operators or filter(None, [self._owner])
        self._set(chosen, key, action.data())

    def _set_mode_after(self, action: QAction) -> None:
        self._set(self._operators_after(str(self._document.selection.key)), "mode", action.data())

    def _set(self, operators: Iterable[OperatorId], key: str, value: object) -> None:
        document = self._document
        document.edit(hand_tuning.with_setting(document.editable, operators, key, value))
