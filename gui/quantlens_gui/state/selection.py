"""The one selection that all panels share: the id of a tensor or of an operator.

Around it, a group of operators may be selected too, whose precision is then set at once.
"""

from collections import deque
from collections.abc import Iterable

from PySide6.QtCore import QObject, Signal

from quantlens.graph import Graph, OperatorId
from quantlens.workspace import Snapshot


class Selection(QObject):
    changed = Signal()
    group_changed = Signal()
    setting_wanted = Signal(str)
    rule_wanted = Signal(int)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.key: str | None = None
        self.group: frozenset[OperatorId] = frozenset()
        self.group_title = ""
        self._earlier: deque[str] = deque(maxlen=200)
        self._replaced: str | None = (
            None  # The user's choice, for as long as a pass has replaced it.
        )

    @property
    def can_go_back(self) -> bool:
        return bool(self._earlier)

    def select(self, key: str) -> None:
        if key != self.key:
            self._earlier.extend(filter(None, [self.key]))
            self.key, self._replaced = key, None
            self.select_group(())
            self.changed.emit()

    def select_group(self, operators: Iterable[OperatorId], title: str = "") -> None:
        """Without a title, a single operator is no group."""
        group = frozenset(operators)
        if len(group) == 1 and not title:
            group = frozenset()
        if group != self.group:
            self.group, self.group_title = group, title
            self.group_changed.emit()

    def follow_link(self, target: str) -> None:
        """`target` is "setting KEY", "rule NUMBER", or an id."""
        match target.split(" "):
            case ["setting", key]:
                self.setting_wanted.emit(key)
            case ["rule", number]:
                self.rule_wanted.emit(int(number))
            case _:
                self.select(target)

    def go_back(self) -> None:
        if self._earlier:
            self.key, self._replaced = self._earlier.pop(), None
            self.select_group(())
            self.changed.emit()

    def start(self, key: str | None) -> None:
        self.key, self._replaced = key, None
        self.group = frozenset()
        self._earlier.clear()

    def carry_over(self, before: Snapshot, after: Snapshot) -> None:
        """Follow the selection into what a pass made of it, and out again."""
        if self.key is None or before.graph is after.graph:
            return
        if self._replaced and _holds(after.graph, self._replaced):
            self.key, self._replaced = self._replaced, None
        elif _holds(before.graph, self.key) and not _holds(after.graph, self.key):
            self._replaced = self._replaced or self.key
            self.key = _successor(self.key, before, after)


def _holds(graph: Graph, key: str) -> bool:
    return key in graph.tensors or key in graph.operators


def _successor(key: str, before: Snapshot, after: Snapshot) -> str | None:
    origins = [id for id, replacements in before.prepared.became.items() if key in replacements]
    for candidate in *after.prepared.became.get(key, ()), *origins, key.partition("/")[0]:
        if _holds(after.graph, candidate):
            return candidate
    # Else the operator that now writes the nearest result that is left.
    old = before.graph
    waiting = deque(old.operators[key].outputs if key in old.operators else [key])
    waiting.extend(
        id for op in old.operators.values() if key in op.intermediates for id in op.outputs
    )
    seen = set(waiting)
    while waiting:
        id = waiting.popleft()
        if id in after.graph.writers:
            return _made_by_pass(after.graph, after.graph.writers[id].id, old)
        following = {each for reader in old.readers(id) for each in reader.outputs} - seen
        seen |= following
        waiting.extend(sorted(following))
    return None


def _made_by_pass(graph: Graph, writer: str, old: Graph) -> str:
    """A fused operator may be followed by reshapes that the same pass made; it has more inputs."""
    made = [graph.operators[writer]]
    for operator in made:
        feeders = (graph.writers.get(use.tensor) for use in operator.uses())
        made += [op for op in feeders if op and op.id not in old.operators and op not in made]
    return max(made, key=lambda operator: len(operator.inputs)).id
