"""Whether an export goes back into the bundle that its source came from."""

from pathlib import Path

from quantlens._util.errors import InputError
from quantlens.formats.bundles import ENDINGS, Bundle, bundle_of
from quantlens.graph import Graph

_MODEL_ENDINGS = (".tflite", ".lite")


def is_bundle_name(bundle: Bundle, target: Path) -> bool:
    """Any other name gets the model alone."""
    ending = target.suffix.lower()
    if ENDINGS.get(ending, bundle.format) != bundle.format:
        raise InputError(
            f"{bundle.source.path.name} is a .{bundle.format} bundle, and cannot be written as "
            f"{ending}. Give a name that ends in .{bundle.format}, or in .tflite for a model alone."
        )
    is_like_source = ending == bundle.source.path.suffix.lower() and ending not in _MODEL_ENDINGS
    return ending in ENDINGS or is_like_source


def bundle_to_write(source: Graph, target: Path) -> Bundle | None:
    bundle = bundle_of(source)
    return bundle if bundle and is_bundle_name(bundle, target) else None
