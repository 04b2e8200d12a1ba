"""LSTMs written as basic operators, in the many ways that converters write them."""

import random
from functools import reduce

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from quantlens.formats import read_model, write_model
from quantlens.graph import Table
from quantlens.passes import PASSES, PassRunner
from support import litert
from support.models import Net
from support.quantizing import recipe_of

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"

STYLES = {
    "matrices": ["x_then_h", "h_then_x", "two"],
    "gates": ["SPLIT", "SPLIT_V", "SLICE", "STRIDED_SLICE", "apart"],
    "bias": ["inside", "added", "absent"],
    "forget_bias": [0.0, 1.0],
}
PLAIN = {key: options[0] for key, options in STYLES.items()}


class Cell:
    """What `style` leaves open, the seed chooses, as it does the order of gates and operands."""

    def __init__(self, width=5, units=4, seed=0, name="cell", **style):
        self.width, self.units, self.name = width, units, name
        self.random = random.Random(seed)
        self.style = {key: self.random.choice(options) for key, options in STYLES.items()} | style
        self.order = self.random.sample("ifgo", 4)
        values = np.random.default_rng(seed)
        self.w = {gate: values.normal(0, width**-0.5, (units, width)) for gate in "ifgo"}
        self.r = {gate: values.normal(0, units**-0.5, (units, units)) for gate in "ifgo"}
        spread = 0 if self.style["bias"] == "absent" else 0.3
        self.b = {gate: values.normal(0, spread, units) for gate in "ifgo"}
        self.gates = {}  # Of the latest step, after their activations.
        self._constants = {}

    def constant(self, net, label, values):
        if self.style.get("copies") or (net, label) not in self._constants:
            self._constants[net, label] = net.constant(values, f"{self.name}/{label}")
        return self._constants[net, label]

    def binary(self, net, kind, first, second, name=""):
        options = Table(f"{kind.title()}Options", {})
        operands = self.random.sample([first, second], 2)
        return net.add(kind, operands, net.shape(first), options, name)

    def step(self, net, x, h, c):
        """A state of None is zero, and an array for h a constant, both folded away."""
        if self.style["matrices"] != "two" and not isinstance(h, str):
            state = np.zeros(self.units) if h is None else h
            h = net.constant(np.tile(state, (net.shape(x)[0], 1)))
        if self.style["gates"] == "apart":
            sums = {gate: self._sum(net, x, h, gate) for gate in self.order if c or gate != "f"}
        else:
            parts = self._split(net, self._sum(net, x, h, self.order))
            sums = dict(zip(self.order, parts, strict=True))
        if c and self.style["forget_bias"]:
            offset = self.constant(net, "forget_bias", self.style["forget_bias"])
            sums["f"] = self.binary(net, "ADD", sums["f"], offset)
        if peephole := self.style.get("peephole"):
            weights = self.constant(net, "peephole", [peephole] * self.units)
            sums["i"] = self.binary(net, "ADD", sums["i"], self.binary(net, "MUL", c, weights))
        return self._update(net, sums, c)

    def _update(self, net, sums, c):
        gates = self.gates = {}
        for gate in "ifgo" if c else "igo":
            kind = self.style.get(gate, "TANH" if gate == "g" else "LOGISTIC")
            gates[gate] = net.add(kind, [sums[gate]], name=f"{self.name}/{gate}")
        new_c = self.binary(net, "MUL", gates["i"], gates["g"])
        if c:
            new_c = self.binary(net, "ADD", new_c, self.binary(net, "MUL", gates["f"], c))
        squashed = net.add(self.style.get("c", "TANH"), [new_c])
        return self.binary(net, "MUL", gates["o"], squashed, name=f"{self.name}/h"), new_c

    def _joint(self, gates):
        return (np.concatenate([part[g] for g in gates]) for part in (self.w, self.r, self.b))

    def _sum(self, net, x, h, gates):
        label = "" if len(gates) == 4 else f"_{gates}"
        w, r, b = self._joint(gates)
        place = self.style["bias"]
        if self.style["matrices"] != "two":
            way = 1 if self.style["matrices"] == "x_then_h" else -1
            terms = [(net.concat([x, h][::way]), "kernel", np.hstack([w, r][::way]))]
        else:
            terms = [(x, "kernel", w), (h, "recurrent", r)][: 1 + isinstance(h, str)]
        if isinstance(h, np.ndarray):
            bias, place = net.constant(b + r @ h), "inside"
        elif place != "absent":
            bias = self.constant(net, f"bias{label}", b)

        addends = [bias] if place == "added" else []
        for position, (source, name, matrix) in enumerate(terms):
            weights = self.constant(net, name + label, matrix)
            inside = bias if place == "inside" and not position else None
            addends.insert(0, net.dense_with(source, weights, inside))
        return reduce(lambda one, other: self.binary(net, "ADD", one, other), addends)

    def as_pytorch_does(self, net, series, axis, steps=slice(None)):
        """Each step's h and the last c, as [1, batch, units], from one product over all inputs."""
        *rows, width = net.shape(series)
        w, r, b = self._joint(self.order)
        kernel, recurrent = net.constant(w), net.constant(r)
        biases = net.constant(0.75 * b), net.constant(0.25 * b)
        flat = net.dense_with(net.reshape(series, (np.prod(rows), width)), kernel, biases[0])
        hidden, c, batch = [], None, rows[1 - axis]
        for sums in frames(net, net.reshape(flat, (*rows, len(w))), axis)[steps]:
            addend = biases[1]
            if hidden:
                h = net.reshape(hidden[-1], (batch, self.units))
                addend = net.dense_with(h, recurrent, biases[1])
                c = net.reshape(c, (1, batch, self.units))
            sums = self.binary(net, "ADD", net.reshape(sums, (1, batch, len(w))), addend)
            h, c = self._update(net, dict(zip(self.order, self._split(net, sums), strict=True)), c)
            hidden.append(h)
        return hidden, c

    def _split(self, net, sums):
        kind, units = self.style["gates"], self.units
        shape = (*net.shape(sums)[:-1], units)
        if "SLICE" in kind:
            return [cut(net, sums, len(shape) - 1, i * units, units, kind) for i in range(4)]
        parts, axis = [net.tensor(shape) for _ in range(4)], net.indices(-1)
        sizes = [units, -1, units, units]
        inputs = [axis, sums] if kind == "SPLIT" else [sums, net.indices(sizes), axis]
        options = Table("SplitOptions" if kind == "SPLIT" else "SplitVOptions", {"numSplits": 4})
        net.operator(kind, inputs, parts, options)
        return parts


def cut(net, id, axis, start, size, kind="SLICE"):
    rank = len(net.shape(id))

    def vector(own, others):
        return net.indices([own if each == axis else others for each in range(rank)])

    shape = [size if each == axis else whole for each, whole in enumerate(net.shape(id))]
    if kind == "SLICE":
        return net.add(kind, [id, vector(start, 0), vector(size, -1)], shape)
    others = (1 << rank) - 1 ^ 1 << axis
    options = Table("StridedSliceOptions", {"beginMask": others, "endMask": others})
    return net.add(
        kind, [id, vector(start, 0), vector(start + size, 0), vector(1, 1)], shape, options
    )


def frames(net, series, axis, kind="UNPACK"):
    shape = list(net.shape(series))
    count = shape.pop(axis)
    if kind != "UNPACK":
        return [net.reshape(cut(net, series, axis, t, 1, kind), shape) for t in range(count)]
    outputs = [net.tensor(shape) for _ in range(count)]
    net.operator(kind, [series], outputs, Table("UnpackOptions", {"num": count, "axis": axis}))
    return outputs


def stack(net, parts, axis, kind="PACK"):
    shape = list(net.shape(parts[0]))
    if kind == "PACK":
        options = Table("PackOptions", {"valuesCount": len(parts), "axis": axis})
    else:
        options = Table("ConcatenationOptions", {"axis": axis})
        parts = [net.reshape(part, [*shape[:axis], 1, *shape[axis:]]) for part in parts]
    return net.add(kind, parts, [*shape[:axis], len(parts), *shape[axis:]], options)


def unroll(net, cell, inputs, h=None, c=None):
    """Each step's h, and the last c."""
    hidden = []
    for x in inputs:
        h, c = cell.step(net, x, h, c)
        hidden.append(h)
    return hidden, c


def single_cell(cell, batch=1):
    """A net whose states are inputs, and the new h and c."""
    net = Net()
    sizes = {"x": cell.width, "h": cell.units, "c": cell.units}
    return net, cell.step(net, *(net.input((batch, size), name) for name, size in sizes.items()))


def loop(net, cells, series, states, subgraphs, *, keeps="last", axis=0, backwards=False, **quirks):
    """A WHILE through a stack of cells: its accumulator, then the h and c of each.

    Its condition and body are added to `subgraphs`.
    """
    steps, batch = net.shape(series)[axis], net.shape(series)[1 - axis]
    frame = [batch, cells[-1].units]
    frame.insert(axis, 1)
    whole = [steps if each == axis and keeps != "last" else size for each, size in enumerate(frame)]
    starts = [net.indices(0), series, zeros(net, whole, series), *states]
    condition, body = Net(len(subgraphs) + 1), Net(len(subgraphs) + 2)
    for each in condition, body:
        for id in starts:
            each.input(net.shape(id), dtype=net.tensors[id].dtype)

    def integer(within, kind, *operands, shape=()):
        options = Table(f"{kind.title()}Options", {}) if kind in ("ADD", "SUB") else None
        return within.add(
            kind, operands, shape, options, dtype="bool" if kind == "LESS" else "int32"
        )

    limit = condition.indices(quirks.get("turns", steps))
    goes_on = integer(condition, "LESS", condition.inputs[0], limit)
    counter, carried, accumulator, *previous = body.inputs
    following = integer(body, "ADD", counter, body.indices(1))
    time = integer(body, "SUB", body.indices(steps - 1), counter) if backwards else counter
    x = body.add(
        "GATHER", [carried, time], (batch, cells[0].width), Table("GatherOptions", {"axis": axis})
    )
    following_states = []
    for cell, h, c in zip(cells, previous[::2], previous[1::2], strict=True):
        x, new_c = cell.step(body, x, h, c)
        decays = quirks.get("decays")
        following_states += [
            cell.binary(body, "MUL", x, body.constant(decays)) if decays else x,
            new_c,
        ]

    def vector(own, others):
        parts = [own if each == axis else body.indices(others) for each in range(3)]
        options = Table("PackOptions", {"valuesCount": 3})
        return body.add("PACK", parts, (3,), options, dtype="int32")

    kept = body.reshape(x, frame)
    place = counter if quirks.get("in_turn_order") else time
    if keeps == "update":
        kept = body.add("DYNAMIC_UPDATE_SLICE", [accumulator, kept, vector(place, 0)], whole)
    elif keeps == "splice":
        free = [-1 if each == axis else size for each, size in enumerate(whole)]
        before = body.add("SLICE", [accumulator, body.indices([0] * 3), vector(place, -1)], free)
        rest = vector(integer(body, "ADD", place, body.indices(1)), 0)
        after = body.add("SLICE", [accumulator, rest, body.indices([-1] * 3)], free)
        options = Table("ConcatenationOptions", {"axis": axis})
        kept = body.add("CONCATENATION", [before, kept, after], whole, options)
    subgraphs += (
        condition.subgraph(goes_on),
        body.subgraph(following, carried, kept, *following_states),
    )

    results = [net.tensor(net.shape(id), dtype=net.tensors[id].dtype) for id in starts]
    callees = {"condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}
    net.operator("WHILE", starts, results, Table("WhileOptions", callees))
    return results[2:]


def zeros(net, shape, series):
    """A free dimension takes its size from the one that `series` has."""
    if -1 not in shape:
        return net.constant(np.zeros(shape))
    sizes = net.add("SHAPE", [series], (3,), Table("ShapeOptions", {"outType": 2}), dtype="int32")
    batch = net.add(
        "SLICE",
        [sizes, net.indices([net.shape(series).index(-1)]), net.indices([1])],
        (1,),
        dtype="int32",
    )
    parts = [batch if size < 0 else net.indices([size]) for size in shape]
    joined = net.add(
        "CONCATENATION", parts, (len(shape),), Table("ConcatenationOptions", {}), dtype="int32"
    )
    return net.add("FILL", [joined, net.constant(0.0)], shape)


def prepare(source, rules=(), **settings):
    """The passes alone, in float mode unless told."""
    recipe = recipe_of(rules, **{"mode": "float", **settings})
    return PassRunner(read_model(source), PASSES).run(recipe)


def kinds(prepared):
    return [operator.kind for operator in prepared.graph.operators.values()]


def refusals(prepared):
    return {reason.cause.code for reason in prepared.left_alone.values()}


def assert_same_results(source, prepared, batch=3):
    """Three calls with no reset between them, so that a state that lingers shows."""
    target = source.with_name("rewritten.tflite")
    write_model(prepared.graph, target)
    for kernels in litert.KERNELS:
        expected, actual = (_calls(path, kernels, batch) for path in (source, target))
        for before, after in zip(expected, actual, strict=True):
            assert before.shape == after.shape
            assert litert.sqnr(before, after) >= 80, kernels

    before, after = prepared.source, prepared.graph
    assert [(s.inputs, s.outputs) for s in after.entries] == [
        (s.inputs, s.outputs) for s in before.entries
    ]
    for id in before.tensors.keys() - after.tensors.keys():
        if prepared.removed[id].cause.setting in (
            "fuse_lstm",
            "split_lstm_weights",
            "conv_to_depthwise",
        ):
            assert prepared.became[id]
            assert after.tensors.keys() >= set(prepared.became[id])


def _calls(path, kernels, batch):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=litert.KERNELS[kernels])
    for port in interpreter.get_input_details():
        shape = [batch if size < 0 else size for size in port["shape_signature"]]
        interpreter.resize_tensor_input(port["index"], shape)
    interpreter.allocate_tensors()
    values, results = np.random.default_rng(1), []
    for _ in range(3):
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], values.normal(size=port["shape"]).astype("f"))
        interpreter.invoke()
        results += [
            interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()
        ]
    interpreter.reset_all_variables()  # Fails if a variable has lost its fixed place.
    return results
