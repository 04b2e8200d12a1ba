"""Builds and runs bundles with their makers' packages, each in an environment of its own.

Usage: bundles_worker.py COMMAND ARGUMENT...  A command that runs a bundle prints JSON.
"""

import json
import sys
import zipfile
from pathlib import Path

_PROMPTS = (
    "The capital of France is",
    "Once upon a time, there was",
    "To make tea, first",
    "Water boils at",
)
_POSE_MODELS = {  # Where each is in the wheel, and the mean and deviation of its pixels.
    "pose_detector.tflite": ("pose_detection/pose_detection.tflite", 127.5, 127.5),
    "pose_landmarks_detector.tflite": ("pose_landmark/pose_landmark_full.tflite", 0, 255),
}


def build_task(wheel: str, target: str) -> None:
    from mediapipe.tasks.python.metadata.metadata_writers import model_asset_bundle_utils

    with zipfile.ZipFile(wheel) as archive:
        models = {
            name: _with_metadata(archive.read(f"mediapipe/modules/{path}"), mean, std)
            for name, (path, mean, std) in _POSE_MODELS.items()
        }
    model_asset_bundle_utils.create_model_asset_bundle(models, target)


def _with_metadata(content: bytes, mean: float, std: float) -> bytes:
    """The Tasks API takes a model's normalization from its metadata."""
    import flatbuffers
    import numpy as np
    from mediapipe.tasks.metadata import metadata_schema_py_generated as meta
    from mediapipe.tasks.metadata import schema_py_generated as schema

    def made(kind, **fields):
        vars(value := kind()).update(fields)
        return value

    def packed(value, identifier):
        builder = flatbuffers.Builder()
        builder.Finish(value.Pack(builder), identifier)
        return bytes(builder.Output())

    model = schema.ModelT.InitFromObj(schema.Model.GetRootAs(content))
    unit = made(
        meta.ProcessUnitT,
        optionsType=meta.ProcessUnitOptions.NormalizationOptions,
        options=made(meta.NormalizationOptionsT, mean=[mean], std=[std]),
    )
    subgraph = made(
        meta.SubGraphMetadataT,
        inputTensorMetadata=[made(meta.TensorMetadataT, processUnits=[unit])],
        outputTensorMetadata=[meta.TensorMetadataT() for _ in model.subgraphs[0].outputs],
    )
    metadata = packed(made(meta.ModelMetadataT, subgraphMetadata=[subgraph]), b"M001")
    model.metadata = [made(schema.MetadataT, name="TFLITE_METADATA", buffer=len(model.buffers))]
    model.buffers.append(made(schema.BufferT, data=np.frombuffer(metadata, np.uint8)))
    return packed(model, b"TFL3")


def find_poses(bundle: str, folder: str) -> None:
    import mediapipe
    from mediapipe.tasks.python import BaseOptions, vision

    options = vision.PoseLandmarkerOptions(BaseOptions(bundle))
    with vision.PoseLandmarker.create_from_options(options) as landmarker:
        photos = map(mediapipe.Image.create_from_file, map(str, sorted(Path(folder).iterdir())))
        found = [landmarker.detect(each).pose_landmarks for each in photos]
    print(json.dumps([[[at.x, at.y] for pose in each for at in pose] for each in found]))


def build_litertlm(model: str, tokenizer: str, target: str) -> None:
    from litert_lm_builder import litertlm_builder
    from litert_lm_builder.runtime.proto import llm_metadata_pb2

    metadata, metadata_path = llm_metadata_pb2.LlmMetadata(), Path(target).with_suffix(".pb")
    metadata.stop_tokens.add().token_ids.ids.append(0)
    metadata.llm_model_type.generic_model.SetInParent()
    metadata_path.write_bytes(metadata.SerializeToString())
    builder = litertlm_builder.LitertLmFileBuilder()
    builder.add_llm_metadata(str(metadata_path))
    builder.add_hf_tokenizer(tokenizer)
    builder.add_tflite_model(model, litertlm_builder.TfLiteModelType.PREFILL_DECODE)
    with Path(target).open("wb") as stream:
        builder.build(stream)


def generate(bundle: str) -> None:
    import litert_lm

    greedy, texts = litert_lm.SamplerConfig(top_k=1, top_p=1.0, temperature=1.0), {}
    with litert_lm.Engine(bundle, cache_dir=":nocache", max_num_tokens=256) as engine:
        for prompt in _PROMPTS:
            with engine.create_session(
                apply_prompt_template=False, max_output_tokens=12, sampler_config=greedy
            ) as session:
                session.run_prefill([prompt])
                texts[prompt] = session.run_decode().texts[0]
    print(json.dumps(texts))


if __name__ == "__main__":
    commands = build_task, find_poses, build_litertlm, generate
    {each.__name__: each for each in commands}[sys.argv[1]](*sys.argv[2:])
