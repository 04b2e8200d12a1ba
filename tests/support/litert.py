"""Running files on LiteRT directly, with none of the engine in between."""

import math

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNELS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def run(path, data, kernels="xnnpack", reset=True, share_memory=True):
    """Each output as reals, stacked over the samples. `data` maps input names to arrays."""
    interpreter = Interpreter(
        str(path),
        experimental_op_resolver_type=KERNELS[kernels],
        experimental_preserve_all_tensors=not share_memory,
    )
    interpreter.allocate_tensors()
    inputs = interpreter.get_input_details()
    results = []
    for sample in zip(*(_column(data, port["name"]) for port in inputs), strict=True):
        if reset:
            interpreter.reset_all_variables()
        for port, value in zip(inputs, sample, strict=True):
            interpreter.set_tensor(port["index"], _stored(value, port))
        interpreter.invoke()
        results.append([_real(interpreter, port) for port in interpreter.get_output_details()])
    return [np.stack(output) for output in zip(*results, strict=True)]


def _column(data, name):
    short = name.removeprefix("serving_default_").removesuffix(":0")
    return data[next(key for key in (name, short, "x") if key in data)]


def _stored(value, port):
    scale, zero_point = port["quantization"]
    if scale:
        limits = np.iinfo(port["dtype"])
        value = np.clip(np.round(value / scale) + zero_point, limits.min, limits.max)
    return np.asarray(value, port["dtype"]).reshape(port["shape"])


def _real(interpreter, port):
    scale, zero_point = port["quantization"]
    value = interpreter.get_tensor(port["index"])
    return (value.astype(np.float64) - zero_point) * scale if scale else value


def sqnr(expected, actual):
    expected = np.asarray(expected, np.float64)
    error = np.square(expected - actual).sum()
    return 10 * math.log10(np.square(expected).sum() / error) if error else math.inf


def worst_sqnr(source, exported, data, kernel_sets=KERNELS, reset=True):
    """Over every real-valued output and kernel set.

    On the builtin kernels the source gets memory for each tensor, since LiteRT's sharing of it can
    corrupt a float model too.
    """
    return min(
        sqnr(expected, actual)
        for kernels in kernel_sets
        for expected, actual in zip(
            run(source, data, kernels, reset, share_memory=kernels == "xnnpack"),
            run(exported, data, kernels, reset),
            strict=True,
        )
        if expected.dtype.kind == "f"
    )


def unpack(path):
    """The file as the schema's own objects."""
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def operator_kinds(path):
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    model = unpack(path)
    return [
        names[model.operatorCodes[operator.opcodeIndex].builtinCode]
        for subgraph in model.subgraphs
        for operator in subgraph.operators or []
    ]
