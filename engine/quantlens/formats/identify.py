"""Telling a model's format from its bytes, and saying what a foreign file is."""

import zipfile
from pathlib import Path

from quantlens._util.errors import InputError
from quantlens.formats.attachments import ZIP_ERRORS
from quantlens.formats.schema import IDENTIFIERS

HEAD_BYTES = 64

_KERAS = (
    "a Keras model. Convert it to a float .tflite first: "
    "tf.lite.TFLiteConverter.from_keras_model(model).convert(), with no optimizations"
)
_SAVED_MODEL = (
    "a TensorFlow model. Convert it to a float .tflite first: "
    "tf.lite.TFLiteConverter.from_saved_model(folder).convert(), with no optimizations"
)
_ONNX = "an ONNX model. Convert it to a float .tflite first: onnx2tf -i model.onnx"
_PYTORCH = (
    "a PyTorch file. Convert the model to a float .tflite first: "
    'litert_torch.convert(model.eval(), sample_inputs).export("model.tflite")'
)
_ARRAYS = "a file of NumPy arrays. Give it as the data, beside a .tflite or .circle model"
_LFS = "a Git LFS pointer, not the model itself. Fetch the model with: git lfs pull"

_BY_START = {
    b"\x89HDF": _KERAS,
    b"\x80\x02\x8a\x0a": _PYTORCH,
    b"\x93NUMPY": _ARRAYS,
    b"version https://git-lfs": _LFS,
}
_BY_MEMBER = {"model.weights.h5": _KERAS, "data.pkl": _PYTORCH, ".npy": _ARRAYS}
_BY_ENDING = {
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _KERAS),
    **dict.fromkeys((".pt", ".pth", ".pt2", ".pte", ".safetensors"), _PYTORCH),
    ".onnx": _ONNX,
    ".pb": _SAVED_MODEL,
}


def identify(path: Path, head: bytes) -> str:
    """The format of a file that starts with `head`; a foreign file is refused."""
    for format, identifier in IDENTIFIERS.items():
        if head[4:8] == identifier:
            return format
    if not head:
        raise InputError(f"{path} is empty. Export or download the model again.")
    if known := _foreign_kind(path, head):
        raise InputError(f"{path} is {known}")
    if len(head) < 8:
        raise InputError(f"{path} is cut short: too small to be a model. Copy or export it again.")
    if path.suffix.lower() in (".litertlm", ".task"):
        raise InputError(
            f"{path} is damaged, or no {path.suffix} bundle: it does not start as one does. "
            "Download or export it again."
        )
    raise InputError(
        f"{path} is not a .tflite or .circle model: it lacks their identifier. "
        "Choose a model in one of those formats."
    )


def no_file_error(path: Path) -> InputError:
    if not path.is_dir():
        return InputError(f"{path} is a pipe or a device. Save the model as a file.")
    if (path / "saved_model.pb").exists():
        return InputError(f"{path} is {_SAVED_MODEL}")
    return InputError(f"{path} is a folder. Choose a .tflite or .circle file.")


def _foreign_kind(path: Path, head: bytes) -> str | None:
    kinds = [kind for start, kind in _BY_START.items() if head.startswith(start)]
    if head.startswith(b"PK"):
        members = zip_members(path)
        kinds += [kind for end, kind in _BY_MEMBER.items() if any(m.endswith(end) for m in members)]
    if path.suffix.lower() in _BY_ENDING:
        kinds.append(_BY_ENDING[path.suffix.lower()])
    # ONNX has no magic number, but opens with its version field and then its producer or graph.
    if head[0] == 0x08 and head[2:3] in (b"\x12", b"\x3a"):
        kinds.append(_ONNX)
    return kinds[0] if kinds else None


def zip_members(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except ZIP_ERRORS:
        return []
