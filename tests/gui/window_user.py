"""Drives the real window with mouse and key events."""

from PySide6.QtCore import QEventLoop, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QTextDocument
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QCheckBox, QFileDialog, QLabel

from quantlens._util.errors import QuantlensError
from quantlens_gui.app import settle

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class User:
    def __init__(self, window, monkeypatch):
        self.window, self.document, self.workbench = window, window.document, window.workbench
        self.operators, self.inspector = self.workbench.explorer.operators, self.workbench.inspector
        self.bugs = []
        self._monkeypatch = monkeypatch
        self.document.failed.connect(self._note)

    def _note(self, error):
        if not isinstance(error, QuantlensError):
            self.bugs.append(error)

    @property
    def snapshot(self):
        return self.document.view.snapshot

    def wait(self):
        """Until the plan is shown; the error, which needs a run, may still be stale."""
        for _ in range(3):
            QApplication.processEvents()
            while self.document.busy:
                QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)

    def output_error(self):
        settle(self.window)
        return self.document.evaluation.outputs.sqnr

    def drop(self, *paths, wait=True):
        mime = QMimeData()
        mime.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        details = Qt.DropAction.CopyAction, mime, LEFT, PLAIN
        QApplication.sendEvent(self.window, QDragEnterEvent(QPointF(9, 99), *details))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(9, 99), *details))
        if wait:
            self.wait()

    def will_choose(self, path):
        """The answer to the system's next file dialog."""
        for name in "getOpenFileName", "getSaveFileName":
            self._monkeypatch.setattr(QFileDialog, name, lambda *_, **__: (str(path), ""))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def choose_data(self, path, role="data"):
        """In the data dialog, which is opened if need be and then left open."""
        if not self.window.files.data_dialog:
            self.press("Ctrl+D")
        dialog = self.window.files.data_dialog
        self.will_choose(path)
        row = dialog.paths.rows[role]
        self.click(row.folder if path.is_dir() else row.file)
        return dialog

    def click(self, widget, at=None, modifier=PLAIN):
        assert widget.isVisible() and widget.isEnabled()
        QTest.mouseClick(widget, LEFT, modifier, at or QPoint(8, widget.height() // 2))
        self.wait()

    def button(self, words, within=None):
        buttons = (within or self.window).findChildren(QAbstractButton)
        shown = (each for each in buttons if each.isVisible() and not isinstance(each, QCheckBox))
        return next(each for each in shown if words in (each.text() or each.accessibleName()))

    def press(self, keys):
        self.window.activateWindow()
        QApplication.processEvents()
        QTest.keySequence(QApplication.focusWidget() or self.window, QKeySequence(keys))
        self.wait()

    def type(self, field, text):
        field.setFocus()
        field.selectAll()
        QTest.keyClicks(field, text)
        QTest.keyClick(field, Qt.Key.Key_Return)
        self.wait()

    def pick(self, picker, words):
        picker.showPopup()
        view = picker.view()
        view.setCurrentIndex(view.model().index(picker.findText(words), 0))
        QTest.keyClick(view, Qt.Key.Key_Return)
        self.wait()

    def follow_link(self, label, number=1):
        label.setFocus()
        for _ in range(number):
            QTest.keyClick(label, Qt.Key.Key_Tab)
        QTest.keyClick(label, Qt.Key.Key_Return)
        self.wait()

    def click_row(self, table, words, modifier=PLAIN):
        at = next(at for at, row in enumerate(self.read_table(table)) if words in row[0])
        index = table.model().index(at, 0)
        table.scrollTo(index)
        self.click(table.viewport(), table.visualRect(index).center(), modifier)

    def select(self, name):
        table = self.operators.table
        index = table.model().index(table.rows.position(self.snapshot.find(name)), 0)
        table.scrollTo(index)
        self.click(table.viewport(), table.visualRect(index).center())

    def hold(self, side, value):
        """Drag a bound of the histogram to `value`, and keep the button down."""
        plot = self.inspector.tensor.histogram
        start, end = (
            QPoint(round(plot.pixel_of(each)), plot.height() // 2)
            for each in (plot.picture.kept[side], value)
        )
        QTest.mousePress(plot.viewport(), LEFT, PLAIN, start)
        for point in (start + end) / 2, end:
            QTest.mouseMove(plot.viewport(), point)
        self._held_at = end
        self.wait()

    def release(self):
        QTest.mouseRelease(self.inspector.tensor.histogram.viewport(), LEFT, PLAIN, self._held_at)
        self.wait()

    def export(self, path):
        self.press("Ctrl+E")
        dialog = self.window.exporter.dialog
        self.will_choose(path)
        self.click(dialog.save)

    def read(self, widget):
        """The visible labels, as the user sees them."""
        labels = [widget] if isinstance(widget, QLabel) else widget.findChildren(QLabel)
        return "\n".join(_words(label) for label in labels if label.isVisible())

    def read_table(self, table):
        model = table.model()
        return [
            [model.index(row, column).data() for column in range(model.columnCount())]
            for row in range(model.rowCount())
        ]

    def banner(self, topic):
        banner = self.window.notices.banners.get(topic)
        return banner.message if banner and banner.isVisible() else None


def rendered(html):
    document = QTextDocument()
    document.setHtml(html)
    return document.toPlainText()


def _words(label):
    return label.text() if label.textFormat() == Qt.TextFormat.PlainText else rendered(label.text())
