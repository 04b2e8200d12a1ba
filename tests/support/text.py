"""A small tokenizer, text for it, and an encoder."""

import numpy as np
from tokenizers import Padding, Tokenizer, Truncation, models, pre_tokenizers, processors

from quantlens.graph import Table
from support.models import Net

WORDS = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "the", "cat", "sat", "café"]
WORDS += [f"w{number}" for number in range(64 - len(WORDS))]
CLS, SEP, PAD = 1, 2, 3


def save_tokenizer(folder):
    """It stores a padding and a truncation that suit no model here."""
    vocabulary = {word: id for id, word in enumerate(WORDS)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    single = [{"ids": [CLS]}, {"seq": "A"}, {"ids": [SEP]}]
    second = [{"seq": "B", "type_id": 1}, {"ids": [SEP], "type_id": 1}]
    tokenizer.post_processor = processors.TemplateProcessing(single, single + second)
    tokenizer.padding = Padding(length=20, pad_id=PAD, pad_token="[PAD]", direction="left")
    tokenizer.truncation = Truncation(max_length=5)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def sentences(count, most=6, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS[4:], random.integers(1, most + 1))) for _ in range(count)]


def save_text(folder, lines, name="text.txt"):
    (folder / name).write_text("\n".join(lines), "utf-8")
    return folder / name


def encoder(order=("ids", "mask", "types"), length=8, vocabulary=64, dtype="int32"):
    """A net with inputs args_0, args_1 and so on, and its output of a vector for each token."""
    net = Net()
    inputs = {role: net.input((1, length), f"args_{at}", dtype) for at, role in enumerate(order)}

    def looked_up(role, rows):
        table, shape = net.weights((rows, 32), f"{role}_table", 1), (1, length, 32)
        return net.add("GATHER", [table, inputs[role]], shape, Table("GatherOptions", {}))

    x = looked_up("ids", vocabulary)
    for role, rows in ("types", 2), ("positions", 100):
        if role in inputs:
            x = net.add("ADD", [x, looked_up(role, rows)])
    if "mask" in inputs:
        mask = net.reshape(net.add("CAST", [inputs["mask"]]), (1, length, 1))
        x = net.add("ADD", [x, mask])
    return net, net.dense(x, 32, "vectors")
