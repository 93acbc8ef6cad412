"""Whether work left or joined tensor cores."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from tensorcore_audit.model.report import OpRecord, RouteRecord
from tensorcore_audit.model.views import Movement
from tensorcore_audit.pipeline.diffing.pairing import Pair

_DRIFT = 0.01  # of a share: sizes and recording windows vary a little with nothing moving


class _Split(NamedTuple):
    """An amount of work, on tensor cores and off them."""

    on: float
    off: float

    @property
    def total(self) -> float:
        return self.on + self.off

    @property
    def share(self) -> float:
        return self.on / (self.total or 1)


def _split(ops: list[OpRecord], *, by_flops: bool) -> _Split:
    """Every row count of a range counts as a call of its own."""
    totals = Counter[str]()
    for op in ops:
        for route in op.routes or [RouteRecord(op.rows or (op.m or 1, op.m or 1), op.unit)]:
            first, last = route.rows
            each = (op.flops or 0) * (first + last) // (2 * (op.m or 1)) if by_flops else op.count
            totals[route.unit] += each * (last - first + 1)
    return _Split(totals["tensor_core"], totals["cuda_core"] + totals["unknown"])


def _measures(old: list[OpRecord], new: list[OpRecord]) -> dict[bool, float]:
    """Calls always, and FLOPs where they are known; each with the change of share that it ignores."""
    is_sized = all(any(op.flops for op in ops) for ops in (old, new))
    return {False: 1e-12, True: _DRIFT} if is_sized else {False: 1e-12}


def _atoms(ops: list[OpRecord]) -> set[str]:
    return {atom for op in ops for kernel in op.kernels for atom in kernel.atoms}


def described(ops: list[OpRecord]) -> str | None:
    units = {" ".join((op.unit, *sorted(_atoms([op]) if op.unit == "tensor_core" else ()))) for op in ops}
    return ", ".join(sorted(units.union(route.unit for op in ops for route in op.routes or ()))) or None


def _share_change(pair: Pair) -> Movement | None:
    old, new = pair
    gains = [
        (_split(new, by_flops=by_flops).share - _split(old, by_flops=by_flops).share) / slack
        for by_flops, slack in _measures(old, new).items()
    ]
    if min(gains) < -1:
        return "left"
    return "joined" if max(gains) > 1 else None


def _only_grew(old: list[OpRecord], new: list[OpRecord]) -> bool:
    """Calls that share a site for want of serial numbers are all still there, with more beside them."""
    was, now = (Counter((op.unit, op.m, op.n, op.k, op.count) for op in ops) for ops in (old, new))
    return was < now and any(op.stem or op.phase for op in new)


def movement(pair: Pair) -> Movement | None:
    old, new = pair
    if all(op.unit == "memory" for op in (*old, *new)):
        return None
    if not old or _only_grew(old, new):
        return "added"
    if not new or _only_grew(new, old):
        return "removed"
    if moved := _share_change(pair):
        return moved
    if _atoms(old) != _atoms(new) and _atoms(old) and _atoms(new):
        return "atom"
    return "unit" if {op.unit for op in old} != {op.unit for op in new} else None


def _is_recorded(inputs: Pair) -> bool:
    return all(any(kernel.launches for op in ops for kernel in op.kernels) for ops in inputs)


def _has_shrunk(was: _Split, now: _Split, *, is_recorded: bool) -> bool:
    """Recordings differ in length, so there only shares compare, and new work cannot be told from moved."""
    return now.share < was.share - _DRIFT if is_recorded else now.on < was.on and now.share < was.share


def _unpaired(pairs: list[Pair]) -> Pair:
    removed = [op for before, after in pairs if not after for op in before]
    return Pair(removed, [op for before, after in pairs if not before for op in after])


def find_takers(pairs: list[Pair], inputs: Pair) -> Iterator[int]:
    """The pairs whose growth off tensor cores took the place of tensor-core work at other sites."""
    is_recorded = _is_recorded(inputs)
    for by_flops in _measures(*inputs):
        split = partial(_split, by_flops=by_flops)
        was, now, gone, come = map(split, (*inputs, *_unpaired(pairs)))
        scale = now.total / was.total if is_recorded and was.total else 1
        shrank = _has_shrunk(was, now, is_recorded=is_recorded)
        # A kernel with no op is its own site, so its replacement shows as one removal and one addition.
        swapped = gone.on > 0 and come.share < gone.share
        for index, (before, after) in enumerate(pairs):
            if split(after).off > split(before).off * scale and (shrank or (swapped and not before)):
                yield index
