"""The Recipes tab: named recipes and those that a budget's search tried, as a table and a plot."""

from collections.abc import Iterator

from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut, QShowEvent, Qt
from PySide6.QtWidgets import QWidget

from quantlens._util.errors import QuantlensError
from quantlens.recipe import Recipe
from quantlens_gui.panels.budget import BudgetForm
from quantlens_gui.panels.recipe_rows import ARENA, RecipeRow, RecipeRows, description
from quantlens_gui.plots.tradeoff import Dot, TradeoffPlot
from quantlens_gui.state.document import Document
from quantlens_gui.state.named_recipes import NamedRecipe, NamedRecipes
from quantlens_gui.state.recipe_figures import RecipeFigures
from quantlens_gui.widgets.basic import PADDING, ElidedText, Text, button, column, line, row
from quantlens_gui.widgets.fields import LineEdit
from quantlens_gui.widgets.table import Table

_HINT = "Select two with Ctrl or Shift to compare them."
_STOPPED = "Measuring was stopped. Open this tab again to go on."
_TRIED = "Tried for the budget: their layers, and figures on the search's own samples"


class RecipesPanel(QWidget):
    def __init__(self, document: Document) -> None:
        super().__init__()
        self._document = document
        self._named: list[NamedRecipe] = []
        self._removed: NamedRecipe | None = None
        self.figures, self.budget = RecipeFigures(document), BudgetForm(document)
        self.name = LineEdit(maxLength=80)
        self.name.setAccessibleName("Name for the present recipe")
        tip = "Keep the present recipe under this name, also after the window is closed."
        self.keep = button("Keep recipe", self._keep, icon="bookmark-outline", tip=tip)
        self.plot = TradeoffPlot()
        self.plot.setFixedHeight(170)
        self.rows = RecipeRows()
        self.table = Table(self.rows, "Recipes")
        self.use = button("Use", self._use, tip="Make it the present recipe, as one undo step.")
        tip = "Show under Changes how it differs from the present recipe, or how two differ."
        self.compare = button("Compare", self._compare, tip=tip)
        self.remove = button("Remove", self._remove)
        self.note = ElidedText(_HINT, "muted")
        self.restore = button("Put it back", self._restore, "link")
        self.restore.hide()
        top = column(
            row(Text("Name", "heading"), self.name, self.keep),
            self.plot,
            margins=(PADDING, 10, PADDING, 2),
        )
        actions = row(
            *(self.use, self.compare, self.remove, self.note, self.restore),
            margins=(PADDING, 6, PADDING, 8),
            grow=self.note,
        )
        self.budget.setContentsMargins(PADDING, 8, PADDING, 10)
        self.setLayout(
            column(top, self.table, actions, line(), self.budget, gap=0, grow=self.table)
        )

        self.name.returnPressed.connect(self._keep)
        self.plot.chosen.connect(self._pick)
        self.table.entered.connect(self._use)
        self.table.selectionModel().selectionChanged.connect(self._show_selected)
        delete = QShortcut(QKeySequence.StandardKey.Delete, self.table, self.remove.click)
        delete.setContext(Qt.ShortcutContext.WidgetShortcut)
        document.opened.connect(self._read)
        for signal in self.figures.changed, self.budget.changed, document.evaluation.changed:
            signal.connect(self._show)
        document.changed.connect(self._measure)

    def ask_for_name(self) -> None:
        self.name.setFocus()
        self.name.selectAll()

    def showEvent(self, event: QShowEvent) -> None:
        self._read()

    def hideEvent(self, event: QHideEvent) -> None:
        self.figures.want(())

    @property
    def _stored(self) -> NamedRecipes:
        return NamedRecipes(self._document.store_folder, self._document.sources.model)

    @property
    def _selected(self) -> list[RecipeRow]:
        keys = self.table.selected_keys
        return [each for each in self.rows.rows if each.key in keys]

    def _read(self) -> None:
        """Another window may have added to them."""
        if self.isVisible():
            self._named = self._stored.read()
            self._tell(_HINT)
            self._measure()

    def _measure(self) -> None:
        if self.isVisible():
            self.figures.want([self._document.recipe, *(each.recipe for each in self._named)])
            self._show()

    def _show(self) -> None:
        if not self.isVisible():
            return
        rows, selected = list(self._rows()), self.table.selected_keys
        self.name.setPlaceholderText(description(self._document.recipe))
        has_arena = any(each.point and each.point.costs.arena for each in rows)
        self.table.set_unused([] if has_arena else [ARENA])
        self.rows.set_rows(rows)
        self.table.select_keys(selected)
        self._show_selected()

    def _rows(self) -> Iterator[RecipeRow]:
        present, points = self._document.recipe, self.budget.points

        def own(key: str, name: str, recipe: Recipe, named: NamedRecipe | None) -> RecipeRow:
            lack = self.figures.failures.get(recipe, _STOPPED if self.figures.was_stopped else "")
            if recipe == present or self._document.view.dataset is None:
                lack = self._document.evaluation.why_not
            point = self.figures.points.get(recipe)
            return RecipeRow(key, name, recipe, point, recipe == present, named, lack)

        yield from (own(each.path.name, each.name, each.recipe, each) for each in self._named)
        listed = [each.recipe for each in self._named] + [each.recipe for each in points]
        if present not in listed:
            yield own("present", "The present recipe", present, None)
        if points:
            yield RecipeRow("", _TRIED)
        for point in points:
            key = str(id(point.recipe))
            name = ", ".join(f"{count:,} × {kind}" for kind, count in point.layers.items() if count)
            row = RecipeRow(key, name, point.recipe, point, point.recipe == present)
            yield row._replace(misses_budget=not self.budget.is_met_by(point))

    def _show_selected(self) -> None:
        selected = self._selected
        is_other = len(selected) == 1 and not selected[0].is_present
        self.use.setEnabled(is_other)
        self.compare.setEnabled(is_other or len(selected) == 2)
        self.remove.setEnabled(len(selected) == 1 and selected[0].named is not None)
        self.plot.show_dots(
            [
                Dot(
                    each.key,
                    each.name if each.named else "",
                    each.point,
                    each.is_present,
                    each in selected,
                )
                for each in self.rows.rows
                if each.point
            ]
        )

    def _tell(self, words: str, removed: NamedRecipe | None = None) -> None:
        self._removed = removed
        self.note.setText(words)
        self.restore.setVisible(removed is not None)

    def _keep(self) -> None:
        name = " ".join(self.name.text().split()) or self.name.placeholderText()
        if self._add(name, self._document.recipe):
            self.name.clear()

    def _restore(self) -> None:
        if self._removed:
            self._add(self._removed.name, self._removed.recipe)

    def _add(self, name: str, recipe: Recipe) -> bool:
        try:
            self._stored.add(name, recipe)
        except QuantlensError as error:
            self._document.failed.emit(error)
            return False
        self._read()
        return True

    def _remove(self) -> None:
        (chosen,) = self._selected
        assert chosen.named
        try:
            self._stored.remove(chosen.named)
        except QuantlensError as error:
            self._document.failed.emit(error)
        else:
            self._read()
            self._tell(f"Removed “{chosen.name}”.", chosen.named)

    def _pick(self, key: str) -> None:
        self.table.select_keys([key])
        self._use()

    def _use(self) -> None:
        if len(selected := self._selected) == 1 and selected[0].recipe:
            self._document.edit(selected[0].recipe)

    def _compare(self) -> None:
        """Of two, the second becomes the present recipe, unless the first is that already."""
        first, *others = sorted(self._selected, key=lambda each: each.is_present)
        for other in others:
            assert other.recipe
            self._document.edit(other.recipe)
        assert first.recipe
        self._document.compare_with_recipe(first.name, first.recipe)
        self._tell(f"Changes shows what differs from “{first.name}”.")
