"""Sizes that may not be known, and ranges of rows."""

from collections.abc import Iterable
from math import prod
from typing import NamedTuple

Size = int | None
Sizes = tuple[Size, ...]


def product(sizes: Iterable[Size]) -> Size:
    listed = list(sizes)
    return None if None in listed else prod(listed)  # type: ignore[arg-type]


def total(*sizes: Size) -> Size:
    return None if None in sizes else sum(size or 0 for size in sizes)


def divide(size: Size, by: Size) -> Size:
    return size // by if size is not None and by else None


def either(*sizes: Size) -> Size:
    """The first that is known."""
    return next((size for size in sizes if size is not None), None)


class Rows(NamedTuple):
    """An inclusive range of row counts."""

    first: int
    last: int

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"

    def holds(self, m: int) -> bool:
        return self.first <= m <= self.last

    def shared_with(self, other: "Rows") -> "Rows | None":
        shared = Rows(max(self.first, other.first), min(self.last, other.last))
        return shared if shared.first <= shared.last else None

    def without(self, other: "Rows") -> list["Rows"]:
        below = Rows(self.first, min(self.last, other.first - 1))
        above = Rows(max(self.first, other.last + 1), self.last)
        return [rows for rows in (below, above) if rows.first <= rows.last]


def merge_rows(ranges: Iterable[Rows]) -> list[Rows]:
    merged: list[Rows] = []
    for rows in sorted(ranges):
        if merged and rows.first <= merged[-1].last + 1:
            merged[-1] = Rows(merged[-1].first, max(merged[-1].last, rows.last))
        else:
            merged.append(rows)
    return merged
