"""quantlens inspect"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens.cli.bundles import say_members
from quantlens.cli.job import PATH, example_options, json_option, model_path
from quantlens.cli.output import say, say_json, say_table, warn
from quantlens_resources import Example

if TYPE_CHECKING:
    from quantlens.blocks import Blocks
    from quantlens.formats.overview import Ranges
    from quantlens.graph import Graph, Operator, Subgraph, Tensor


@click.command()
@click.argument("model", type=PATH, required=False)
@example_options
@click.option(
    "--stats",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Also show the ranges in these statistics. May be repeated, and the files merge.",
)
@json_option
def inspect(
    model: Path | None, example: Example | None, stats: tuple[Path, ...], as_json: bool
) -> None:
    """Show operators, blocks, tensors, signatures and existing quantization."""
    from quantlens.blocks import find_blocks
    from quantlens.formats import read_model
    from quantlens.formats.bundles import read_bundle
    from quantlens.formats.overview import overview

    path = model_path(model, example)
    bundle = read_bundle(path)
    listed = {"bundle": bundle.to_json()} if bundle else {}
    if bundle and not as_json:
        say_members(bundle)
    if bundle and len(bundle.models) > 1 and not stats:
        if as_json:
            say_json({"format": 1, **listed})
        else:
            say(f"For a model's tensors, name it, as in {path / bundle.models[0].name}")
        return
    graph = read_model(path)
    measured = _measured(graph, stats) if stats else {}
    warn(graph.warnings)
    blocks = find_blocks(graph)
    if as_json:
        say_json(
            overview(graph, measured) | {"blocks": [block.to_json() for block in blocks]} | listed
        )
        return
    assert graph.source is not None
    _say_heading(graph.source.path.name if bundle else path.name, graph.source.size, graph)
    _say_blocks(blocks)
    for subgraph in graph.subgraphs:
        _say_subgraph(subgraph, blocks, measured)


def _measured(graph: "Graph", paths: Sequence[Path]) -> "Ranges":
    from quantlens.calibrate.stats.file import read_calibrations

    assert graph.source is not None
    return {id: each.range for id, each in read_calibrations(paths, graph.source).stats.items()}


def _say_heading(name: str, size: int, graph: "Graph") -> None:
    quantized = sum(tensor.is_quantized for tensor in graph.tensors.values())
    say(
        f"{name}: {graph.format}, {text.byte_size(size)}, "
        f"{text.count(len(graph.operators), 'operator')}, "
        f"{text.count(len(graph.tensors), 'tensor')}, {quantized:,} of them quantized"
    )
    for key, index, inputs, outputs in graph.signatures:
        say(f"Signature {key}: subgraph {index} ({', '.join(inputs)}) -> {', '.join(outputs)}")
    if graph.metadata:
        say("Metadata: " + ", ".join(name for name, _ in graph.metadata))
    if graph.attachments:
        say("Attached files: " + ", ".join(each.name for each in graph.attachments))


def _say_blocks(blocks: "Blocks") -> None:
    for scope, counts in blocks.counts.items():
        found = ", ".join(f"{count} {kind}" for kind, count in counts.items())
        say(f"Blocks in {scope}: {found}" if scope else f"Blocks: {found}")
    rows = [
        (
            block.name,
            text.count(len(block.operators), "operator"),
            f"{block.input} -> {block.output}",
            "composite" if block.is_composite else "",
        )
        for block in blocks
    ]
    if rows:
        say_table(rows, indent="  ")


def _say_subgraph(subgraph: "Subgraph", blocks: "Blocks", measured: "Ranges") -> None:
    say()
    say(f"Subgraph {subgraph.index}: {' '.join(subgraph.inputs)} -> {' '.join(subgraph.outputs)}")
    say_table([_operator_cells(each, blocks) for each in subgraph.operators], indent="  ")
    say()
    header = ("id", "type", "shape", "size", "quantization", "name")
    rows = (_cells(tensor, measured.get(id)) for id, tensor in subgraph.tensors.items())
    say_table([header, *rows], indent="  ")


def _operator_cells(operator: "Operator", blocks: "Blocks") -> tuple[str, ...]:
    inputs = " ".join(id or "-" for id in operator.inputs)
    flow = f"{inputs} -> {' '.join(operator.outputs)}"
    block = blocks.innermost.get(operator.id)
    return operator.position, operator.display_kind, flow, block.name if block else ""


def _cells(tensor: "Tensor", measured: tuple[float, float] | None) -> tuple[str, ...]:
    quantization = ""
    if tensor.encoding.params:
        quantization = tensor.encoding.params.describe()
    elif tensor.details:
        quantization = tensor.details.name
    elif measured:
        quantization = f"measured {_span(*measured)}"
    elif tensor.stored_range:
        lows, highs = tensor.stored_range
        quantization = f"range {_span(float(lows.min()), float(highs.max()))}"
    size = text.byte_size(tensor.data.nbytes) if tensor.data else ""
    return tensor.id, tensor.dtype, text.shape(tensor.free_shape), size, quantization, tensor.name


def _span(low: float, high: float) -> str:
    return f"{text.number(low)} to {text.number(high)}"
