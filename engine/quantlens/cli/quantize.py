"""quantlens quantize"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.cli.bundles import quantize_all
from quantlens.cli.job import PATH, Job, ListsSettings, job_options, json_option, judging_options
from quantlens.cli.output import progress_bar, say, say_json, warn
from quantlens.cli.verdict import say_verdict

if TYPE_CHECKING:
    from quantlens.workspace import Exported, Snapshot

_MOST_LISTED = 5


@click.command(cls=ListsSettings)
@click.argument("model", type=PATH, required=False)
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    metavar="OUT",
    help="The file to write. One that ends in .c, .cc or .cpp gets a C array and its .h file; "
    "one that ends in .h holds the array itself.",
)
@click.option(
    "--report", type=PATH, metavar="FILE", help="Also write every decision: .json, .csv or .html."
)
@click.option(
    "--save-recipe",
    type=PATH,
    metavar="FILE",
    help="Also write the recipe with all that the search chose. It gives the same model with "
    "no search.",
)
@click.option("--no-check", is_flag=True, help="Do not run the result first.")
@job_options
@judging_options
@json_option
def quantize(
    model: Path | None,
    output: Path,
    report: Path | None,
    save_recipe: Path | None,
    no_check: bool,
    job: Job,
    as_json: bool,
) -> None:
    """Write a quantized model, and check it on the runtime.

    MODEL may be a .litertlm or .task bundle, for all its models, or BUNDLE/NAME for one.
    """
    from quantlens.explain import Advisor, export_warnings, find_flags
    from quantlens.explain.costs import cost_lines
    from quantlens.formats.bundles import read_bundle
    from quantlens.reasons.targets import ON_CPU
    from quantlens.recipe import recipe_to_toml
    from quantlens.report.export_json import export_json
    from quantlens.report.files import check_ending, write_report
    from quantlens.search import searched_snapshot
    from quantlens.workspace.edge_formulas import edge_formulas
    from quantlens.workspace.export.into_bundle import bundle_to_write
    from quantlens.workspace.profile import export_profile

    if model and (bundle := read_bundle(model)) and len(bundle.models) > 1:
        if report or save_recipe or job.stats or job.ranges:
            raise InputError(
                f"--report, --save-recipe, --stats and --ranges are for one model, and {model} "
                f"holds {len(bundle.models)}. Name one, as in {model / bundle.models[0].name}."
            )
        quantize_all(bundle, job, output, not no_check, as_json)
        return
    recipe, workspace = job.open(model)
    workspace.writer.check(output)
    bundle_to_write(workspace.source, output)  # It refuses a wrong ending before the search.
    if report:
        check_ending(report)
        workspace.writer.protecting(output).check(report)
    if save_recipe:
        workspace.writer.protecting(*filter(None, [output, report])).check(save_recipe)

    with progress_bar() as progress:
        snapshot = searched_snapshot(workspace, recipe, progress)
        exported = workspace.export(snapshot, output, not no_check, progress)
        if report:
            write_report(Advisor(workspace, snapshot, progress), workspace.writer, report, exported)
        if save_recipe:
            workspace.writer.write_text(
                save_recipe, recipe_to_toml(snapshot.choice.applied_to(recipe))
            )
        costs = [] if as_json else list(cost_lines(export_profile(workspace, exported, progress)))

    warn(export_warnings(exported))
    flags = [flag for each in find_flags(snapshot).values() for flag in each]
    edges = edge_formulas(snapshot.result)
    if as_json:
        flagged = [{"tensor": f.tensor, "code": f.code, "message": f.message} for f in flags]
        details = {"flags": flagged, "edges": [edge.to_json() for edge in edges]}
        say_json(
            {"format": 1, **export_json(exported), "summary": snapshot.summary.to_json(), **details}
        )
        return
    say_verdict(exported.check.verdict)
    _say_summary(snapshot, exported)
    for sentence in *snapshot.choice.sentences, *costs:
        say(sentence)
    if flags:
        say(f"Flags: {len(flags):,}; `quantlens explain` gives a tensor's fixes")
    for flag in flags[:_MOST_LISTED]:
        say(f"  {flag.title} [{flag.code}]: {snapshot.name_of(flag.tensor)}")
        if flag.reason.cause is ON_CPU:  # A refusal is among the warnings.
            say(f"    {flag.message}")
    say(exported.check.detail)
    for edge in edges:
        say(f"{edge.side.capitalize()} {edge.name} is {edge.type}: {edge.formula}")
    if device := exported.device:
        for title, fact in device.facts().items():
            say(f"{title}: {fact}")
        say("Operators to register:")
        for line in device.resolver:
            say(f"  {line}")


def _say_summary(snapshot: "Snapshot", exported: "Exported") -> None:
    from quantlens.explain import skipped_groups
    from quantlens.plan.summary import layer_types

    summary, mode = snapshot.summary, snapshot.recipe.settings.mode
    sizes = f"{text.byte_size(summary.source_bytes)} -> {exported.size_text}"
    share = exported.bytes / summary.source_bytes
    say(f"Wrote {exported.path} in {mode} mode: {sizes} ({share:.0%})")
    say(f"Tensors: {summary.quantized:,} quantized, {summary.skipped:,} skipped")
    for group in skipped_groups(snapshot):
        size = text.byte_size(group.bytes)
        say(f"  {len(group.tensors):,} × {group.title} [{group.code}], {size}")
    if snapshot.recipe.needs_ranges:
        hybrid = layer_types(snapshot.plan).get("hybrid")
        others = f", and {hybrid:,} with integer weights alone" if hybrid else ""
        say(
            f"Layers: {summary.integer_layers:,} of {summary.layers:,} integer{others}; "
            f"{text.count(summary.float_operators, 'operator')} left in float; "
            f"{text.count(summary.conversions, 'conversion')}"
        )
    if summary.operators != summary.source_operators:
        say(f"Passes: {summary.source_operators:,} operators became {summary.operators:,}")
    for reason in snapshot.left_alone[:_MOST_LISTED]:
        say(f"Left alone: {reason.message(snapshot.name_of)} [{reason.cause.code}]")
