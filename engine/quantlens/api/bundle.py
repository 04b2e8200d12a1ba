"""A bundle of models, for scripts and notebooks."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from quantlens._util.errors import InputError
from quantlens._util.progress import Progress
from quantlens.api.arguments import PathLike, as_path, as_samples, as_source
from quantlens.api.results import Export
from quantlens.data import DataSource
from quantlens.formats.bundles import read_bundle
from quantlens.recipe import Recipe, read_recipe
from quantlens.runtime.pool import reusing_processes
from quantlens.search.whole_bundle import export_bundle
from quantlens.workspace import Workspace


class Bundle:
    """A .litertlm or .task file. To tune one of its models, give `Session` that model's path."""

    def __init__(self, path: PathLike) -> None:
        if not (bundle := read_bundle(source := as_source(path, "path"))):
            raise InputError(f"{source} is no .litertlm or .task bundle. Check the path.")
        self._bundle = bundle
        self._warnings: Sequence[str] = ()

    @property
    def models(self) -> Mapping[str, Path]:
        """Each model's name, and its path, which leads through the bundle."""
        return {each.name: each.source.path for each in self._bundle.models}

    @property
    def warnings(self) -> Sequence[str]:
        """Why the last export left a model unchanged, or quantized it without the data."""
        return self._warnings

    def export(
        self,
        path: PathLike,
        data: DataSource | None = None,
        *,
        recipe: PathLike | None = None,
        check: bool = True,
        **settings: object,
    ) -> Mapping[str, Export]:
        """Quantize all the models with one recipe. Returns those that were, by name."""
        recipe_path = None if recipe is None else as_source(recipe, "recipe")
        chosen = (read_recipe(recipe_path) if recipe_path else Recipe()).with_settings(settings)
        chosen.check()
        samples = as_samples(data)
        if isinstance(samples, Iterator):
            samples = list(samples)  # Each model reads them, and a generator runs only once.

        def open_model(model: Path) -> tuple[Recipe, Workspace]:
            return chosen, Workspace(model, samples).also_reading(recipe=recipe_path)

        with reusing_processes():
            done = export_bundle(self._bundle, open_model, as_path(path, "path"), check, Progress())
        self._warnings = done.warnings
        return {name: Export._of(each) for name, each in done.exports.items()}
