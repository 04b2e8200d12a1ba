"""Finding the fixes for a snapshot, and the rows and report that carry them."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import Progress
from quantlens.explain import remedies, repairs
from quantlens.explain.alerts import warnings_of
from quantlens.explain.as_text import explanation
from quantlens.explain.blocks import blocks_json
from quantlens.explain.causes import SkippedGroup, Step, chain, obstacles, skipped_groups
from quantlens.explain.fix import Candidate, Finding, Fix, Scope
from quantlens.explain.fix_trials import Outcome, Trials
from quantlens.explain.flags import Flag, flags_of
from quantlens.explain.hand_tuning import is_quantized
from quantlens.explain.hurt import Hurt, what_hurt
from quantlens.explain.row import Row
from quantlens.graph import TensorId
from quantlens.metrics.gallery import Gallery
from quantlens.plan import Status
from quantlens.reasons.targets import ON_CPU, REFUSED
from quantlens.workspace import Snapshot, Workspace
from quantlens.workspace.device import device_of
from quantlens.workspace.edge_formulas import edge_formulas
from quantlens.workspace.unsupported import unsupported

_REPORT_FORMAT = 1
_MOST_EDITS = 6  # In one fix, where each obstacle hides another.
# A report plans about this many operators in all for the fixes of single tensors.
_REPORT_BUDGET = 40_000
_REPORT_RUNS = 12  # And it runs this many of its fixes on the judge.


class Advisor:
    """Each fix costs a plan or a few, so they are found on demand, on the workspace's thread."""

    def __init__(
        self, workspace: Workspace, snapshot: Snapshot, progress: Progress | None = None
    ) -> None:
        self.snapshot, self._workspace = snapshot, workspace
        self._progress = progress or Progress()
        self._trials = Trials(workspace, snapshot, self._progress)

    def fixes(self, id: TensorId) -> tuple[Fix, ...]:
        """Each gets the tensor quantized. Narrowest first."""
        if self.snapshot.decision(id).status not in (Status.SKIPPED, Status.NOT_APPLICABLE):
            return ()
        return self._search([id], Scope.TENSOR)

    def group_fixes(self, group: SkippedGroup) -> tuple[Fix, ...]:
        """Those that reach a whole kind of operator or the model, and help some of the group."""
        return self._search(group.tensors, Scope.KIND)

    def flag_fixes(self, flag: Flag) -> tuple[Fix, ...]:
        """Each clears the flag. Narrowest first."""
        found = []
        for candidate in repairs.candidates(self.snapshot, flag):
            planned = self._trials.snapshot(candidate.recipe)
            if planned and _clears(planned, flag):
                found.append(candidate)
                self._outcome(candidate)  # While its snapshot is at hand.
        return self._offered(found)

    def row(self, id: TensorId) -> "AdvisedRow":
        return AdvisedRow(self, id, self.fixes, self.flag_fixes)

    def explanation(self, id: TensorId) -> str:
        """What happens to a tensor, why, and what would change it; and so for what it became."""
        return explanation(self, id)

    def report(self) -> dict[str, Any]:
        """Once its budget is spent, the remaining rows carry the fixes of their root cause."""
        snapshot = self.snapshot
        groups = skipped_groups(snapshot)
        group_of = {id: group.code for group in groups for id in group.tensors}
        limit = self._trials.count + _REPORT_BUDGET // max(len(snapshot.graph.operators), 1)
        self._trials.runs_left = _REPORT_RUNS
        shared: dict[str, tuple[Fix, ...]] = {}

        def fixes(id: TensorId) -> tuple[Fix, ...]:
            if self._trials.count < limit:
                return self.fixes(id)
            if id not in group_of:
                return ()
            if (code := group_of[id]) not in shared:
                shared[code] = self.group_fixes(next(g for g in groups if g.code == code))
            return tuple(fix for fix in shared[code] if self._gains(fix, id))

        def flag_fixes(flag: Flag) -> tuple[Fix, ...]:
            return self.flag_fixes(flag) if self._trials.count < limit else ()

        rows = []
        for done, id in enumerate(ids := snapshot.reported):
            self._progress.report("Finding fixes", done, len(ids))
            rows.append(AdvisedRow(self, id, fixes, flag_fixes))
            rows[-1].fixes  # noqa: B018  Found here, where progress is shown.
        return {
            "format": _REPORT_FORMAT,
            "summary": snapshot.summary.to_json(),
            "warnings": list(warnings_of(snapshot)),
            "left_alone": [
                {"code": reason.cause.code, "message": reason.message(snapshot.name_of)}
                for reason in snapshot.left_alone
            ],
            "tensors": [row.to_json() for row in rows],
            "blocks": blocks_json(snapshot),
            "skipped": [group.to_json() for group in groups],
            "edges": [edge.to_json() for edge in edge_formulas(snapshot.result)],
            "device": device.to_json() if (device := device_of(snapshot)) else None,
            "all_fixes": self._trials.count < limit,
        }

    def gallery(self) -> Gallery | None:
        """With its verdict. None without data, or if the plan cannot be run."""
        with suppress(InputError, JobError):
            return self._workspace.evaluate(
                self.snapshot, self.snapshot.recipe.settings, self._progress, with_gallery=True
            ).gallery
        return None

    def what_hurt(self) -> tuple[Hurt, ...]:
        return what_hurt(self._workspace, self.snapshot, self._progress)

    def keeps_quantized(self, fix: Fix, id: TensorId) -> bool:
        outcome = self._trials.outcome(fix.planned)
        return outcome is not None and id not in outcome.lost

    def _gains(self, fix: Fix, id: TensorId) -> bool:
        outcome = self._trials.outcome(fix.planned)
        return outcome is not None and id in outcome.gained

    def _outcome(self, candidate: Candidate) -> Outcome | None:
        return self._trials.outcome(candidate.recipe)

    def _search(self, ids: Sequence[TensorId], narrowest: Scope) -> tuple[Fix, ...]:
        first = _candidates(self.snapshot, ids, narrowest)
        return self._offered(filter(None, (self._completed(each, ids) for each in first)))

    def _completed(self, candidate: Candidate, ids: Sequence[TensorId]) -> Candidate | None:
        """Add edits until nothing more is in the way."""
        before = _signature(self.snapshot, ids)
        for _ in range(_MOST_EDITS):
            if (outcome := self._outcome(candidate)) is None:
                return None
            if not outcome.gained.isdisjoint(ids):
                return candidate
            planned = self._trials.snapshot(candidate.recipe)
            assert planned is not None
            left = [
                heir
                for id in ids
                for heir in _forms(planned, id)
                if not is_quantized(planned, heir)
            ]
            if before <= (now := _signature(planned, left)):
                return None  # The last edit cleared nothing.
            before, further = (
                now,
                _candidates(planned, left, Scope.TENSOR if len(ids) == 1 else Scope.KIND),
            )
            # The same treatment again, if there is one; else the nearest in scope.
            verb = candidate.label.split(" for ")[0]
            further.sort(
                key=lambda c: (abs(c.scope - candidate.scope), not c.label.startswith(verb))
            )
            if not further:
                return None
            label, scope, recipe = further[0]
            label = f"{candidate.label}; {label[0].lower()}{label[1:]}"
            candidate = Candidate(label, max(scope, candidate.scope), recipe)
        return None

    def _offered(self, found: Iterable[Candidate]) -> tuple[Fix, ...]:
        """A rule for a kind of operator is left out where a narrower one does just the same."""
        fixes: dict[object, Fix] = {}
        seen = set()
        for label, scope, recipe in sorted(found, key=lambda candidate: candidate.scope):
            outcome = self._trials.outcome(recipe)
            if outcome and not (scope is Scope.KIND and outcome in seen):
                fixes.setdefault(
                    (recipe.settings, frozenset(recipe.rules)),
                    outcome.as_fix(label, recipe, self._trials.agreement(recipe)),
                )
                seen.add(outcome)
        return tuple(fixes.values())


def _clears(planned: Snapshot, flag: Flag) -> bool:
    if flag.reason.cause not in (REFUSED, ON_CPU):
        return flag.tensor in planned.tensors and not flags_of(planned, flag.tensor)
    before, after = unsupported(flag.snapshot), unsupported(planned)
    return flag.tensor not in after.by_tensor and len(after.all) < len(before.all)


def _forms(snapshot: Snapshot, id: TensorId) -> Sequence[TensorId]:
    return [id] if id in snapshot.plan.tensors else snapshot.prepared.became.get(id, ())


def _obstacles(snapshot: Snapshot, ids: Iterable[TensorId]) -> list[Step]:
    return [step for id in ids for step in obstacles(snapshot, id)]


def _signature(snapshot: Snapshot, ids: Iterable[TensorId]) -> set[object]:
    return {(step.code, step.reason.facts.get("operator")) for step in _obstacles(snapshot, ids)}


def _candidates(snapshot: Snapshot, ids: Iterable[TensorId], narrowest: Scope) -> list[Candidate]:
    found = remedies.candidates(snapshot, _obstacles(snapshot, ids))
    return [candidate for candidate in found if candidate.scope >= narrowest]


class AdvisedRow(Row):
    """A row with its flags and fixes, as `explain` and the report give it."""

    def __init__(
        self,
        advisor: Advisor,
        id: TensorId,
        fixes: Callable[[TensorId], tuple[Fix, ...]],
        flag_fixes: Callable[[Flag], tuple[Fix, ...]],
    ) -> None:
        super().__init__(advisor.snapshot, id)
        self._advisor, self._find_fixes, self._find_flag_fixes = advisor, fixes, flag_fixes

    @cached_property
    def flags(self) -> list[Finding]:
        """How it is ruined, though quantized; and what the target holds against its operator."""
        flags = flags_of(self._snapshot, self.id)
        return [
            Finding(each.code, each.message, list(self._find_flag_fixes(each))) for each in flags
        ]

    @cached_property
    def fixes(self) -> list[Fix]:
        """Each leaves it quantized: those for a skip, or those of its flags that do."""
        repairs = dict.fromkeys(fix for flag in self.flags for fix in flag.fixes)
        kept = [fix for fix in repairs if self._advisor.keeps_quantized(fix, self.id)]
        return [*self._find_fixes(self.id), *kept]

    def to_json(self) -> dict[str, Any]:
        causes = chain(self._snapshot, self.id) if self.status == Status.SKIPPED else ()
        return super().to_json() | {
            "causes": [step.to_json() for step in causes],
            "flags": [flag.to_json() for flag in self.flags],
            "fixes": [fix.to_json() for fix in self.fixes],
        }
