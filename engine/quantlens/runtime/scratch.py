"""Files for the runtime to load."""

from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Self

from quantlens._util.errors import JobError
from quantlens._util.progress import Progress
from quantlens._util.temporary import needing_room, private_folder
from quantlens.formats import write_model
from quantlens.formats.circle import as_tflite
from quantlens.graph import Graph, SourceFile, SourcePart


class Scratch:
    """Enter this before a `Child`, so that the child has let go of the files when they go."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._stack = ExitStack()
        self._numbers = count()
        self._lent: set[SourceFile] = set()

    def __enter__(self) -> Self:
        self._folder = self._stack.enter_context(private_folder())
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stack.close()
        # LiteRT maps a source. If that changed meanwhile, a result is void and a crash explained.
        if error is None or isinstance(error, JobError):
            for source in self._lent:
                source.open().close()

    def runnable(self, graph: Graph) -> Path:
        """The graph as a .tflite file: its own, if it is one."""
        if graph.source and graph.format == "tflite" and not isinstance(graph.source, SourcePart):
            graph.source.open().close()
            self._lent.add(graph.source)
            return graph.source.path
        path = self._folder / f"{next(self._numbers)}.tflite"
        with needing_room():
            write_model(replace(as_tflite(graph), attachments=None), path, self._progress)
        return path
