"""Runs litert-quantizer, once for each of its methods for weights. Needs its environment.

Arguments: the model, an .npz file with the samples of each input by name, the weight bits, and a
folder. It writes NAME.tflite there for each method, and seconds.json.
"""

# mypy: disable-error-code="import-not-found"

import json
import sys
import time
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from litert_quantizer import Quantizer, calibrator, qtyping, recipe
from litert_quantizer.algorithm_manager import AlgorithmName
from litert_quantizer.utils import qsv_utils

_OPERATION = qtyping.TFLOperationName
_LAYERS = (_OPERATION.CONV_2D, _OPERATION.FULLY_CONNECTED)
_WEIGHT_METHODS = {
    "min-max": AlgorithmName.MIN_MAX_UNIFORM_QUANT,
    "OCTAV": AlgorithmName.OCTAV,
    "MSE": AlgorithmName.MSE,
}


def calibrate(model: str, columns: dict[str, Any]) -> Any:
    """With exact ranges: its default, a moving average, is up to 17 dB worse on the corpus."""
    update = qsv_utils.min_max_update
    mode = calibrator.CalibrationMode.CALIBRATION_PRESERVE_ALL_TENSORS
    interpreter = calibrator.CalibrationInterpreter(model, mode, qsv_update_func=update)
    runner = interpreter.get_signature_runner()
    for inputs in zip(*columns.values(), strict=True):
        runner(**dict(zip(columns, inputs, strict=True)))
    return interpreter.get_calibration_results()


def main(model: str, samples: str, bits: str, folder: str) -> None:
    started, seconds = time.perf_counter(), {}
    ranges = calibrate(model, dict(np.load(samples)))
    calibrating = time.perf_counter() - started
    for name, algorithm in _WEIGHT_METHODS.items():
        started = time.perf_counter()
        quantizer = Quantizer(model, recipe.static_wi8_ai8())
        for operation in _LAYERS:
            quantizer.add_static_config(".*", operation, 8, int(bits), algorithm_key=algorithm)
        for edge in _OPERATION.INPUT, _OPERATION.OUTPUT:  # They stay float, as ours do.
            quantizer.update_quantization_recipe(".*", edge, None, AlgorithmName.NO_QUANTIZE)
        result = quantizer.quantize(deepcopy(ranges), enable_progress_report=False)
        Path(folder, f"{name}.tflite").write_bytes(result.quantized_model)
        seconds[name] = calibrating + time.perf_counter() - started
    Path(folder, "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
