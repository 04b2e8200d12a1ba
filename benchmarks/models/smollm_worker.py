"""Converts SmolLM2 with litert-torch's generative API. It runs in the `torch` environment.

Usage: smollm_worker.py CHECKPOINT TARGET PREFILL_LENGTH CACHE_LENGTH [for-litert-lm]
"""

import sys
from pathlib import Path

import ai_edge_litert.schema_py_generated


def convert(
    checkpoint: str, target: Path, prefill_length: int, cache_length: int, for_litert_lm: bool
) -> None:
    """LiteRT-LM needs the mask as an input, and the cache with its heads first."""
    # The generative API takes only the file schema from TensorFlow, and LiteRT has the same one.
    sys.modules["tensorflow.lite.python"] = ai_edge_litert
    from litert_torch.generative.examples.smollm import smollm
    from litert_torch.generative.layers import kv_cache
    from litert_torch.generative.utilities import converter, export_config

    config = export_config.ExportConfig()
    if for_litert_lm:
        config.mask_as_input, config.kvcache_layout = True, kv_cache.KV_LAYOUT_TRANSPOSED
    written = converter.convert_to_tflite(
        smollm.build_model_v2(checkpoint, mask_cache_size=0 if for_litert_lm else cache_length),
        output_path=str(target.parent),
        output_name_prefix="converting",
        prefill_seq_len=prefill_length,
        kv_cache_max_len=cache_length,
        quantize="none",
        export_config=config,
    )
    Path(written).replace(target)


if __name__ == "__main__":
    convert(
        sys.argv[1], Path(sys.argv[2]), *map(int, sys.argv[3:5]), "for-litert-lm" in sys.argv[5:]
    )
