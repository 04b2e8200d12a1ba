"""The files that a job is made from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

from quantlens.formats.bundles import split_path
from quantlens.workspace import Judging


class DataPaths(NamedTuple):
    data: Path | None = None
    test_data: Path | None = None
    labels: Path | None = None  # Of the test data, or else of the data.

    def with_samples(self, data: Path) -> Self:
        """The labels of the earlier samples go with them."""
        return self._replace(data=data, labels=self.labels if self.test_data else None)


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
    def model_file(self) -> Path:
        """The model's own file, or the bundle that it is in."""
        return split_path(self.model)[0]

    @property
    def data_paths(self) -> DataPaths:
        return DataPaths(self.data, self.test_data, self.labels)

    def with_data(self, paths: DataPaths) -> Self:
        return replace(self, data=paths.data, test_data=paths.test_data, labels=paths.labels)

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
