"""Reading a model and its data, off the UI thread."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from quantlens.errors import InputError
from quantlens.history import History
from quantlens.recipe import Settings
from quantlens.task import Task
from quantlens.workspace import Workspace
from quantlens_gui.state.sources import Sources
from quantlens_gui.state.view import Request, View
from quantlens_gui.state.view_maker import ViewMaker


class Opened(NamedTuple):
    sources: Sources
    maker: ViewMaker
    view: View
    refusal: InputError | None  # Of the data. The model is still worth showing.


def open_model(sources: Sources, history: History, task: Task) -> Opened:
    workspace, refusal = Workspace(sources.model, None, sources.stats), None
    try:
        workspace = with_data(workspace, sources.data, history.recipe.settings)
    except InputError as error:
        sources, refusal = replace(sources, data=None), error
    maker = ViewMaker(workspace)
    view = maker.first_view(Request(history, history.recipe, None), task)
    return Opened(sources, maker, view, refusal)


def with_data(workspace: Workspace, data: Path | None, settings: Settings) -> Workspace:
    """Raises if the samples do not fit the model."""
    other = workspace.with_data(data, workspace.stats)
    other.dataset(settings)
    return other
