"""Finds the forward op that a backward op belongs to, by autograd's sequence numbers."""

from bisect import bisect_right
from dataclasses import dataclass, field

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Location, Op
from tensorcore_audit.readers.torch.recorder.stack import Owner


@dataclass(slots=True)
class Origin:
    owner: Owner = field(default_factory=Owner)
    location: Location | None = None
    autocast: Dtype | None = None
    site: str | None = None  # where it was a contraction
    whole: list[Op] | None = None  # the backward of an op that is recorded as one, whatever runs inside it
    end: int | None = None  # the first node that is no longer part of `whole`
    last_pass: int | None = None  # the backward pass in which `whole` was last counted


class Origins:
    """Of one thread, since each numbers its own nodes."""

    def __init__(self) -> None:
        self._firsts: list[int] = []
        self._origins: list[Origin] = []

    def has(self, number: int) -> bool:
        return bool(self._firsts) and number <= self._firsts[-1]

    def add(self, number: int, origin: Origin) -> None:
        """It holds from this node on. Ops that make no node, as in a custom function, share the last one."""
        if not self.has(number):
            self._firsts.append(number)
            self._origins.append(origin)
        elif not self._origins[-1].site and self._origins[-1].owner == origin.owner:
            self._origins[-1] = origin

    def of(self, number: int) -> Origin:
        at = bisect_right(self._firsts, number)
        found = self._origins[at - 1] if at else Origin()
        return Origin(found.owner) if found.end is not None and number >= found.end else found
