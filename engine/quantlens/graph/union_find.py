"""Disjoint sets, by union-find."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class UnionFind(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        root = item
        while root in self._parents:
            root = self._parents[root]
        while item != root:
            self._parents[item], item = root, self._parents[item]
        return root

    def join(self, first: T, second: T) -> None:
        """The root of `first` stays the root."""
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parents[second] = first
