"""Some of a dataset's samples, still read only when they are asked for."""

from collections.abc import Iterable, Sequence
from typing import Any

from quantlens.data.dataset import Samples
from quantlens.data.sample import Sample


class Subset(Sequence[Sample]):
    def __init__(self, samples: Samples, indices: Iterable[int]) -> None:
        self._samples, self.indices = samples, tuple(indices)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Subset(self._samples, self.indices[index])
        return self._samples[self.indices[index]]


class Joined(Sequence[Sample]):
    def __init__(self, first: Samples, second: Samples) -> None:
        self._first, self._second = first, second

    def __len__(self) -> int:
        return len(self._first) + len(self._second)

    def __getitem__(self, index: Any) -> Any:
        cut = len(self._first)
        return self._first[index] if index < cut else self._second[index - cut]
