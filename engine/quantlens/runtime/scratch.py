"""Files for the runtime to load."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Self

from quantlens.errors import JobError
from quantlens.formats import write_model
from quantlens.formats.circle import as_tflite
from quantlens.graph import Graph
from quantlens.task import Task


class Scratch:
    """Enter this before a `Child`, so that the child has let go of the files when they go."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._folder = tempfile.TemporaryDirectory(prefix="quantlens-", ignore_cleanup_errors=True)
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def runnable(self, graph: Graph) -> Path:
        """The graph as a .tflite file: its own, if it is one."""
        if graph.source and graph.format == "tflite":
            graph.source.open().close()
            return graph.source.path
        self._count += 1
        path = Path(self._folder.name, f"{self._count}.tflite")
        try:
            write_model(replace(as_tflite(graph), attachments=None), path, self._task)
        except OSError as error:
            raise JobError(
                f"Cannot write a working copy of the model in {path.parent}: {error.strerror}. "
                "Make room there, or point TMPDIR elsewhere."
            ) from error
        return path
