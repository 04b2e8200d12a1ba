"""One job's stage and progress, with a button that cancels that job alone."""

from PySide6.QtWidgets import QProgressBar, QWidget

from quantlens_gui.state.jobs import Job
from quantlens_gui.widgets.basic import ElidedText, button, row


class JobProgress(QWidget):
    """It is visible only while the job runs."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self._stage, self._bar = ElidedText("", "muted"), QProgressBar(textVisible=False)
        self._bar.setFixedWidth(120)
        self._bar.setMaximum(1000)
        self.cancel = button("Cancel", job.cancel, "link")
        self.setLayout(row(self._bar, self._stage, self.cancel, grow=self._stage))
        self.hide()
        job.scheduler.changed.connect(self._show)

    def _show(self) -> None:
        status = self._job.status
        self.setVisible(status is not None)
        if status:
            self._stage.setText(status.text)
            self._bar.setValue(1000 * status.done // max(status.total, 1))
