"""A causal language model of one layer, in the layouts that converters write."""

import numpy as np

from quantlens.formats import write_model
from quantlens.graph import Graph, Table
from support.models import Net
from support.text import WORDS

WIDTH, CACHE = 32, 48


class _Signature(Net):
    """Every one has the same weights."""

    def __init__(self, index, tokens):
        super().__init__(index)
        self.tokens, random = tokens, np.random.default_rng(0)
        self.values = {name: random.normal(0, 0.2, (WIDTH, WIDTH)) for name in "qkv"}
        self.values["places"] = random.normal(0, 1, (CACHE, WIDTH))
        self.values |= {name: random.normal(0, 1, (len(WORDS), WIDTH)) for name in ("in", "out")}

    def look_up(self, table, indices):
        shape = (*self.shape(indices), table.shape[-1])
        options = Table("GatherOptions", {})
        return self.add("GATHER", [self.constant(table), indices], shape, options)

    def project(self, x, name):
        return self.dense_with(x, self.constant(self.values[name], name), name=f"{name}_result")

    def product(self, left, right, is_transposed):
        shape = (1, self.tokens, self.shape(right)[1 if is_transposed else 2])
        options = Table("BatchMatMulOptions", {"adjY": is_transposed})
        return self.add("BATCH_MATMUL", [left, right], shape, options)

    def embed(self, ids, positions):
        words = self.look_up(self.values["in"], ids)
        return self.add("ADD", [words, self.look_up(self.values["places"], positions)])

    def logits(self, x, keys, values, mask, is_transposed=False):
        scores = self.times(self.product(self.project(x, "q"), keys, True), 0.2)
        shares = self.softmax(self.add("ADD", [scores, mask]))
        mixed = self.product(shares, values, is_transposed)
        return self.project(self.add("ADD", [x, self.times(mixed, 3)]), "out")

    def updated(self, cache, new, positions, axis):
        first = self.add("SLICE", [positions, *map(self.indices, ([0], [1]))], (1,), dtype="int32")
        parts = [first if at == axis else self.indices([0]) for at in range(3)]
        options = Table("ConcatenationOptions", {"axis": 0})
        start = self.add("CONCATENATION", parts, (3,), options, dtype="int32")
        return self.add("DYNAMIC_UPDATE_SLICE", [cache, new, start])


def _causal(tokens, ahead=False):
    return np.triu(np.full((tokens, tokens), 0 if ahead else -1e9), 1)


def save_decoder(path, prefills=(8,), mask_input=False, prefill_logits=False, transposed=False):
    subgraphs, signatures = [], []
    keys = {**{f"prefill_{each}": each for each in prefills}, "decode": 1}
    for index, (key, tokens) in enumerate(keys.items()):
        net = _Signature(index, tokens)
        old_v = net.input((1, WIDTH, CACHE) if transposed else (1, CACHE, WIDTH), "cache_v")
        positions = net.input((tokens,), "args_1", "int32")
        ids, old_k = (
            net.input((1, tokens), "args_0", "int32"),
            net.input((1, CACHE, WIDTH), "cache_k"),
        )
        x = net.embed(ids, positions)
        new_v = net.project(x, "v")
        if transposed:
            new_v = net.add("TRANSPOSE", [new_v, net.indices([0, 2, 1])], (1, WIDTH, tokens))
        outputs = {
            "cache_k": net.updated(old_k, net.project(x, "k"), positions, 1),
            "cache_v": net.updated(old_v, new_v, positions, 2 if transposed else 1),
        }
        if prefill_logits or key == "decode":
            if mask_input:
                mask = net.input((1, tokens, CACHE), "args_2")
            else:
                mask = net.look_up(_causal(CACHE), positions)
            outputs = {"logits": net.logits(x, *outputs.values(), mask, transposed), **outputs}
        subgraphs.append(net.subgraph(*outputs.values()))
        signatures.append(
            net.signature(key)._replace(outputs={k: i for i, k in enumerate(outputs)})
        )
    write_model(Graph(tuple(subgraphs), tuple(signatures)), path)
    return path


def save_plain(path, tokens=CACHE, ahead=False):
    """The same model with no cache. With `ahead`, each token sees the later ones too."""
    net = _Signature(0, tokens)
    x = net.embed(net.input((1, tokens), "ids", "int32"), net.indices(np.arange(tokens)))
    keys, values = net.project(x, "k"), net.project(x, "v")
    return net.save(path, net.logits(x, keys, values, net.constant(_causal(tokens, ahead))))
