"""Running files on LiteRT directly, with none of the engine in between."""

import math

import flatbuffers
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


def call(path, calls, kernels="xnnpack"):
    """The outputs by name of each (signature, inputs by name), in turn, on one interpreter."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=KERNELS[kernels])
    return [interpreter.get_signature_runner(key)(**inputs) for key, inputs in calls]


def sqnr_of_calls(source, exported, calls):
    """The worst over the kernel sets, with all the outputs of all the calls taken together."""

    def joined(path, kernels):
        results = call(path, calls, kernels)
        return np.concatenate([each[name].ravel() for each in results for name in sorted(each)])

    return min(sqnr(joined(source, kernels), joined(exported, kernels)) for kernels in KERNELS)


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


def pack(model, path, identifier=b"TFL3"):
    """Write the schema's own objects, as other tools do."""
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), identifier)
    path.write_bytes(builder.Output())
    return path


def _plain(value):
    if isinstance(value, list | np.ndarray):
        return [_plain(each) for each in value] or None
    if hasattr(value, "__dict__"):
        fields = {name: _plain(each) for name, each in vars(value).items()}
        return {name: each for name, each in fields.items() if each is not None}
    return value


def contents(path):
    """Everything in the file, with buffers and operator codes in place of their numbers."""
    model = unpack(path)
    buffers = [None if each.data is None else bytes(each.data) or None for each in model.buffers]
    unnamed = [] if model.metadataBuffer is None else model.metadataBuffer
    model.metadataBuffer = [buffers[index] for index in unnamed]
    for entry in model.metadata or []:
        entry.buffer = buffers[entry.buffer]
    listed = model.operatorCodes
    codes = [
        (max(each.builtinCode, each.deprecatedBuiltinCode), each.customCode) for each in listed
    ]
    versions = {}  # A code that is listed twice counts at its higher version.
    for code, each in zip(codes, listed, strict=True):
        versions[code] = max(each.version, versions.get(code, 0))
    for subgraph in model.subgraphs:
        for tensor in subgraph.tensors or []:
            tensor.buffer = buffers[tensor.buffer]
            if _plain(tensor.quantization) == _plain(schema.QuantizationParametersT()):
                tensor.quantization = None
        for operator in subgraph.operators or []:
            code = codes[operator.opcodeIndex]
            operator.opcodeIndex = code, versions[code]
    model.buffers = model.operatorCodes = None
    return _plain(model)


def operator_kinds(path):
    names = {code: name for name, code in vars(schema.BuiltinOperator).items()}
    model = unpack(path)
    return [
        names[model.operatorCodes[operator.opcodeIndex].builtinCode]
        for subgraph in model.subgraphs
        for operator in subgraph.operators or []
    ]
