"""Running files on TFLite Micro and through Vela directly, with none of the engine in between."""

import os
from importlib.util import find_spec

import numpy as np
import pytest

from support import litert


def _needs(module):
    """CI installs both packages, so there a missing one fails."""
    missing = find_spec(module) is None and not os.environ.get("CI")
    return pytest.mark.skipif(missing, reason=f"{module} is not installed")


needs_micro, needs_vela = _needs("tflite_micro"), _needs("ethosu")


def run_on_micro(path, samples, arena=2**24):
    """The first output as reals, for a model of one input."""
    from tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(path), arena_size=arena)
    input, output = interpreter.get_input_details(0), interpreter.get_output_details(0)
    results = []
    for sample in samples:
        interpreter.reset()
        interpreter.set_input(_stored(sample, input), 0)
        interpreter.invoke()
        results.append(interpreter.get_output(0).copy())
    scale, zero_point = _params(output)
    return (np.stack(results, dtype=float) - zero_point) * scale if scale else np.stack(results)


def _stored(value, port):
    scale, zero_point = _params(port)
    if scale:
        limits = np.iinfo(port["dtype"])
        value = np.clip(np.round(value / scale) + zero_point, limits.min, limits.max)
    return np.asarray(value, port["dtype"]).reshape(port["shape"])


def _params(port):
    params = port["quantization_parameters"]
    return (params["scales"][0], params["zero_points"][0]) if len(params["scales"]) else (0, 0)


def left_on_cpu(path, accelerator="ethos-u55-128"):
    """The kinds of the operators that Vela's result holds beside its own, sorted."""
    from ethosu.vela import vela

    arguments = [str(path), "--accelerator-config", accelerator, "--output-dir", str(path.parent)]
    assert vela.main(arguments) == 0
    model = litert.unpack(path.with_name(f"{path.stem}_vela.tflite"))
    names = {code: name for name, code in vars(litert.schema.BuiltinOperator).items()}
    kinds = [
        each.customCode.decode()
        if each.customCode
        else names[max(each.builtinCode, each.deprecatedBuiltinCode)]
        for each in model.operatorCodes
    ]
    used = (kinds[each.opcodeIndex] for part in model.subgraphs for each in part.operators or ())
    return sorted(kind for kind in used if kind != "ethos-u")


class Devices:
    """For a child process, since both can crash."""

    vela = staticmethod(left_on_cpu)
    on_litert = staticmethod(litert.run)

    def run(self, path, inputs):
        """The first output on Micro, and then on each of LiteRT's kernel sets."""
        from tflite_micro import runtime

        micro = runtime.Interpreter.from_file(str(path), arena_size=2**29)
        stored = [_stored(value, micro.get_input_details(at)) for at, value in enumerate(inputs)]
        for at, value in enumerate(stored):
            micro.set_input(value, at)
        micro.invoke()
        results = [micro.get_output(0)]
        for kernels in litert.KERNELS.values():
            other = litert.Interpreter(str(path), experimental_op_resolver_type=kernels)
            other.allocate_tensors()
            for port, value in zip(other.get_input_details(), stored, strict=True):
                other.set_tensor(port["index"], value)
            other.invoke()
            results.append(other.get_tensor(other.get_output_details()[0]["index"]))
        zero_point = _params(micro.get_output_details(0))[1]
        return [each.ravel().astype(float) - zero_point for each in results]
