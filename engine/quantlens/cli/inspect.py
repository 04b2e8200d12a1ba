"""quantlens inspect"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from quantlens._util import text
from quantlens.cli.job import PATH, example_option, json_option, model_path
from quantlens.cli.output import say, say_json, say_table, warn

if TYPE_CHECKING:
    from quantlens.formats.overview import Ranges
    from quantlens.graph import Graph, Operator, Subgraph, Tensor


@click.command()
@click.argument("model", type=PATH, required=False)
@example_option
@click.option(
    "--stats",
    type=PATH,
    multiple=True,
    metavar="FILE",
    help="Also show the ranges in these statistics. May be repeated, and the files merge.",
)
@json_option
def inspect(model: Path | None, example: bool, stats: tuple[Path, ...], as_json: bool) -> None:
    """Show operators, tensors, signatures and existing quantization."""
    from quantlens.formats import read_model
    from quantlens.formats.overview import overview

    path = model_path(model, example)
    graph = read_model(path)
    measured = _measured(graph, stats) if stats else {}
    warn(graph.warnings)
    if as_json:
        say_json(overview(graph, measured))
        return
    _say_heading(path, graph)
    for subgraph in graph.subgraphs:
        _say_subgraph(subgraph, measured)


def _measured(graph: "Graph", paths: Sequence[Path]) -> "Ranges":
    from quantlens.calibrate.stats.file import read_calibrations

    assert graph.source is not None
    return {id: each.range for id, each in read_calibrations(paths, graph.source).stats.items()}


def _say_heading(path: Path, graph: "Graph") -> None:
    quantized = sum(tensor.is_quantized for tensor in graph.tensors.values())
    say(
        f"{path.name}: {graph.format}, {text.byte_size(path.stat().st_size)}, "
        f"{text.count(len(graph.operators), 'operator')}, "
        f"{text.count(len(graph.tensors), 'tensor')}, {quantized:,} of them quantized"
    )
    for key, index, inputs, outputs in graph.signatures:
        say(f"Signature {key}: subgraph {index} ({', '.join(inputs)}) -> {', '.join(outputs)}")
    if graph.metadata:
        say("Metadata: " + ", ".join(name for name, _ in graph.metadata))
    if graph.attachments:
        say("Attached files: " + ", ".join(each.name for each in graph.attachments))


def _say_subgraph(subgraph: "Subgraph", measured: "Ranges") -> None:
    say()
    say(f"Subgraph {subgraph.index}: {' '.join(subgraph.inputs)} -> {' '.join(subgraph.outputs)}")
    say_table([_operator_cells(each) for each in subgraph.operators], indent="  ")
    say()
    header = ("id", "type", "shape", "size", "quantization", "name")
    rows = (_cells(tensor, measured.get(id)) for id, tensor in subgraph.tensors.items())
    say_table([header, *rows], indent="  ")


def _operator_cells(operator: "Operator") -> tuple[str, ...]:
    inputs = " ".join(id or "-" for id in operator.inputs)
    return operator.position, operator.display_kind, f"{inputs} -> {' '.join(operator.outputs)}"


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
