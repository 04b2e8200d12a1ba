"""The parameters of a uint8 input whose metadata says how pixels are normalized.

An application skips that normalization for a uint8 input and passes the raw pixels, so the scale
and the zero point have to do it.
"""

import math

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.formats.metadata import normalization
from quantlens.graph import Encoding, Graph, Params, TensorId
from quantlens.graph.ranges import representable
from quantlens.plan.draft import TensorRange
from quantlens.plan.known_ranges import tensor_range
from quantlens.reasons.ranges import FROM_METADATA
from quantlens.recipe import Selection

_PIXELS = np.array([[0.0], [255.0]])
# In pixel levels. A mean of 127.5 is already half a level from any zero point.
_TOLERANCE = 1.0


def pixel_inputs(graph: Graph, selection: Selection) -> list[TensorId]:
    default = selection.recipe.settings.input_type
    return [
        id
        for id in graph.subgraphs[0].inputs
        if graph.tensors[id].is_float
        and selection.edge_types.get(id, default) == "uint8"
        and (found := normalization(graph, id))
        and np.isfinite(np.concatenate(found)).all()
        and found[1].all()
    ]


def pixel_range(graph: Graph, id: TensorId) -> TensorRange:
    """Raises InputError if no single scale and zero point agree with the metadata."""
    found = normalization(graph, id)
    assert found is not None
    means, stds = found
    mean, std = float(means.mean()), float(stds.mean())
    zero_point = min(max(math.floor(mean + 0.5), 0), 255)
    error = (_PIXELS - means) / stds * std - (_PIXELS - zero_point)
    if std <= 0 or np.abs(error).max() > _TOLERANCE:
        listed = (", ".join(map(text.number, each.tolist())) for each in (means, stds))
        raise InputError(
            "{!r} cannot be uint8: applications would pass it raw pixels, and no single scale and "
            "zero point give the metadata's mean ({}) and deviation ({}). Keep it float32, or give "
            "it a range in a rule if your application quantizes its own input.".format(
                graph.tensors[id].name, *listed
            )
        )
    encoding = Encoding("uint8", Params.of(1 / std, zero_point))
    return tensor_range(FROM_METADATA, representable(encoding), mean=mean, std=std)._replace(
        exact=encoding
    )
