"""The files that a job is made from."""

from dataclasses import dataclass
from pathlib import Path

from quantlens.workspace import Judging


@dataclass(frozen=True)
class Sources:
    model: Path
    data: Path | None = None
    recipe: Path | None = None
    stats: tuple[Path, ...] = ()  # Saved by `quantlens calibrate`.
    test_data: Path | None = None
    labels: Path | None = None
    metric: str | None = None  # As MODULE:FUNCTION. It is code, so it is never stored.

    @property
    def judging(self) -> Judging:
        return Judging.named(self.test_data, self.labels, self.metric)

    @property
    def judging_options(self) -> list[str]:
        """As the command line takes them."""
        paths = {"--test-data": self.test_data, "--labels": self.labels}
        values = {name: path and path.absolute() for name, path in paths.items()}
        given = {**values, "--metric": self.metric}
        return [str(word) for pair in given.items() if pair[1] for word in pair]
