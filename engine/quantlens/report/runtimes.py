"""What the plan cannot mend: a source that is too new, and modes that ONE's runtime lacks."""

from collections.abc import Iterator

from quantlens import text
from quantlens.errors import JobError
from quantlens.ops.releases import parse_release, release_name
from quantlens.ops.targets.circle import LACKING_MODES
from quantlens.ops.versions import needed_release
from quantlens.plan import Plan
from quantlens.recipe import Recipe

_MOST_LISTED = 5


def runtime_obstacle(plan: Plan, recipe: Recipe) -> JobError | None:
    graph, asked = plan.graph, recipe.settings.min_runtime
    if asked == "auto" or graph.format == "circle":
        return None
    kept = (operator for operator in graph.operators.values() if operator.id not in plan.dropped)
    late = [
        f"{operator.label} needs {release_name(release)}"
        for operator in kept
        if (release := needed_release(operator, graph)) > parse_release(asked)
    ]
    if not late:
        return None
    return JobError(
        f"The source model itself is too new for min_runtime={asked}: "
        f"{text.listing(late, most=_MOST_LISTED)}. Raise min_runtime, or convert the model again "
        "with that release of TensorFlow."
    )


def circle_warnings(plan: Plan, recipe: Recipe) -> Iterator[str]:
    if plan.graph.format != "circle":
        return
    if recipe.settings.min_runtime != "auto":
        yield "min_runtime is about TensorFlow Lite, so it has no effect on a Circle model."
    unsigned = {
        plan.graph.operators[id].kind
        for id, decision in plan.operators.items()
        if decision.kernel == "uint8" and "uint8" not in recipe.modes
    }
    if unsigned:
        yield f"ONE's runtime has no int8 {text.listing(sorted(unsigned), 'or')}, so uint8 is used."
    for mode in sorted(recipe.modes & LACKING_MODES):
        yield (
            f"ONE's runtime refuses to load what mode={mode} writes. It runs int8, uint8, dynamic "
            "and weight_only."
        )
