"""What `data.stream` and `data.feedback` mean for a model."""

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.graph import Graph, TensorId
from quantlens.recipe.settings import Settings


def is_stream(graph: Graph, settings: Settings) -> bool:
    """Whether a sample's result depends on those before it, so that their order must be kept."""
    has_variables = any(each.kind == "VAR_HANDLE" for each in graph.operators.values())
    stream = has_variables if settings.data_stream == "auto" else settings.data_stream
    return bool(stream or settings.data_feedback)


def feedback_pairs(graph: Graph, settings: Settings) -> dict[TensorId, TensorId]:
    """For each input that is fed back, the output that feeds it."""
    pairs = {}
    for input_name, output_name in settings.data_feedback:
        inputs = _named(graph, input_name, "input")
        outputs = _named(graph, output_name, "output")
        if inputs.keys().isdisjoint(outputs):
            raise InputError(
                f"data.feedback feeds {output_name!r} to {input_name!r}, which belong to different "
                "signatures. Pair an input and an output of one."
            )
        for entry in inputs.keys() & outputs.keys():
            input, output = graph.tensors[inputs[entry]], graph.tensors[outputs[entry]]
            if input.size != output.size and -1 not in input.free_shape:
                raise InputError(
                    f"data.feedback feeds {output_name!r} ({text.shape(output.shape)}) to "
                    f"{input_name!r} ({text.shape(input.shape)}). Pair tensors of one size."
                )
            pairs[input.id] = output.id
    return pairs


def _named(graph: Graph, name: str, side: str) -> dict[int, TensorId]:
    edges = {id: sub.index for sub in graph.entries for id in getattr(sub, side + "s")}
    found = {edges[id]: id for id in graph.names.get(name, [name]) if id in edges}
    if not found:
        known = [name for name, ids in graph.names.items() if "/" not in name and ids[0] in edges]
        hint = text.suggestion(name, known) or f" It has {text.listing(map(repr, known))}."
        raise InputError(f"data.feedback names {name!r}, but the model has no such {side}.{hint}")
    return found
