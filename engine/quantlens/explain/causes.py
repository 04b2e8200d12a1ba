"""The chain of causes behind a decision, down to its roots."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from string import Formatter
from typing import Any, NamedTuple

from quantlens._util import text
from quantlens.graph import Operator, TensorId
from quantlens.plan import Status
from quantlens.reasons import Cause, Reason, operators, precision, ranges, weights
from quantlens.recipe import SETTINGS
from quantlens.workspace import Snapshot

# These only pass on what happened to the tensors that they name.
_KNOCK_ON = (
    weights.ALL_OR_NONE,
    weights.BIAS,
    operators.READERS_FLOAT,
    precision.MOVES_UNEVEN,
    precision.MOVES_FINE_VALUES,
    precision.FEEDS_STEEP,
    ranges.TIED,
    ranges.DERIVED,
)
_DEEPEST = 32
_MOST_NAMED = 6
_SETTING = re.compile(rf"\b({'|'.join(re.escape(key) for key in SETTINGS if '_' in key)})\b")


class Part(NamedTuple):
    """A piece of a sentence, which may be a link."""

    text: str
    kind: str | None = None  # "tensor", "operator", "setting" or "rule".
    target: str = ""


@dataclass(frozen=True, eq=False)
class Step:
    """One reason, the tensors that have it, and the steps that lead to it."""

    snapshot: Snapshot
    tensors: tuple[TensorId, ...]
    reason: Reason
    causes: tuple["Step", ...]

    @property
    def code(self) -> str:
        return self.reason.cause.code

    @property
    def title(self) -> str:
        return self.reason.cause.title

    @property
    def message(self) -> str:
        return self.reason.message(self.snapshot.name_of)

    @cached_property
    def operators(self) -> tuple[Operator, ...]:
        """The operator that the reason names, or else those around its tensors."""
        graph = self.snapshot.graph
        around = graph.around(*self.tensors)
        if (label := self.reason.facts.get("operator")) is None:
            return tuple(around)
        for candidates in around, graph.operators.values():
            if named := [each for each in candidates if each.label == label]:
                return (named[0],)
        return ()

    @property
    def parts(self) -> tuple[Part, ...]:
        parts: list[Part] = []
        for literal, field, spec, _ in Formatter().parse(self.reason.cause.template):
            for index, piece in enumerate(_SETTING.split(literal)):
                parts.append(Part(piece, "setting", piece) if index % 2 else Part(piece))
            if field:
                parts += self._field(field, spec or "")
        return tuple(part for part in parts if part.text)

    def _field(self, field: str, spec: str) -> Iterator[Part]:
        if field == "causes":
            yield from tensor_links(self.snapshot, self.reason.caused_by)
            return
        alone = Cause("", "", f"{{{field}:{spec}}}")
        shown = self.reason._replace(cause=alone).message(self.snapshot.name_of)
        if field == "operator" and self.operators:
            yield Part(shown, "operator", self.operators[0].id)
        elif field == "rule":
            yield Part(shown, "rule", str(self.reason.facts[field]))
        else:
            yield Part(shown)

    def to_json(self) -> dict[str, Any]:
        return {
            "tensors": list(self.tensors),
            "code": self.code,
            "message": self.message,
            "links": [{"kind": kind, "target": target} for _, kind, target in self.parts if kind],
            "causes": [step.to_json() for step in self.causes],
        }


def tensor_links(snapshot: Snapshot, ids: Sequence[TensorId]) -> Iterator[Part]:
    """The words of `text.listing`, with each name a link."""
    marks = text.listing((f"\0{index}\0" for index in range(len(ids))), most=_MOST_NAMED)
    for index, piece in enumerate(marks.split("\0")):
        if index % 2:
            yield Part(snapshot.name_of(ids[int(piece)]), "tensor", ids[int(piece)])
        else:
            yield Part(piece)


def chain(snapshot: Snapshot, id: TensorId) -> tuple[Step, ...]:
    """Every reason of a tensor, each with what lies behind it."""
    return _steps(snapshot, {id: snapshot.reasons(id)}, [], _DEEPEST)


def _steps(
    snapshot: Snapshot, reasons: dict[TensorId, Sequence[Reason]], told: list[Reason], depth: int
) -> tuple[Step, ...]:
    """Tensors with the same reason share a step, and no reason is told twice."""
    new: list[tuple[Reason, list[TensorId]]] = []
    for id, own in reasons.items():
        for reason in own:
            if same := next((ids for each, ids in new if each == reason), None):
                same.append(id)
            elif reason not in told:
                new.append((reason, [id]))
    told += [reason for reason, _ in new]

    def behind(reason: Reason) -> tuple[Step, ...]:
        if reason.cause not in _KNOCK_ON or not depth:
            return ()
        named = (id for id in reason.caused_by if id in snapshot.tensors)
        return _steps(snapshot, {id: _main_reasons(snapshot, id) for id in named}, told, depth - 1)

    return tuple(Step(snapshot, tuple(ids), reason, behind(reason)) for reason, ids in new)


def _main_reasons(snapshot: Snapshot, id: TensorId) -> tuple[Reason, ...]:
    decision = snapshot.decision(id)
    return decision.reasons if decision.status is Status.SKIPPED else decision.reasons[:1]


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """Every step of the trees, each after its causes."""
    for step in steps:
        yield from walk(step.causes)
        yield step


def obstacles(snapshot: Snapshot, id: TensorId) -> list[Step]:
    """What keeps a tensor in float, roots first."""
    steps = walk(_steps(snapshot, {id: snapshot.decision(id).reasons}, [], _DEEPEST))
    return sorted(steps, key=lambda step: step.reason.cause in _KNOCK_ON)


@dataclass(frozen=True)
class SkippedGroup:
    """The skipped tensors that have one root cause."""

    code: str
    title: str
    tensors: tuple[TensorId, ...]
    bytes: int  # What they take as they are: in the file, or in memory for activations.

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "tensors": list(self.tensors)}


def skipped_groups(snapshot: Snapshot) -> list[SkippedGroup]:
    """The skipped tensors by root cause, with the largest group first."""
    members = defaultdict(list)
    for id, decision in snapshot.plan.tensors.items():
        if decision.status is Status.SKIPPED:
            root = obstacles(snapshot, id)[0]
            members[root.code, root.title].append(snapshot.tensors[id])
    groups = (
        SkippedGroup(
            code,
            title,
            tuple(tensor.id for tensor in tensors),
            sum(tensor.data.nbytes if tensor.data else 4 * tensor.size for tensor in tensors),
        )
        for (code, title), tensors in members.items()
    )
    return sorted(groups, key=lambda group: -group.bytes)
