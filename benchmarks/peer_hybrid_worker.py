"""Runs litert-quantizer with integer weights and float activations. Needs its environment.

Arguments: the model, a pickled list of calls (a signature and its inputs by name), the weight bits,
the name of its algorithm, and the file to write. 4-bit weights are in blocks of 32.
"""

import pickle
import sys
from pathlib import Path

from litert_quantizer import Quantizer, calibrator, qtyping, recipe
from litert_quantizer.algorithm_manager import AlgorithmName

_CALIBRATED = ("GPTQ", "OSCAR")


def main(model: str, calls: str, bits: str, method: str, target: str) -> None:
    is_narrow = bits == "4"
    quantizer = Quantizer(
        model, recipe.dynamic_wi4b32_afp32() if is_narrow else recipe.dynamic_wi8_afp32()
    )
    sizes, operations = qtyping.QuantGranularity, qtyping.TFLOperationName
    granularity = sizes.BLOCKWISE_32 if is_narrow else sizes.CHANNELWISE
    layers = [operations.FULLY_CONNECTED]
    layers += [] if method in _CALIBRATED else [operations.EMBEDDING_LOOKUP]
    # Convolutions take no blocks, and would stay float.
    quantizer.add_dynamic_config(".*", operations.CONV_2D, 8)
    for layer in layers:
        quantizer.add_dynamic_config(".*", layer, int(bits), granularity, AlgorithmName[method])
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
