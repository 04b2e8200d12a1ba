"""The cells of the table that compares recipes: the present one, the named and the tried."""

from collections.abc import Sequence
from typing import NamedTuple

from quantlens._util import text
from quantlens.recipe import SETTINGS, Recipe
from quantlens.search import Point
from quantlens_gui.state.named_recipes import NamedRecipe
from quantlens_gui.widgets.table_model import RIGHT, Column, Rows, Span

NAME, SIZE, AGREEMENT, SQNR, TIME, ARENA = range(6)


class RecipeRow(NamedTuple):
    key: str
    name: str
    recipe: Recipe | None = None  # None for a heading.
    point: Point | None = None
    is_present: bool = False
    named: NamedRecipe | None = None
    lack: str = ""  # Why it has no figures, unless they are on their way.
    misses_budget: bool = False


class RecipeRows(Rows):
    columns = (
        Column("Recipe"),
        Column("Size", "000 MB00", RIGHT),
        Column("Agreement", "Agreement0", RIGHT, "With the float model, from 0 to 100."),
        Column("SQNR", "00.0 dB0", RIGHT, "The signal to error of the worst output.", optional=1),
        Column("Time", "×0.0000", RIGHT, "Estimated, as a share of the source's."),
        Column("Arena", "000 kB00", RIGHT, "TFLite Micro's working memory."),
    )
    heading_columns = len(columns)

    def key(self, row: RecipeRow) -> str | None:
        return row.key if row.recipe else None

    def is_heading(self, row: RecipeRow) -> bool:
        return row.recipe is None

    def cell(self, row: RecipeRow, column: int) -> Sequence[Span]:
        if row.recipe is None:
            return [Span(row.name, "muted")] if column == NAME else ()
        if column == NAME:
            mark = (
                Span(icon="arrow-right-bold", tone="accent") if row.is_present else Span(width=14)
            )
            miss = [Span("misses it", "amber")] if row.misses_budget else []
            return mark, Span(row.name, bold=row.is_present), *miss
        if row.point is None:
            return [Span("–" if row.lack else "…", "muted")]
        return [Span(_figure(row.point, column))]

    def tip(self, row: RecipeRow, column: int) -> Sequence[str]:
        if row.recipe is None:
            return ()
        figures = row.point.description if row.point else row.lack
        return [row.name, description(row.recipe), figures]

    def copied(self, row: RecipeRow) -> Sequence[str | float]:
        if (point := row.point) is None:
            return [row.name]
        figures = point.bytes, point.agreement, point.sqnr, point.costs.time, point.costs.arena
        return [row.name, *("" if each is None else each for each in figures)]


def _figure(point: Point, column: int) -> str:
    if column == SIZE:
        return text.byte_size(point.bytes)
    if column == AGREEMENT:
        return "–" if point.agreement is None else f"{point.agreement:.1f}"
    if column == SQNR:
        return "–" if point.comparison.sqnr is None else text.decibels(point.sqnr)
    if column == TIME:
        return f"×{text.number(point.costs.time, 2)}"
    return "–" if point.costs.arena is None else text.byte_size(point.costs.arena)


def description(recipe: Recipe) -> str:
    """Its mode, the other settings that it states apart from those of the data, and its rules."""
    settings = recipe.settings
    stated = (each for each in settings.stated() if each.group not in ("mode", "data", "task"))
    parts = [
        f"{each.key}={SETTINGS[each.key].kind.text(settings.get(each.key))}" for each in stated
    ]
    rules = [text.count(len(recipe.rules), "rule")] if recipe.rules else []
    return ", ".join([settings.mode, *parts, *rules])
