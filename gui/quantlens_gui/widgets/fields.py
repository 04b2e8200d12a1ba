"""Editors for values. They emit `edited` for a user's edit, and never for `show_value`."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence, QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QStyledItemDelegate


class Toggle(QCheckBox):
    edited = Signal(object)

    def __init__(self, label: str = "") -> None:
        super().__init__(label)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.clicked.connect(lambda: self.edited.emit(self.value))

    @property
    def value(self) -> object:
        return self.isChecked()

    def show_value(self, value: object) -> None:
        self.setChecked(bool(value))


class AutoToggle(Toggle):
    """It also has the value "auto". A click goes from there to off, then on, then auto again."""

    _STATES: ClassVar = {
        "auto": Qt.CheckState.PartiallyChecked,
        False: Qt.CheckState.Unchecked,
        True: Qt.CheckState.Checked,
    }

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self._label = label
        self._value: object = "auto"

    @property
    def value(self) -> object:
        return self._value

    def show_value(self, value: object) -> None:
        self._value = value
        self.setCheckState(self._STATES[value])
        self.setText(f"{self._label}: auto" if value == "auto" else self._label)

    def nextCheckState(self) -> None:
        values = list(self._STATES)
        self.show_value(values[(values.index(self.value) + 1) % len(values)])


class Picker(QComboBox):
    edited = Signal(object)

    def __init__(self, options: Sequence[Any], text: Callable[[Any], str] = str) -> None:
        super().__init__()
        self._options = options
        self.addItems([text(option) for option in options])
        self.setItemDelegate(QStyledItemDelegate(self))  # The default one ignores the stylesheet.
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaxVisibleItems(20)
        self.activated.connect(lambda index: self.edited.emit(options[index]))

    @property
    def value(self) -> Any:
        return self._options[self.currentIndex()]

    def show_value(self, value: object) -> None:
        self.setCurrentIndex(self._options.index(value) if value in self._options else -1)

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()  # Scrolling a panel must not change the settings that pass by.


class LineEdit(QLineEdit):
    """Passes Ctrl+E on to the window, and undo and redo too unless its text has been edited."""

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            keys = QKeySequence.StandardKey
            undoes = event.matches(keys.Undo) or event.matches(keys.Redo)
            # On X11, a field would take it for the end of the line.
            exports = QKeySequence(event.keyCombination()) == QKeySequence("Ctrl+E")
            if exports or (undoes and not self.isModified()):
                return False
        return super().event(event)


class Search(LineEdit):
    def __init__(self, hint: str) -> None:
        super().__init__(placeholderText=hint, clearButtonEnabled=True)
        self.textEdited.connect(lambda: self.setModified(False))  # There is nothing to commit.


class Field(LineEdit):
    """Typed text. `parse` raises ValueError with what it expected, and the field is marked."""

    edited = Signal(object)
    error_changed = Signal(str)  # Empty once the text is good again.
    nudged = Signal(int)

    def __init__(self, parse: Callable[[str], Any], text: Callable[[Any], str] = str) -> None:
        super().__init__(alignment=Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._parse, self._text = parse, text
        self._shown = ""
        self.setMaxLength(2**31 - 1)  # By default, a long list of class names would be cut.
        self.editingFinished.connect(self._finish)

    def show_value(self, value: object) -> None:
        """What the user is typing is left alone, unless the value itself has changed."""
        if (text := self._text(value)) != self._shown or not self.isModified():
            self._shown = text
            self.revert()

    def revert(self) -> None:
        if self.text() != self._shown:
            self.setText(self._shown)
            if not self.hasFocus():
                self.setCursorPosition(0)  # Of a text that is too long, the sign matters most.
        self.setModified(False)
        self._mark("")

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self.nudged.emit(1 if event.key() == Qt.Key.Key_Up else -1)
        else:
            super().keyPressEvent(event)

    def refuse(self, error_text: str) -> None:
        """For a value that came from elsewhere than the keyboard."""
        self._mark(error_text)

    def _finish(self) -> None:
        if not self.isModified():
            return
        try:
            value = self._parse(self.text())
        except ValueError as expected:
            self._mark(f"Give {expected}.")
            return
        self.setModified(False)
        self._mark("")
        self.edited.emit(value)

    def _mark(self, error_text: str) -> None:
        if error_text or self.property("invalid"):
            self.setProperty("invalid", bool(error_text))
            self.style().polish(self)
            self.error_changed.emit(error_text)
