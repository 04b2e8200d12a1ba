"""Transformers for tests, in the forms that converters write."""

from dataclasses import replace

import numpy as np
from flatbuffers import flexbuffers

from quantlens.graph import Graph, Table
from support.models import Net

WIDTH, HEADS, WORDS, CACHE = 64, 2, 96, 8


class TransformerNet(Net):
    def __init__(self, index=0, seed=0, decompositions=None, first_decomposition=1):
        """With a list of `decompositions`, RMS norms and attention are composites."""
        super().__init__(index, seed)
        self.decompositions, self._first = decompositions, first_decomposition

    def binary(self, kind, left, right, name=""):
        shape = np.broadcast_shapes(self.shape(left), self.shape(right))
        return self.add(kind, [left, right], shape, name=name)

    def mean(self, x, axes=(-1,), kind="MEAN"):
        shape = np.zeros(self.shape(x)).sum(axes, keepdims=True).shape
        return self.add(
            kind, [x, self.indices(axes)], shape, Table("ReducerOptions", {"keepDims": True})
        )

    def transpose(self, x, order):
        return self.add("TRANSPOSE", [x, self.indices(order)], [self.shape(x)[at] for at in order])

    def part(self, x, start, size):
        """A slice of the last axis."""
        shape = (*self.shape(x)[:-1], size)
        begin = [0] * (len(shape) - 1) + [start]
        return self.add("SLICE", [x, self.indices(begin), self.indices(shape)], shape)

    def matmul(self, left, right):
        shape = (*self.shape(left)[:-1], self.shape(right)[-1])
        return self.add("BATCH_MATMUL", [left, right], shape, Table("BatchMatMulOptions", {}))

    def gain(self, size):
        return self.constant(self.random.uniform(0.5, 1.5, size))

    def with_epsilon(self, variance):
        return self.binary("ADD", variance, self.constant(1e-5))

    def layer_norm(self, x, form="keras", axes=(-1,)):
        gain, offset = self.gain(self.shape(x)[-1]), self.weights(self.shape(x)[-1:], scale=0.1)
        mean = self.mean(x, axes)
        if form == "keras":
            variance = self.mean(self.binary("SQUARED_DIFFERENCE", x, mean), axes)
            scale = self.binary("MUL", self.add("RSQRT", [self.with_epsilon(variance)]), gain)
            shift = self.binary("SUB", offset, self.binary("MUL", mean, scale))
            return self.binary("ADD", self.binary("MUL", x, scale), shift)
        centered = self.binary("SUB", x, mean)
        if form == "moments":
            squares = self.mean(self.add("SQUARE", [x]), axes)
            variance = self.binary("SUB", squares, self.add("SQUARE", [mean]))
        else:
            variance = self.mean(self.binary("MUL", centered, centered), axes)
        normal = self.binary("DIV", centered, self.add("SQRT", [self.with_epsilon(variance)]))
        return self.binary("ADD", self.binary("MUL", normal, gain), offset)

    def rms_norm(self, x, form="mean"):
        def body(net, x, gain):
            squares = net.binary("MUL", x, x)
            if form == "sum":
                mean = net.times(net.mean(squares, kind="SUM"), 1 / net.shape(x)[-1])
            else:
                mean = net.mean(squares)
            normal = net.binary("MUL", x, net.add("RSQRT", [net.with_epsilon(mean)]))
            return net.binary("MUL", normal, gain)

        return self.composite("odml.rms_norm", body, x, self.gain(self.shape(x)[-1]), epsilon=1e-5)

    def rotary(self, x, form="halves"):
        tokens, half = self.shape(x)[1], self.shape(x)[-1] // 2
        angles = np.arange(tokens)[:, None, None] * 0.3 ** np.arange(half) + 0.1
        a, b = self.part(x, 0, half), self.part(x, half, half)
        if form == "swapped":
            cos, sin = (self.constant(np.tile(f(angles), 2)) for f in (np.cos, np.sin))
            swapped = self.concat([self.add("NEG", [b]), a])
            return self.binary("ADD", self.binary("MUL", x, cos), self.binary("MUL", swapped, sin))
        cos, sin = self.constant(np.cos(angles)), self.constant(np.sin(angles))
        first = self.binary("SUB", self.binary("MUL", a, cos), self.binary("MUL", b, sin))
        second = self.binary("ADD", self.binary("MUL", b, cos), self.binary("MUL", a, sin))
        return self.concat([first, second])

    def attend(self, queries, keys, values, mask):
        """Each operand but the mask is [batch, tokens, heads, width]."""
        scale = self.shape(queries)[-1] ** -0.5

        def body(net, queries, keys, values, mask):
            queries = net.transpose(net.times(queries, scale), (0, 2, 1, 3))
            scores = net.matmul(queries, net.transpose(keys, (0, 2, 3, 1)))
            weights = net.softmax(net.binary("ADD", scores, mask))
            return net.transpose(
                net.matmul(weights, net.transpose(values, (0, 2, 1, 3))), (0, 2, 1, 3)
            )

        name = "odml.scaled_dot_product_attention"
        return self.composite(name, body, queries, keys, values, mask, scale=scale)

    def attention(self, x, name="attention", caches=None, position=None):
        """The result, and the caches with this call's keys and values."""
        tokens = self.shape(x)[1]
        queries, keys, values = (
            self.reshape(
                self.dense(x, WIDTH, f"{name}/{each}", bias=False),
                (1, tokens, HEADS, WIDTH // HEADS),
            )
            for each in "qkv"
        )
        queries, keys = self.rotary(queries), self.rotary(keys)
        if caches:
            keys, values = (
                self.add("DYNAMIC_UPDATE_SLICE", [cache, new, position], name=f"{name}/new_{each}")
                for each, cache, new in zip("kv", caches, (keys, values), strict=True)
            )
        seen = self.shape(keys)[1]
        mask = self.constant(np.triu(np.full((1, 1, tokens, seen), -1e9), seen - tokens + 1))
        mixed = self.reshape(self.attend(queries, keys, values, mask), (1, tokens, WIDTH))
        return self.dense(mixed, WIDTH, f"{name}/o", bias=False), (keys, values)

    def gated_mlp(self, x, name="mlp", form="silu"):
        if form == "one layer":
            gate, up = self.split(self.dense(x, 4 * WIDTH, f"{name}/both"), "", "")
        else:
            gate = self.dense(
                x, 2 * WIDTH, f"{name}/gate", activation=int(form == "relu"), bias=False
            )
            up = self.dense(x, 2 * WIDTH, f"{name}/up", bias=False)
        if form == "gelu":
            gate = self.add("GELU", [gate])
        elif form != "relu":
            gate = self.binary("MUL", gate, self.add("LOGISTIC", [gate]))
        return self.dense(self.binary("MUL", gate, up), WIDTH, f"{name}/down", bias=False)

    def layer(self, x, name, **cache):
        attended, caches = self.attention(self.rms_norm(x), f"{name}/attention", **cache)
        x = self.binary("ADD", x, attended)
        return self.binary("ADD", x, self.gated_mlp(self.rms_norm(x), f"{name}/mlp")), caches

    def composite(self, name, body, *operands, **attributes):
        if self.decompositions is None:
            return body(self, *operands)
        inner = TransformerNet(self._first + len(self.decompositions))
        result = body(inner, *(inner.like(self, id) for id in operands))
        self.decompositions.append(inner.subgraph(result))
        fields = {
            "name": name.encode(),
            "decompositionSubgraphIndex": inner.index,
            "compositeAttributes": np.frombuffer(flexbuffers.Dumps(attributes), np.uint8),
        }
        options = Table("StableHLOCompositeOptions", fields)
        return self.add("STABLEHLO_COMPOSITE", operands, inner.shape(result), options)


def encoder(layers=2, composites=False):
    """Layers of RMS norms, attention with rotary embeddings and a gated MLP; and samples."""
    net = TransformerNet(decompositions=[] if composites else None)
    x = net.input((1, 4, WIDTH), "x")
    for number in range(1, layers + 1):
        x, _ = net.layer(x, f"layer{number}")
    return net.graph(x, others=net.decompositions or ()), net.samples(8)


def decoder(composites=False, shares_buffers=True):
    """Prefill and decode, with one KV cache and a tied embedding; and samples."""
    decompositions = [] if composites else None
    subgraphs, signatures, samples = [], [], {}
    random = np.random.default_rng(1)
    for index, (key, tokens) in enumerate({"prefill": 4, "decode": 1}.items()):
        net = TransformerNet(index, decompositions=decompositions, first_decomposition=2)
        net.random = np.random.default_rng(0)  # So that both have the same weights.
        ids, position = (
            net.input((tokens,), "tokens", "int32"),
            net.input((4,), "position", "int32"),
        )
        caches = [
            net.input((1, CACHE, HEADS, WIDTH // HEADS), f"kv_cache_{each}_0") for each in "kv"
        ]
        table = net.weights((WORDS, WIDTH), "embedding", scale=0.5)
        x = net.reshape(
            net.add("EMBEDDING_LOOKUP", [ids, table], (tokens, WIDTH)), (1, tokens, WIDTH)
        )
        x, new = net.layer(x, key, caches=caches, position=position)
        logits = net.dense_with(net.rms_norm(x), table, name=f"{key}/logits")
        subgraphs.append(net.subgraph(logits, *new))
        outputs = {"logits": 0, "kv_cache_k_0": 1, "kv_cache_v_0": 2}
        signatures.append(net.signature(key)._replace(outputs=outputs))
        columns = {
            # Louder in decode, so that each signature alone would choose another scale.
            **{name: values * (1 + index) for name, values in net.samples(8).items()},
            "tokens": random.integers(WORDS, size=(8, tokens), dtype=np.int32),
            "position": np.tile(np.int32([0, CACHE - tokens, 0, 0]), (8, 1)),
        }
        samples |= {f"{key}/{name}": values for name, values in columns.items()}
    if shares_buffers:
        subgraphs[1] = _sharing(subgraphs[1], subgraphs[0])
    return Graph((*subgraphs, *(decompositions or ())), tuple(signatures)), samples


def _sharing(subgraph, other):
    buffers = {
        each.data.read().tobytes(): each.data for each in other.tensors.values() if each.data
    }
    tensors = {
        id: replace(each, data=each.data and buffers.get(each.data.read().tobytes(), each.data))
        for id, each in subgraph.tensors.items()
    }
    return replace(subgraph, tensors=tensors)
