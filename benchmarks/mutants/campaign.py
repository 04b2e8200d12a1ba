"""Numbered inputs. The same seeds and number always give the same input and the same steps."""

from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.mutants import recipes
from benchmarks.mutants.models import ModelSeed
from benchmarks.mutants.uses import use_model, use_recipe
from quantlens.errors import InputError, JobError
from quantlens.recipe import read_recipe
from quantlens.workspace import Workspace

KINDS = {"model bytes": 30, "model fields": 35, "recipe values": 12, "recipe text": 8}


class Mutant(NamedTuple):
    kind: str
    seed: Path
    path: Path
    use: Callable[[], str]

    def outcome(self) -> str:
        """Anything raised is a fault of the product."""
        try:
            return self.use()
        except (InputError, JobError):
            return "refused"


class Campaign:
    def __init__(self, models: Iterable[Path], folder: Path) -> None:
        self._seeds = [ModelSeed(path) for path in models]
        # Each seed gets about the same time, so small ones get the most mutants.
        self._weights = [1 / max(seed.cost, 10) for seed in self._seeds]
        self._folder = folder

    def mutant(self, number: int, kinds: Iterable[str] = KINDS) -> Mutant:
        random = Random(number)
        (kind,) = random.choices(list(kinds), [KINDS[each] for each in kinds])
        (seed,) = random.choices(self._seeds, self._weights)
        if kind.startswith("model"):
            path = self._folder / f"mutant.{seed.graph.format}"
            change = seed.with_bytes_changed if kind == "model bytes" else seed.with_fields_changed
            path.write_bytes(change(random))
            return Mutant(kind, seed.path, path, lambda: use_model(path, _data(seed.path), random))

        path = self._folder / "mutant.toml"
        write = recipes.with_text_changed if kind == "recipe text" else recipes.with_values_changed
        path.write_bytes(write(seed.graph, random))

        def use() -> str:
            recipe = read_recipe(path)
            return use_recipe(Workspace(seed.path), recipe, self._folder, random)

        return Mutant(kind, seed.path, path, use)


def _data(model: Path) -> Path | None:
    beside = model.with_suffix(".npz"), model.with_name("calibration.npz")
    return next((path for path in beside if path.exists()), None)
