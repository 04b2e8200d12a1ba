"""The guide's three jobs, each from opening the model to a checked export in the window alone."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from benchmarks.window_events import Hands, Script, click, click_row, enter, until, will_choose
from quantlens_gui.panels.notices import EXPORT
from quantlens_gui.widgets.fix_button import FixButton

_YOLOX_DATA = {
    "data.resize": "pad",
    "data.pad_value": "114",
    "data.pad_position": "top_left",
    "data.channel_order": "bgr",
}
_ARENA = "30 kB"
_SAMPLES_STEPPED = 8


class Jobs(Hands):
    """Each job takes the folder of its files, and one to export to."""

    def detector(self, corpus: Path, scratch: Path) -> Script:
        repair, photos = self.explorer.repair, corpus / "photos"
        data = {"data": photos / "images", "labels": photos / "labels"}
        yield from self.timed(
            {
                "opening": self._open(corpus / "models/yolox_nano_fp16.tflite", effort="fast"),
                "choosing the photos": self._choose_data(data, _YOLOX_DATA),
                "measuring and judging": self._use_data(),
                "stepping through the outputs": self._step_through_outputs(),
                "finding what hurts": self._show(repair),
                "trying fixes": click_row(repair.hurts.table, 0),
                "applying a fix": self._apply_best_fix(),
                "searching": self._search(),
                "the outputs again": self._step_through_outputs(),
                "the export dialog": self._ask_to_export(),
                "exporting": self._export(scratch / "yolox.tflite"),
            }
        )

    def micro(self, corpus: Path, scratch: Path) -> Script:
        task, source = corpus / "tasks/kws_dscnn", scratch / "kws.cc"
        yield from self.timed(
            {
                "opening": self._open(task / "model.tflite", target="tflm"),
                "choosing the samples": self._choose_data({"data": task / "calibration.npz"}, {}),
                "measuring and judging": self._use_data(),
                "the costs": self._show(self.explorer.cost),
                "searching within the arena": self._meet_arena(),
                "the costs again": self._show(self.explorer.cost),
                "the export dialog": self._ask_to_export(as_array=True),
                "exporting": self._export(source),
            }
        )
        command = "c++", "-Wall", "-Werror", "-c", source, "-o", source.with_suffix(".o")
        subprocess.run(command, check=True)
        self.notes.append(f"{source.name} compiles with {source.with_suffix('.h').name}.")

    def text(self, folder: Path, scratch: Path) -> Script:
        recipes, tokenizer = (
            self.explorer.recipes,
            {"data.tokenizer": str(folder / "tokenizer.json")},
        )
        yield from self.timed(
            {
                "opening": self._open(folder / "model.tflite", mode="dynamic"),
                "choosing the text": self._choose_data(
                    {"data": folder / "calibration.txt"}, tokenizer
                ),
                "measuring and judging": self._use_data(),
                "keeping 8 bits": self._keep("8 bits"),
                "keeping 4 bits": self._keep("4 bits", weight_bits="4", block_size="32"),
                "comparing them": self._compare(),
                "what hurts at 4 bits": self._show(self.explorer.repair),
                "the cuts on the graph": self._show_cuts(),
                "choosing 8 bits": self._use_recipe(0),
                "the export dialog": self._ask_to_export(),
                "exporting": self._export(scratch / "minilm.tflite"),
            }
        )
        self.notes += [f"{row.name}: {row.point.figures}." for row in recipes.rows.rows]

    def _open(self, model: Path, **settings: str) -> Script:
        will_choose(model)
        yield from self.press("Ctrl+O")
        yield from until(lambda: self.document.is_open)
        yield from self._set(settings)

    def _set(self, settings: Mapping[str, str]) -> Script:
        panel = self.window.workbench.settings
        for key, value in settings.items():
            panel.reveal(key)
            yield
            yield from enter(
                self.window.header.mode if key == "mode" else panel.rows[key].editor, value
            )

    def _choose_data(self, paths: Mapping[str, Path], settings: Mapping[str, str]) -> Script:
        yield from self.press("Ctrl+D")
        dialog = self.window.files.data_dialog
        for role, path in paths.items():
            will_choose(path)
            row = dialog.paths.rows[role]
            yield from click(row.folder if path.is_dir() else row.file)
            yield from self.rest()
        for key, value in settings.items():
            yield from enter(dialog.form.editors[key], value)

    def _use_data(self) -> Script:
        yield from click(self.window.files.data_dialog.use)
        yield from self._note_verdict()

    def _note_verdict(self) -> Script:
        yield from self.rest()
        self.notes.append(self.document.evaluation.verdict.sentence)

    def _show(self, page: object) -> Script:
        yield from self.press(f"Ctrl+{self.explorer.pages.index(page) + 1}")
        assert page.isVisible()

    def _step_through_outputs(self) -> Script:
        yield from self._show(self.explorer.outputs)
        for key in ["Right"] * _SAMPLES_STEPPED + ["Left"] * _SAMPLES_STEPPED:
            yield from self.press(key)

    def _apply_best_fix(self) -> Script:
        fixes = [each for each in self.window.findChildren(FixButton) if each.isVisible()]
        best = next(each for each in fixes if each.property("look") == "primary")
        self.notes.append(f"{best.accessibleName()}: {best.accessibleDescription()}.")
        yield from click(best)
        yield from self._note_verdict()

    def _search(self) -> Script:
        yield from click(self.explorer.repair.search.start)
        yield from self._note_verdict()
        self.notes.append(self.explorer.repair.search.words.text())

    def _meet_arena(self) -> Script:
        form = self.explorer.recipes.budget
        yield from click(self.explorer.cost.budget)
        yield from enter(form.limit, _ARENA)
        yield from self.rest()
        self.notes.append(form.verdict.text())

    def _keep(self, name: str, **settings: str) -> Script:
        yield from self._set(settings)
        yield from self.press("Ctrl+K")
        yield from enter(self.explorer.recipes.name, name)

    def _compare(self) -> Script:
        recipes = self.explorer.recipes
        yield from click_row(recipes.table, 0)
        yield from click_row(recipes.table, 1, Qt.KeyboardModifier.ControlModifier)
        yield from click(recipes.compare)

    def _show_cuts(self) -> Script:
        yield from self._show(self.explorer.cost)
        yield from self.rest()
        yield from click_row(self.explorer.cost.table, 0)
        yield from click(self.explorer.cost.on_graph)

    def _use_recipe(self, at: int) -> Script:
        yield from self._show(self.explorer.recipes)
        yield from click_row(self.explorer.recipes.table, at)
        yield from click(self.explorer.recipes.use)

    def _ask_to_export(self, as_array: bool = False) -> Script:
        yield from self.press("Ctrl+E")
        yield from until(lambda: self.window.exporter.dialog)
        if as_array:
            QTest.keyClick(self.window.exporter.dialog.as_array, Qt.Key.Key_Space)

    def _export(self, target: Path) -> Script:
        will_choose(target)
        yield from click(self.window.exporter.dialog.save)
        yield from until(lambda: EXPORT in self.window.notices.banners)
        self.notes.append(self.window.notices.banners[EXPORT].message.splitlines()[0])
