"""Matching text to a model's inputs."""

from pathlib import Path

import numpy as np

from quantlens._util import text
from quantlens._util.errors import InputError
from quantlens.data.load import LABELS, RawData
from quantlens.data.readers.text import EncodedTexts, TextColumn, Texts, read_lines
from quantlens.data.token_inputs import TokenInputs, token_inputs
from quantlens.data.tokenizer import Tokenizer
from quantlens.formats.bundles import bundle_of
from quantlens.graph import Graph, Subgraph, Tensor
from quantlens.recipe import Settings

SET_TOKENIZER = "set data.tokenizer to the path of the model's tokenizer.json"

_SIZE_TOLERANCE = 0.05  # Tables are padded to a round size, and tokenizers gain special tokens.


def load_tokenizer(settings: Settings, graph: Graph) -> Tokenizer | None:
    """With none set, a model that takes tokens gets its bundle's."""
    if settings.data_tokenizer:
        return Tokenizer(Path(settings.data_tokenizer))
    bundle = bundle_of(graph)
    own = bundle.tokenizer(graph.source.path) if bundle and graph.source else None
    if own and any(token_inputs(graph, entry) for entry in graph.entries):
        return Tokenizer(own.source.path)
    return None


def texts_of(data: RawData, graph: Graph, tokenizer: Tokenizer | None) -> Texts | None:
    """The data as text, if it is: a .txt file with a tokenizer, or one column of strings."""
    if data.may_be_text:
        assert data.path is not None
        return read_lines(data.path) if tokenizer else None
    columns = [column for key, column in data.columns.items() if key != LABELS]
    if len(columns) != 1 or not len(column := columns[0]):
        return None
    takes_strings = any(
        graph.tensors[id].dtype == "string" for entry in graph.entries for id in entry.inputs
    )
    if takes_strings or np.asarray(column[0]).dtype.kind != "U" or np.size(column[0]) != 1:
        return None
    if not tokenizer:
        raise InputError(f"{data.name} holds text. To turn it into tokens, {SET_TOKENIZER}.")
    return Texts(data.name, [str(np.ravel(column[at])[0]) for at in range(len(column))])


def text_columns(
    texts: Texts, tokenizer: Tokenizer, graph: Graph, entry: Subgraph, wanted: list[Tensor]
) -> tuple[dict[Tensor, TextColumn], list[str]]:
    """A column for each of the wanted inputs, and warnings."""
    if not (inputs := token_inputs(graph, entry)):
        raise InputError(
            f"{texts.where} is read as text, but the model looks up none of its inputs in an "
            "embedding table. Give its inputs as arrays, and set data.tokenizer to none."
        )
    if others := [each for each in wanted if each not in inputs.roles]:
        told = text.listing(f"{each.name!r} ({text.shape(each.free_shape)})" for each in others)
        raise InputError(
            f"Text gives token ids, a mask, token types and positions, but the model also takes "
            f"{told}. Use an .npz file with an array for each input."
        )
    encoded = EncodedTexts(texts, tokenizer, inputs)
    columns = {each: TextColumn(encoded, each, inputs.roles[each]) for each in wanted}
    return columns, tokenizer_warnings(tokenizer, inputs)


def tokenizer_warnings(tokenizer: Tokenizer, inputs: TokenInputs) -> list[str]:
    if abs(tokenizer.size - inputs.vocabulary) <= _SIZE_TOLERANCE * inputs.vocabulary:
        return []
    return [
        f"{tokenizer.path} has {text.count(tokenizer.size, 'token')}, and the model's embedding "
        f"table has {text.count(inputs.vocabulary, 'row')}. Check that it is the model's own."
    ]
