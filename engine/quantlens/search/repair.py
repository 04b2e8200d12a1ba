"""The default search on request, with its result as single steps that a user can undo."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.recipe import SETTINGS, Recipe, Rule
from quantlens.search.task import searched_snapshot
from quantlens.workspace import Choice, Workspace

_MOST_ALIKE = 8


def find_repair(workspace: Workspace, recipe: Recipe, progress: Progress) -> Choice:
    """What the search would add to a recipe. effort=fast is searched as effort=auto is."""
    if not workspace.data:
        raise InputError("The search judges each step on samples. Choose data first.")
    if recipe.modes.isdisjoint(SETTINGS["effort"].modes):
        raise InputError(
            f"mode={recipe.settings.mode} rounds nothing to integers, so there is "
            "nothing to repair."
        )
    if recipe.settings.effort == "fast":
        recipe = recipe.with_settings({"effort": "auto"})
    snapshot = searched_snapshot(workspace, recipe, progress)
    if snapshot.obstacle:
        raise snapshot.obstacle
    return snapshot.choice


def as_steps(choice: Choice, recipe: Recipe) -> list[Recipe]:
    """The recipe after each setting and rule. The last gives the search's export with no search."""
    if not choice.has_additions:
        return []
    steps = []
    for key, value in {"effort": "fast", **choice.settings}.items():
        if (changed := recipe.with_settings({key: value})) != recipe:
            steps.append(recipe := changed)
    added = [replace(each, after_passes=True) for each in _gathered(choice.rules)]
    counts = range(1, len(added) + 1)
    return [*steps, *(recipe.with_rules([*added[:count], *recipe.rules]) for count in counts)]


def _gathered(rules: Sequence[Rule]) -> Iterator[Rule]:
    """Many rules that set the same become one with a list. Among the search's, only a first rule
    for everything overlaps with others, so they can be moved."""
    alike: dict[Rule, list[Rule]] = defaultdict(list)
    for rule in rules:
        alike[replace(rule, tensor=None)].append(rule)
    for common, group in alike.items():
        if len(group) > _MOST_ALIKE:
            yield replace(common, tensors=tuple(name for each in group for name in each.names))
        else:
            yield from group
