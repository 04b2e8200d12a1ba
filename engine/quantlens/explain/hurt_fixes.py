"""Fixes for a tensor that hurts the task. Each is planned and judged before it is offered."""

from collections.abc import Iterator, Sequence

from quantlens._util import text
from quantlens._util.progress import Progress
from quantlens.calibrate.sensitivity import Sensitivities
from quantlens.explain import hand_tuning
from quantlens.explain.fix import Candidate, Fix, Scope, for_model, for_operators
from quantlens.explain.fix_trials import Trials
from quantlens.explain.hurt import Hurt
from quantlens.explain.repairs import ranged, widened, with_measured_range
from quantlens.graph import TensorId
from quantlens.methods.task_ranges import best_range
from quantlens.recipe import SETTINGS, Recipe
from quantlens.search.task.hybrid import suits_hybrid
from quantlens.search.task.ladder import mode_for_activations, mode_for_weights
from quantlens.workspace import Snapshot, Workspace

_LARGE_SHARE = 0.05


def hurt_fixes(
    workspace: Workspace, snapshot: Snapshot, hurt: Hurt, ranked: Sequence[Hurt], progress: Progress
) -> Iterator[Fix]:
    """The narrowest first. Each costs a run of the model, so they are yielded as they come."""
    bound = workspace.bound(snapshot.recipe.settings)
    known = bound.measurements.measure_sensitivities(snapshot.graph, bound.settings, progress)
    if hurt.cause == "weights":
        candidates = list(_for_weights(snapshot, hurt.id))
    else:
        candidates = list(_for_activations(snapshot, hurt.id, _worst(ranked), known))
    trials, tried = Trials(workspace, snapshot, progress.silenced(), refine=True), {snapshot.recipe}
    for done, (label, _, recipe) in enumerate(candidates):
        progress.report("Trying fixes", done, len(candidates))
        if recipe in tried:
            continue
        tried.add(recipe)
        recipe = _without_idle_rules(recipe, trials, snapshot.recipe)
        planned, outcome = trials.snapshot(recipe), trials.outcome(recipe)
        if planned and outcome and planned.plan.reads != snapshot.plan.reads:
            yield outcome.as_fix(label, recipe, trials.agreement(recipe))


def _without_idle_rules(recipe: Recipe, trials: Trials, present: Recipe) -> Recipe:
    """A new rule may undo the pass that made the tensors which other new rules name."""
    if not (planned := trials.snapshot(recipe)):
        return recipe
    selection = planned.selection
    idle = {selection.recipe.rules[number - 1] for number in selection.unmatched}
    return recipe.with_rules(
        rule for rule in recipe.rules if rule not in idle or rule in present.rules
    )


def _worst(ranked: Sequence[Hurt]) -> list[TensorId]:
    """The few activations that lose the most. Mending one of them alone may earn little."""
    activations = (each for each in ranked if each.cause != "weights")
    return [each.id for each in activations if each.share >= _LARGE_SHARE]


def _for_activations(
    snapshot: Snapshot, id: TensorId, worst: list[TensorId], known: Sensitivities
) -> Iterator[Candidate]:
    settings, stats = snapshot.recipe.settings, (snapshot.stats or {}).get(id)
    yield from with_measured_range(snapshot, id)
    if stats and id in known.tensors and not hand_tuning.range_lock(snapshot, id):
        dtype = snapshot.decision(id).encoding.dtype
        if dtype != "float32" and (best := best_range(stats, known.tensors[id], dtype)):
            yield from ranged(snapshot, id, "Fit its range to what matters,", best)
    mode = mode_for_activations(settings)
    action, dtype = "Keep activations in float", "float32"
    if mode == "int16x8":
        action, dtype = "Use int16x8", "int16"
    yield from widened(snapshot, _with_ties(snapshot, [id]), action, mode, dtype)
    if id in worst and len(worst) > 1:
        for each in widened(snapshot, _with_ties(snapshot, worst), action, mode, dtype):
            yield each._replace(label=f"{action} around the {len(worst)} worst tensors")
    if suits_hybrid(snapshot) and settings.input_type == settings.output_type == "float32":
        yield from for_model(snapshot, "Use dynamic", mode="dynamic")
    yield from _methods(snapshot, "task_ranges")
    yield from _methods(snapshot, "rescale_channels", "task_ranges")


def _with_ties(snapshot: Snapshot, ids: list[TensorId]) -> list[TensorId]:
    return [*ids, *(each for id in ids for each in hand_tuning.tied_to(snapshot, id))]


def _for_weights(snapshot: Snapshot, id: TensorId) -> Iterator[Candidate]:
    settings, readers = snapshot.recipe.settings, snapshot.graph.readers(id)
    own = [snapshot.selection.settings(each) for each in readers]
    if any(each.weight_bits < 8 for each in own):
        yield from for_operators(snapshot, readers, "Use 8-bit weights", weight_bits=8)
        if any(each.mode == "dynamic" and not each.block_size for each in own):
            yield from for_model(snapshot, "Use blocks of 32 weights", block_size=32)
    if not all(each.per_channel for each in own):
        yield from for_operators(snapshot, readers, "Turn per_channel on", per_channel=True)
    if mode := mode_for_weights(settings):
        yield from for_operators(snapshot, readers, f"Use {mode}", mode=mode)
    yield from _methods(snapshot, "compensate_rounding")
    yield from _methods(snapshot, "rescale_channels", "task_ranges")


def _methods(snapshot: Snapshot, *keys: str) -> Iterator[Candidate]:
    """Turns on those of these methods that neither the user nor the search has."""
    settings = snapshot.choice.applied_to(snapshot.recipe).settings
    off = [key for key in keys if not settings.get(key) and settings.mode in SETTINGS[key].modes]
    if off:
        recipe = snapshot.recipe.with_settings(dict.fromkeys(off, True))
        yield Candidate(f"Turn {text.listing(off)} on", Scope.MODEL, recipe)
