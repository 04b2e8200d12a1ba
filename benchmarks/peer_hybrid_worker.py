"""Runs litert-quantizer with integer weights and float activations. Needs its environment.

Arguments: the model, a pickled list of calls (a signature and its inputs by name), the weight bits,
the name of its algorithm, and the file to write. 4-bit weights are in blocks of 32.
"""

import pickle
import re
import sys
from pathlib import Path

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from litert_quantizer import Quantizer, calibrator, qtyping, recipe
from litert_quantizer.algorithm_manager import AlgorithmName

_CALIBRATED = ("GPTQ", "OSCAR")
_WIDEST_CALIBRATED = 8192


def _wide_outputs(model: str) -> list[str]:
    """Patterns for logits. Calibrating would keep a matrix of the vocabulary's size squared."""
    interpreter = Interpreter(model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    runners = map(interpreter.get_signature_runner, interpreter.get_signature_list())
    ports = (port for runner in runners for port in runner.get_output_details().values())
    return [re.escape(port["name"]) for port in ports if port["shape"][-1] > _WIDEST_CALIBRATED]


def main(model: str, calls: str, bits: str, method: str, target: str) -> None:
    is_narrow = bits == "4"
    quantizer = Quantizer(
        model, recipe.dynamic_wi4b32_afp32() if is_narrow else recipe.dynamic_wi8_afp32()
    )
    sizes, operations = qtyping.QuantGranularity, qtyping.TFLOperationName
    granularity = sizes.BLOCKWISE_32 if is_narrow else sizes.CHANNELWISE
    # Convolutions take no blocks, and would stay float.
    quantizer.add_dynamic_config(".*", operations.CONV_2D, 8)
    without_data = "OCTAV" if method in _CALIBRATED else method
    choices = [
        (".*", operations.EMBEDDING_LOOKUP, without_data),
        (".*", operations.FULLY_CONNECTED, method),
        *((name, operations.FULLY_CONNECTED, without_data) for name in _wide_outputs(model)),
    ]
    for pattern, operation, algorithm in choices:
        quantizer.add_dynamic_config(
            pattern, operation, int(bits), granularity, AlgorithmName[algorithm]
        )
    measured = None
    if method in _CALIBRATED:
        samples: dict[str, list[dict[str, object]]] = {}
        for signature, inputs in pickle.loads(Path(calls).read_bytes()):
            samples.setdefault(signature, []).append(inputs)
        measuring = calibrator.Calibrator(model, num_threads=1)
        measuring.calibrate(samples, quantizer._recipe_manager)  # It would skip this for OSCAR.
        measured = measuring.get_model_qsvs()
    result = quantizer.quantize(measured, enable_progress_report=False)
    Path(target).write_bytes(result.quantized_model)


if __name__ == "__main__":
    main(*sys.argv[1:])
