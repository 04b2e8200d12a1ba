"""A decoder's signatures: which prefill, which decodes, and how they share the KV cache."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quantlens.data.token_inputs import TokenInputs, readers_through, token_inputs
from quantlens.graph import Graph, Subgraph, Tensor

_MOVES = {"DEQUANTIZE", "QUANTIZE", "RESHAPE", "TRANSPOSE", "CAST"}
_UPDATES = _MOVES | {"DYNAMIC_UPDATE_SLICE"}


class CacheSlot(NamedTuple):
    """One tensor of the cache, by its positions among a signature's inputs and outputs."""

    input: int
    output: int
    shape: tuple[int, ...]


class DecoderEntry(NamedTuple):
    subgraph: int
    inputs: tuple[Tensor, ...]
    tokens: TokenInputs
    length: int  # The tokens of one call.
    caches: Mapping[str | int, CacheSlot]  # By what they are called in every signature.
    logits: int | None  # The position of that output, which a prefill often lacks.
    scores_every_token: bool  # Some give logits only for their last.


class Decoder(NamedTuple):
    decode: DecoderEntry
    prefills: tuple[DecoderEntry, ...]  # Those that share its cache. There may be none.
    cache_length: int


def find_decoder(graph: Graph) -> Decoder | None:
    """None unless a signature turns just tokens, positions, a mask and a cache into logits."""
    entries = [entry for each in graph.entries if (entry := _decoder_entry(graph, each))]
    scored = [each for each in entries if each.scores_every_token]
    if not scored:
        return None
    decode = min(scored, key=lambda each: each.length)
    length = min(_cache_lengths(graph, decode), default=0)
    if length <= decode.length:
        return None

    def shapes(entry: DecoderEntry) -> dict[str | int, tuple[int, ...]]:
        return {key: slot.shape for key, slot in entry.caches.items()}

    prefills = (
        each
        for each in entries
        if each is not decode and shapes(each) == shapes(decode) and each.length <= length
    )
    return Decoder(decode, tuple(prefills), length)


def logits_position(graph: Graph, entry: Subgraph, vocabulary: int) -> int | None:
    """The first output that has a real number for each token of the vocabulary."""
    for position, id in enumerate(entry.outputs):
        output = graph.tensors[id]
        is_real = "float" in output.dtype or output.is_quantized
        if is_real and len(output.shape) <= 3 and output.shape[-1:] == (vocabulary,):
            return position
    return None


def _decoder_entry(graph: Graph, entry: Subgraph) -> DecoderEntry | None:
    tokens = token_inputs(graph, entry)
    if not tokens or not tokens.length or "positions" not in tokens.roles.values():
        return None
    inputs = tuple(graph.tensors[id] for id in entry.inputs)
    caches = dict(_caches(graph, entry, tokens))
    if not caches or len(caches) + len(tokens.roles) < len(inputs):
        return None
    logits = logits_position(graph, entry, tokens.vocabulary)
    scores = 0 if logits is None else graph.tensors[entry.outputs[logits]].size
    is_whole = scores == tokens.ids.size * tokens.vocabulary
    return DecoderEntry(entry.index, inputs, tokens, tokens.length, caches, logits, is_whole)


def _caches(
    graph: Graph, entry: Subgraph, tokens: TokenInputs
) -> Iterator[tuple[str | int, CacheSlot]]:
    """An input is cache if an output of its shape has its name, or is an update of it."""
    signature = next((each for each in graph.signatures if each.subgraph == entry.index), None)
    names = {at: name for name, at in signature.inputs.items()} if signature else {}
    others = [at for at, id in enumerate(entry.inputs) if graph.tensors[id] not in tokens.roles]
    for order, at in enumerate(others):
        input = graph.tensors[entry.inputs[at]]
        if signature and names.get(at) in signature.outputs:
            key: str | int = names[at]
            candidates = [signature.outputs[names[at]]]
        else:
            readers = readers_through(graph, input.id, _UPDATES)
            updates = {op.outputs[0] for op, slot in readers if op.kind in _UPDATES and slot == 0}
            key, candidates = order, [k for k, id in enumerate(entry.outputs) if id in updates]
        for output in candidates:
            if graph.tensors[entry.outputs[output]].shape == input.free_shape:
                yield key, CacheSlot(at, output, input.shape)
                break


def _cache_lengths(graph: Graph, entry: DecoderEntry) -> Iterator[int]:
    """The width of the mask; without one, the axis along which each cache is updated."""
    masks = [each for each, role in entry.tokens.roles.items() if "mask" in role and each.shape]
    if masks:
        yield from (each.shape[-1] for each in masks)
        return
    for cache in entry.caches.values():
        for reader, slot in readers_through(graph, entry.inputs[cache.input].id, _MOVES):
            if reader.kind == "DYNAMIC_UPDATE_SLICE" and slot == 0:
                whole, part = (graph.operand(reader, each).shape for each in (0, 1))
                yield from (a for a, b in zip(whole, part, strict=False) if a != b)
