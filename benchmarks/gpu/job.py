"""What a GPU check is given."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.table import Finding

CHECKOUT = Path(__file__).resolve().parents[2]


class Job(NamedTuple):
    out: Path
    shrink: int = 1  # divides every large size, for trying the checks out

    def size(self, full: int) -> int:
        return max(1, full // self.shrink)


Check = Callable[[Job], Iterator[Finding]]
