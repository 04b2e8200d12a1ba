"""Numbered inputs. The same seeds and number always give the same input and the same steps."""

from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.mutants import recipes, statistics
from benchmarks.mutants.models import ModelSeed
from benchmarks.mutants.uses import use_model, use_recipe
from quantlens._util.errors import InputError, JobError
from quantlens._util.progress import Progress
from quantlens.recipe import Recipe, read_recipe
from quantlens.workspace import Workspace

# The percentage of the inputs that each kind gets.
KINDS = {
    "model bytes": 30,
    "model fields": 35,
    "recipe text": 8,
    "recipe values": 12,
    "statistics bytes": 5,
    "statistics fields": 10,
}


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
        self._folder = folder

    def mutant(self, number: int, kinds: Iterable[str] = KINDS) -> Mutant:
        random = Random(number)
        (kind,) = random.choices(list(kinds), [KINDS[each] for each in kinds])
        makers = {"model": self._model, "recipe": self._recipe, "statistics": self._statistics}
        return makers[kind.split()[0]](kind, random)

    def _model(self, kind: str, random: Random) -> Mutant:
        seed = _pick(self._seeds, random)
        change = seed.with_bytes_changed if kind == "model bytes" else seed.with_fields_changed
        path = self._saved(seed.graph.format, change(random))
        return Mutant(kind, seed.path, path, lambda: use_model(path, seed.data, random))

    def _recipe(self, kind: str, random: Random) -> Mutant:
        seed = _pick(self._seeds, random)
        write = recipes.with_text_changed if kind == "recipe text" else recipes.with_values_changed
        path = self._saved("toml", write(seed.graph, random))

        def use() -> str:
            recipe = read_recipe(path)
            return use_recipe(Workspace(seed.path), recipe, self._folder, random)

        return Mutant(kind, seed.path, path, use)

    def _statistics(self, kind: str, random: Random) -> Mutant:
        seed = _pick([each for each in self._seeds if each.data], random)
        sound = self._folder / f"seed_{self._seeds.index(seed)}.npz"
        if not sound.exists():
            Workspace(seed.path, seed.data).save_statistics(Recipe(), sound, Progress())
        is_bytes = kind == "statistics bytes"
        change = statistics.with_bytes_changed if is_bytes else statistics.with_fields_changed
        path = self._saved("npz", change(sound, random))

        def use() -> str:
            workspace = Workspace(seed.path, stats=random.choice(([path], [path, sound])))
            return use_recipe(workspace, recipes.sound_recipe(random), self._folder, random)

        return Mutant(kind, seed.path, path, use)

    def _saved(self, ending: str, content: bytes) -> Path:
        path = self._folder / f"mutant.{ending}"
        path.write_bytes(content)
        return path


def _pick(seeds: list[ModelSeed], random: Random) -> ModelSeed:
    """Each gets about the same time, so small ones get the most mutants."""
    return random.choices(seeds, [1 / max(seed.cost, 10) for seed in seeds])[0]
