"""Which blocks are found, in the forms that converters write, and which look-alikes are not."""

import pytest

from quantlens._util.errors import InputError
from quantlens.blocks import find_blocks
from quantlens.passes import PASSES, PassRunner
from quantlens.recipe import Recipe, Rule, Selection
from support.transformers import WIDTH, TransformerNet, decoder, encoder

TOKENS, HEADS, IMAGE = (1, 4, WIDTH), (1, 4, 2, 32), (1, 4, 4, 8)
FORMS = [
    *(("layer_norm", "layer_norm", form, TOKENS) for form in ("keras", "moments", "centered")),
    *(("rms_norm", "rms_norm", form, TOKENS) for form in ("mean", "sum")),
    *(("rotary_embedding", "rotary", form, HEADS) for form in ("halves", "swapped")),
    *(("gated_mlp", "gated_mlp", form, TOKENS) for form in ("silu", "gelu", "relu", "one layer")),
]


def cleaned(graph):
    return PassRunner(graph, PASSES).run(Recipe()).graph


@pytest.mark.parametrize(("kind", "build", "form", "shape"), FORMS)
def test_a_block_is_its_own_operators_and_no_others(kind, build, form, shape):
    net = TransformerNet()
    x = net.add("TANH", [net.input(shape)])
    y = getattr(net, build)(x, form=form)
    graph = net.graph(net.binary("ADD", x, y))
    for each in graph, cleaned(graph):
        (block,) = find_blocks(each)
        assert (block.name, block.input, block.output) == (f"{kind}/1", x, y)
        assert block.operators == tuple(each.operators)[1:-1]
        assert (block.gain is not None) == kind.endswith("norm")
        assert (block.offset is not None) == (kind == "layer_norm")


def test_a_gain_that_only_the_residual_still_needs_belongs_to_its_norm():
    net = TransformerNet()
    scaled = net.rms_norm(net.input(TOKENS))
    normalized = net.operators[-1].inputs[0]
    graph = net.graph(net.binary("ADD", scaled, net.dense(normalized, WIDTH)))
    (block,) = find_blocks(graph)
    assert (block.operators, block.output) == (tuple(graph.operators)[:-2], normalized)


def unit_length(net):
    x = net.input(TOKENS)
    squares = net.mean(net.binary("MUL", x, x), kind="SUM")
    return net.binary("MUL", x, net.add("RSQRT", [net.with_epsilon(squares)]))


def instance_norm(net):
    return net.layer_norm(net.input(IMAGE), axes=(1, 2))


def plain_silu_mlp(net):
    hidden = net.dense(net.input(TOKENS), 32)
    return net.dense(net.binary("MUL", hidden, net.add("LOGISTIC", [hidden])), 8)


def expectation_over_bins(net):
    weights = net.softmax(net.dense(net.input(TOKENS), 16))
    return net.matmul(weights, net.weights((16, 1)))


@pytest.mark.parametrize(
    "build", [unit_length, instance_norm, plain_silu_mlp, expectation_over_bins]
)
def test_a_look_alike_is_no_block(build):
    net = TransformerNet()
    assert not find_blocks(net.graph(build(net)))


@pytest.mark.parametrize("composites", [False, True])
def test_the_counts_are_the_architectures(composites):
    graph, _ = encoder(layers=3, composites=composites)
    for each in graph, cleaned(graph):
        blocks = find_blocks(each)
        wanted = {"rms_norm": 6, "attention": 3, "rotary_embedding": 6, "gated_mlp": 3}
        assert blocks.counts == {"": wanted}
        (attention,), (rotary,) = map(blocks.selected_by, ["attention/2", "rotary_embedding/3"])
        results = [each.tensors[each.operators[id].outputs[0]].name for id in attention.layers]
        assert results == [f"layer2/attention/{name}" for name in "qkvo"]
        assert attention.is_composite == composites
        assert blocks.innermost[rotary.operators[0]] is rotary
        assert blocks.outermost[rotary.operators[0]] is attention


def test_a_composite_of_an_unknown_name_is_told_by_its_decomposition():
    net = TransformerNet(decompositions=[])
    y = net.composite("vendor.norm", lambda inner, x: inner.layer_norm(x), net.input(TOKENS))
    (block,) = find_blocks(net.graph(y, others=net.decompositions))
    assert (block.name, block.is_composite) == ("layer_norm/1", True)


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("gated_mlp", ["prefill/gated_mlp/1", "decode/gated_mlp/1"]),
        ("rms_norm/2", ["prefill/rms_norm/2", "decode/rms_norm/2"]),
        ("decode/attention", ["decode/attention/1"]),
        ("decode/rms_norm/3", ["decode/rms_norm/3"]),
        ("attention/2", []),
    ],
)
def test_a_rule_selects_blocks(selector, names):
    graph, _ = decoder()
    rule = Rule.parse({"block": selector, "mode": "float"})
    selection = Selection(Recipe().with_settings({"share_weights": False}).with_rule(rule), graph)
    wanted = {id for block in find_blocks(graph) if block.name in names for id in block.operators}
    assert selection.mode_rules.keys() == wanted
    assert selection.unmatched == ([] if names else [1])


def test_a_rule_refuses_an_unknown_kind_of_block():
    with pytest.raises(InputError, match="layer_norm, rms_norm, attention"):
        Rule.parse({"block": "layernorm", "mode": "float"})
