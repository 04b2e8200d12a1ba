"""Labels that lie beside a folder of images: boxes and masks."""

from pathlib import Path

from quantlens._util.errors import InputError
from quantlens.data.annotations.coco import CocoFile
from quantlens.data.annotations.folder import LabelFolder
from quantlens.data.annotations.values import IGNORED, Annotations, Boxes, placed_mask

__all__ = ["IGNORED", "Annotations", "Boxes", "placed_mask", "read_annotations"]


def read_annotations(path: Path) -> Annotations:
    """A folder of YOLO text files or PNG masks, named like the images, or a COCO JSON file."""
    if path.is_dir():
        return LabelFolder(path)
    if not path.exists():
        raise InputError(f"There are no labels at {path}. Check the path.")
    if path.suffix.lower() != ".json":
        raise InputError(
            f"Cannot read labels from {path}. Give a folder of YOLO text files or PNG masks, "
            "named like the images, or a COCO JSON file."
        )
    return CocoFile(path)
