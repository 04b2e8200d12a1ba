"""Turning a file of ranges into rules."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.explain.hand_tuning import leader
from quantlens.graph import TensorId
from quantlens.graph.ranges import SMALLEST_SCALE, Range, union
from quantlens.range_files.activations import activations, ranged_decision
from quantlens.range_files.reading import read_ranges
from quantlens.reasons.ranges import HAND_RANGE_IGNORED, SATURATED
from quantlens.recipe import Recipe, Rule
from quantlens.recipe.edits import selector, without_keys
from quantlens.search import searched_snapshot
from quantlens.workspace import Snapshot, Workspace

_LARGEST = 1e18  # Beyond this a range holds a mask's filler, and no scale covers it.

ById = dict[TensorId, Range]


class UnknownTensors(InputError):
    """The file names tensors that the model lacks. The others can still be imported."""


class Imported(NamedTuple):
    recipe: Recipe
    sentences: tuple[str, ...]  # What was imported, and then what was left out.


def import_ranges(
    workspace: Workspace, recipe: Recipe, path: Path, skip_unknown: bool, progress: Progress
) -> Imported:
    """The recipe with a last rule for each of the file's ranges that the plan can use."""
    entries = {name: range for name, range in read_ranges(path).items() if range}
    if not recipe.needs_ranges:
        raise InputError(
            f"mode={recipe.settings.mode} uses no ranges. Set mode=int8, uint8 or int16x8 first."
        )
    before = searched_snapshot(workspace, recipe, progress)
    named = {name: _tensors_named(name, before) for name in entries}
    unknown = [name for name, ids in named.items() if not ids]
    if unknown and (not skip_unknown or len(unknown) == len(named)):
        raise _unknown_error(path, unknown, len(named), before)

    given = {id: entries[name] for name, ids in named.items() for id in ids}
    passed = workspace.bound(recipe.settings).pipeline.passed(recipe)
    for new, old in passed.bounded_by.items():
        if old in given:
            given.setdefault(new, given[old])
    # A tensor that a method has rescaled since the passes is restored by its rule.
    usable = {
        id: given[id]
        for graph in (passed.graph, before.graph)
        for id in activations(graph)
        if id in given and given[id].magnitude <= _LARGEST and not _is_protected(id, before)
    }
    trial = workspace.snapshot(_with_ranges(recipe, usable, before), progress, refine=False)
    if not (ranges := _by_group(usable, trial)):
        raise InputError(f"{path} has no range for an activation that this recipe quantizes.")

    sentences = [f"Imported {text.count(len(ranges), 'range')} from {path.name}, as rules."]
    if unused := [name for name, ids in named.items() if ids and ranges.keys().isdisjoint(ids)]:
        sentences.append(
            f"Not needed for {text.count(len(unused), 'tensor')}: constants, and those that a pass "
            "replaces, that stay float or whose scale is decided otherwise."
        )
    if unknown:
        sentences.append(f"Left out, since the model lacks them: {_listed(unknown)}.")
    return Imported(_with_ranges(recipe, ranges, before), tuple(sentences))


def _tensors_named(name: str, snapshot: Snapshot) -> list[TensorId]:
    """Other tools know only the source, so its names come first."""
    ids = snapshot.source.names.get(name) or snapshot.graph.names.get(name)
    return ids or ([name] if name in snapshot.tensors else [])


def _is_protected(id: TensorId, snapshot: Snapshot) -> bool:
    """Whether the data has shown it to need float, or to hold a filler. A rule would undo that."""
    if id not in snapshot.plan.tensors or id not in (snapshot.stats or {}):
        return False
    decision = ranged_decision(snapshot.plan, id)
    return decision is None or any(reason.cause is SATURATED for reason in decision.reasons)


def _by_group(ranges: ById, trial: Snapshot) -> ById:
    """Tied tensors all get the union of their ranges, since only one rule counts for a group."""
    groups: dict[TensorId, list[TensorId]] = defaultdict(list)
    for id in ranges:
        decision = trial.decision(id) if id in trial.plan.tensors else None
        is_ignored = decision and any(each.cause is HAND_RANGE_IGNORED for each in decision.reasons)
        if decision and not (is_ignored and decision.encoding.params):
            groups[leader(trial, id)].append(id)
    joined: ById = {}
    for ids in groups.values():
        joined |= dict.fromkeys(ids, union(ranges[id] for id in ids))
    return {id: joined[id] for id in ranges if id in joined}


def _with_ranges(recipe: Recipe, ranges: Mapping[TensorId, Range], snapshot: Snapshot) -> Recipe:
    graphs = snapshot.source, snapshot.graph
    rules = [
        Rule.parse({"tensor": selector(id, *graphs), "range": _not_empty(range)})
        for id, range in ranges.items()
    ]
    kept = without_keys(recipe, {rule.selector for rule in rules}, ["range"])
    return kept.with_rules([*kept.rules, *rules])


def _not_empty(range: Range) -> list[float]:
    """A rule needs a width. A scale covers 0 in any case, so this gives the same one."""
    if range.low < range.high:
        return list(range)
    return sorted([0.0, range.high or SMALLEST_SCALE])


def _unknown_error(path: Path, unknown: list[str], total: int, snapshot: Snapshot) -> InputError:
    hint = text.suggestion(unknown[0], snapshot.source.names)
    message = (
        f"{path} names {text.count(len(unknown), 'tensor')} that the model lacks: "
        f"{_listed(unknown)}.{hint} Nothing was imported."
    )
    if len(unknown) == total:
        return InputError(f"{message} Check that the file is for this model.")
    return UnknownTensors(f"{message} Mend the names, or import only the others.")


def _listed(names: list[str]) -> str:
    return text.listing(map(repr, names), most=10)
