"""Opening and saving: the dialogs, dropped files, and the question before tuning is lost."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from quantlens._util.errors import QuantlensError
from quantlens.data.load import DATA_ENDINGS
from quantlens.recipe import Recipe, read_recipe, recipe_to_toml
from quantlens_gui.panels.data_dialog import DataDialog
from quantlens_gui.state.document import Document
from quantlens_gui.state.sources import DataPaths, Sources
from quantlens_gui.state.store import Backup, Store
from quantlens_resources import DETECTOR, EXAMPLE_DATA, EXAMPLE_MODEL, FOLDER

MODELS = "Models (*.tflite *.circle *.litertlm *.task *.lite *.bin);;All files (*)"

_RECIPES = "Recipes (*.toml);;All files (*)"


class Files:
    def __init__(self, window: QWidget, document: Document, store: Store) -> None:
        self._window, self._document, self._store = window, document, store
        self.data_dialog: DataDialog | None = None

    def beside_model(self, ending: str) -> Path:
        """A name to suggest. The example's folder belongs to the installation."""
        model = self._document.sources.model_file
        return self._folder / (model.stem + ending)

    def open(self, sources: Sources) -> None:
        """A model that comes alone gets the data that it had last time, read as it was then."""
        last, reading = self._store.recall(sources.model)
        if sources == Sources(sources.model):
            sources = sources.with_data(last.data_paths)
        recipe = self._read_recipe(sources.recipe) if sources.recipe else Recipe()
        if not sources.recipe and any(last.data_paths) and sources.data_paths == last.data_paths:
            recipe = reading
        if recipe and self.may_discard():
            self._document.open(sources, recipe)

    def open_example(self) -> None:
        self.open(Sources(EXAMPLE_MODEL, EXAMPLE_DATA))

    def open_detector(self) -> None:
        """It opens on the plain plan, so that there is something to repair."""
        if self.may_discard():
            sources = Sources(DETECTOR.model, DETECTOR.data, labels=DETECTOR.labels)
            self._document.open(sources, Recipe().with_settings({"effort": "fast"}))

    def open_dropped(self, paths: Sequence[Path]) -> None:
        """A model, data and a recipe, in any order and any combination."""
        data = [path for path in paths if path.suffix.lower() in DATA_ENDINGS or path.is_dir()]
        recipes = [path for path in paths if path.suffix.lower() == ".toml"]
        models = [path for path in paths if path not in data and path not in recipes]
        if models or not self._document.is_open:
            model = (models or paths)[0]  # If it is none, the engine says what it is.
            data, recipes = ([path for path in each if path != model] for each in (data, recipes))
            self.open(Sources(model, next(iter(data), None), next(iter(recipes), None)))
            return
        if recipes:
            self.use_recipe(recipes[0])
        if data:
            self._document.set_data(self._document.sources.data_paths.with_samples(data[0]))

    def recover(self, backup: Backup) -> None:
        if self.may_discard():
            self._document.open(backup.sources, backup.recipe, saved=Recipe())

    def choose_model(self) -> None:
        if path := self.ask_to_open("Open model", MODELS):
            self.open(Sources(path))

    def choose_data(self, paths: DataPaths | None = None) -> DataDialog:
        """The dialog starts with these paths, or else with those in use."""
        if self.data_dialog is None:
            paths = paths or self._document.sources.data_paths
            self.data_dialog = DataDialog(self._window, self._document, paths, self._folder)
            self.data_dialog.finished.connect(self._forget_dialog)
            self.data_dialog.open()
        return self.data_dialog

    def choose_folder(self) -> None:
        self.choose_data().paths.choose_folder("data")

    def choose_recipe(self) -> None:
        if path := self.ask_to_open("Open recipe", _RECIPES):
            self.use_recipe(path)

    def use_recipe(self, path: Path) -> None:
        """One undo step, so nothing is lost."""
        if recipe := self._read_recipe(path):
            self._document.edit(recipe)
            self._document.mark_saved(path, recipe)

    def save_recipe(self, ask: bool = False) -> bool:
        path, recipe = self._document.sources.recipe, self._document.recipe
        if ask or path is None:
            path = self.ask_to_save("Save recipe", path or self.beside_model(".toml"), _RECIPES)
        if path is None:
            return False
        try:
            self._document.workspace.writer.for_recipe().write_text(path, recipe_to_toml(recipe))
        except QuantlensError as error:
            self._document.failed.emit(error)
            return False
        self._document.mark_saved(path, recipe)
        return True

    def may_discard(self) -> bool:
        if not self._document.unsaved:
            return True
        buttons = QMessageBox.StandardButton
        answer = self.ask(
            "Unsaved tuning",
            f"Save the recipe for {self._document.sources.model.name}? If not, its edits are lost.",
            buttons.Save | buttons.Discard | buttons.Cancel,
        )
        return answer == buttons.Discard or (answer == buttons.Save and self.save_recipe())

    def may_replace(self, path: Path) -> bool:
        buttons = QMessageBox.StandardButton
        question = f"{path.name} already exists. Replace it?"
        return self.ask("Replace file", question, buttons.Yes | buttons.Cancel) == buttons.Yes

    def ask(self, title: str, question: str, buttons: QMessageBox.StandardButton) -> int:
        box = QMessageBox(QMessageBox.Icon.Question, title, question, buttons, self._window)
        box.setTextFormat(Qt.TextFormat.PlainText)
        answer = box.exec()
        box.deleteLater()
        return answer

    def ask_to_open(self, title: str, kinds: str) -> Path | None:
        path, _ = QFileDialog.getOpenFileName(self._window, title, str(self._folder), kinds)
        return Path(path) if path else None

    def ask_to_save(self, title: str, suggestion: Path, kinds: str) -> Path | None:
        path, _ = QFileDialog.getSaveFileName(self._window, title, str(suggestion), kinds)
        return Path(path) if path else None

    def _forget_dialog(self) -> None:
        self.data_dialog = None

    @property
    def _folder(self) -> Path:
        model = self._document.sources.model_file.absolute() if self._document.is_open else FOLDER
        return Path.cwd() if model.is_relative_to(FOLDER) else model.parent

    def _read_recipe(self, path: Path) -> Recipe | None:
        try:
            recipe = read_recipe(path)
            recipe.check()
        except QuantlensError as error:
            self._document.failed.emit(error)
            return None
        return recipe
