"""all-MiniLM-L6-v2, in the basic operators that a converter writes for a BERT encoder."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tokenizers import Padding, Tokenizer, Truncation

from benchmarks.models.store import published_weights, task_folder
from quantlens.formats import write_model
from quantlens.graph import Array, Graph, Table, TensorId
from quantlens.graph.builder import Builder

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
TOKENS, WIDTH, HEADS, BLOCKS = 32, 384, 12, 6
MASKED = -10000.0  # Added to the attention scores of padding.


def build_minilm() -> Path:
    folder = task_folder("minilm")
    write_model(_Encoder(published_weights(REPOSITORY)).build(), folder / "model.tflite")
    tokenizer = Tokenizer.from_pretrained(REPOSITORY)
    tokenizer.truncation = Truncation(max_length=TOKENS)
    tokenizer.padding = Padding(length=TOKENS)
    for part in ("calibration", "evaluation"):
        text = Path(__file__).with_name(f"{part}_sentences.txt").read_text("utf-8")
        encoded = tokenizer.compile().encode_batch(text.splitlines())
        np.savez(
            folder / f"{part}.npz",
            input_ids=np.array([sentence.ids for sentence in encoded], np.int32),
            attention_mask=np.array([sentence.attention_mask for sentence in encoded], np.int32),
        )
    return folder


class _Encoder(Builder):
    def __init__(self, weights: dict[str, Array]) -> None:
        super().__init__()
        self.weights = weights

    def build(self) -> Graph:
        ids = self.input((1, TOKENS), "input_ids", "int32")
        mask = self.add("CAST", [self.input((1, TOKENS), "attention_mask", "int32")], name="mask")
        padding = self.add("SUB", [self.constant(1.0), mask], (1, TOKENS), name="mask.padding")
        additive = self.with_constant("MUL", padding, MASKED, "mask.additive")
        additive = self.reshape(additive, (1, 1, 1, TOKENS), "mask.for_scores")
        x = self.embed(ids)
        for block in range(BLOCKS):
            name = f"encoder.layer.{block}"
            attended = self.attend(x, additive, f"{name}.attention.self")
            x = self.rejoin(attended, x, f"{name}.attention.output")
            hidden = self.dense(x, f"{name}.intermediate.dense")
            options = Table("GeluOptions", {})
            hidden = self.add("GELU", [hidden], options=options, name=f"{name}.intermediate.gelu")
            x = self.rejoin(hidden, x, f"{name}.output")
        return self.graph(self.mean_pool(x, mask))

    def embed(self, ids: TensorId) -> TensorId:
        table = self.parameter("embeddings.word_embeddings.weight")
        options = Table("GatherOptions", {})
        x = self.add("GATHER", [table, ids], (1, TOKENS, WIDTH), options, "embeddings.words")
        positions = self.weights["embeddings.position_embeddings.weight"][:TOKENS]
        first_segment = self.weights["embeddings.token_type_embeddings.weight"][0]
        x = self.with_constant("ADD", x, positions + first_segment, "embeddings.placed")
        return self.normalize(x, "embeddings.LayerNorm")

    def attend(self, x: TensorId, mask: TensorId, name: str) -> TensorId:
        depth = WIDTH // HEADS

        def heads(part: str, order: tuple[int, ...]) -> TensorId:
            projected = self.dense(x, f"{name}.{part}")
            split = self.reshape(projected, (1, TOKENS, HEADS, depth), f"{name}.{part}.split")
            return self.transpose(split, order, f"{name}.{part}.heads")

        query, key = heads("query", (0, 2, 1, 3)), heads("key", (0, 2, 3, 1))
        scores = self.product(query, key, f"{name}.scores")
        scores = self.with_constant("MUL", scores, depth**-0.5, f"{name}.scaled")
        scores = self.add("ADD", [scores, mask], name=f"{name}.masked")
        options = Table("SoftmaxOptions", {"beta": 1.0})
        shares = self.add("SOFTMAX", [scores], options=options, name=f"{name}.softmax")
        context = self.product(shares, heads("value", (0, 2, 1, 3)), f"{name}.context")
        context = self.transpose(context, (0, 2, 1, 3), f"{name}.by_token")
        return self.reshape(context, (1, TOKENS, WIDTH), f"{name}.merged")

    def rejoin(self, x: TensorId, residual: TensorId, name: str) -> TensorId:
        total = self.add("ADD", [self.dense(x, f"{name}.dense"), residual], name=f"{name}.residual")
        return self.normalize(total, f"{name}.LayerNorm")

    def normalize(self, x: TensorId, name: str) -> TensorId:
        mean = self.reduce("MEAN", x, 2, f"{name}.mean")
        squares = self.add("SQUARED_DIFFERENCE", [x, mean], name=f"{name}.squares")
        variance = self.reduce("MEAN", squares, 2, f"{name}.variance")
        padded = self.with_constant("ADD", variance, 1e-12, f"{name}.padded")
        inverse = self.add("RSQRT", [padded], name=f"{name}.rsqrt")
        centred = self.add("SUB", [x, mean], name=f"{name}.centred")
        x = self.add("MUL", [centred, inverse], name=f"{name}.standard")
        x = self.add("MUL", [x, self.parameter(f"{name}.weight")], name=f"{name}.scaled")
        return self.add("ADD", [x, self.parameter(f"{name}.bias")], name=name)

    def mean_pool(self, x: TensorId, mask: TensorId) -> TensorId:
        mask = self.reshape(mask, (1, TOKENS, 1), "pooling.mask")
        kept = self.add("MUL", [x, mask], name="pooling.kept")
        total = self.reduce("SUM", kept, 1, "pooling.total", keep=False)
        count = self.reduce("SUM", mask, 1, "pooling.count", keep=False)
        return self.add("DIV", [total, count], name="embedding")

    def parameter(self, name: str) -> TensorId:
        return self.constant(self.weights[name], name)

    def with_constant(self, kind: str, x: TensorId, values: ArrayLike, name: str) -> TensorId:
        return self.add(kind, [x, self.constant(values, f"{name}.constant")], name=name)

    def dense(self, x: TensorId, name: str) -> TensorId:
        inputs = [x, self.parameter(f"{name}.weight"), self.parameter(f"{name}.bias")]
        shape = (1, TOKENS, len(self.weights[f"{name}.bias"]))
        options = Table("FullyConnectedOptions", {"keepNumDims": True})
        return self.add("FULLY_CONNECTED", inputs, shape, options, name)

    def product(self, left: TensorId, right: TensorId, name: str) -> TensorId:
        shape = (*self.tensors[left].shape[:-1], self.tensors[right].shape[-1])
        return self.add("BATCH_MATMUL", [left, right], shape, Table("BatchMatMulOptions", {}), name)

    def reduce(self, kind: str, x: TensorId, axis: int, name: str, keep: bool = True) -> TensorId:
        shape = list(self.tensors[x].shape)
        shape[axis : axis + 1] = [1] if keep else []
        options = Table("ReducerOptions", {"keepDims": keep})
        return self.add(kind, [x, self.indices([axis])], shape, options, name)

    def reshape(self, x: TensorId, shape: tuple[int, ...], name: str) -> TensorId:
        return self.add("RESHAPE", [x, self.indices(shape)], shape, name=name)

    def transpose(self, x: TensorId, order: tuple[int, ...], name: str) -> TensorId:
        shape = [self.tensors[x].shape[axis] for axis in order]
        return self.add("TRANSPOSE", [x, self.indices(order)], shape, name=name)
