"""What the model is for, and which samples judge it."""

from dataclasses import dataclass

from quantlens.recipe.kinds import Choice
from quantlens.recipe.settings.declare import declare
from quantlens.recipe.settings.task_kinds import Name, Number, Numbers

# Each is a file in `metrics/tasks`. With task=auto, the first that finds a clue is taken.
TASK_NAMES = (
    "language_model",
    "detection",
    "keypoints",
    "segmentation",
    "image",
    "classification",
    "embedding",
    "regression",
)


@dataclass(frozen=True)
class TaskSettings:
    task: str = declare(
        "auto",
        Choice(("auto", *TASK_NAMES)),
        "Task",
        "How the outputs are read when an export is judged. auto finds it from the metadata, the "
        "last operators, the shapes and the outputs' values.",
        group="task",
    )
    task_output: str = declare(
        "auto",
        Name(),
        "Output",
        "The only output to judge, by name or by position from 0.",
        group="task",
    )
    task_threshold: float | str = declare(
        "auto",
        Number(0, 1, or_auto=True),
        "Threshold",
        "The probability from which a box, a label, a point or a pixel counts as found.",
        group="task",
    )
    task_strides: tuple[float, ...] = declare(
        (),
        Numbers(whole=True),
        "Strides",
        "Those of a detector's grids, in the order of its anchors.",
        group="task",
    )
    task_anchors_per_cell: tuple[float, ...] = declare(
        (),
        Numbers(whole=True),
        "Anchors a cell",
        "How many anchors a cell has, at each stride.",
        group="task",
    )
    task_anchors: tuple[float, ...] = declare(
        (),
        Numbers(),
        "Anchors",
        "The width and height of each anchor of a raw YOLOv5 head, in pixels, finest grid first.",
        group="task",
    )
    hold_out: float | str = declare(
        0.25,
        Number(0, 0.5),
        "Hold out",
        "The share of the data that judges the export and is not calibrated on, unless there is "
        "test data. 0 calibrates on it all.",
        group="task",
    )
