"""Runs litert-quantizer as its manual shows. Needs its environment.

Arguments: the model and the file to write; for int8 also an .npz file with samples `x`, and the
name of the input that they are for. It prints the seconds of calibrating and of quantizing.
"""

# mypy: disable-error-code="import-not-found"

import json
import sys
import time

import numpy as np
from litert_quantizer import Quantizer, recipe


def main(model: str, output: str, samples: str = "", input: str = "") -> None:
    quantizer = Quantizer(model, recipe.static_wi8_ai8() if samples else recipe.dynamic_wi8_afp32())
    started, ranges = time.perf_counter(), None
    if samples:
        inputs = [{input: sample} for sample in np.load(samples)["x"]]
        ranges = quantizer.calibrate({"serving_default": inputs})
    calibrated = time.perf_counter()
    result = quantizer.quantize(ranges, enable_progress_bar=False, enable_progress_report=False)
    seconds = {"calibrating": calibrated - started, "quantizing": time.perf_counter() - calibrated}
    result.export_model(output, overwrite=True)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
