"""What moved between two reports."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.files.text import decode_json, map_file
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import SCHEMA, OpRecord, Report, RouteRecord
from tensorcore_audit.model.views import Change, Difference, Movement

_DRIFT = 0.01  # of a share: sizes and recording windows vary a little with nothing moving
_Pair = tuple[list[OpRecord], list[OpRecord]]


class _Versioned(Struct):
    schema: int | None = None


def read_saved_report(path: Path) -> Report | None:
    """None for a file that is an input, not a report."""
    data = map_file(path) if path.is_file() else memoryview(b"")
    if not bytes(data[:64]).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") or b'"traceEvents"' in bytes(
        data[:65536]
    ):
        return None
    schema = decode_json(data, _Versioned, path, "a report or an input").schema
    if schema not in (None, SCHEMA):
        raise refusal(
            Code.UNKNOWN_VERSION, f"report schema {schema} is not known; this release reads {SCHEMA}", path
        )
    report = None if schema is None else decode_json(data, Report, path, "a report of `check` or `report`")
    if report and not report.ops:
        raise refusal(Code.NO_OPS, "holds no ops, so there is nothing to compare", path)
    return report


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


def _described(ops: list[OpRecord]) -> str | None:
    units = {" ".join((op.unit, *sorted(_atoms([op]) if op.unit == "tensor_core" else ()))) for op in ops}
    return ", ".join(sorted(units.union(route.unit for op in ops for route in op.routes or ()))) or None


def _movement(old: list[OpRecord], new: list[OpRecord]) -> Movement | None:
    if not old or not new:
        return None if all(op.unit == "memory" for op in (*old, *new)) else "added" if new else "removed"
    gains = [
        (_split(new, by_flops=by_flops).share - _split(old, by_flops=by_flops).share) / slack
        for by_flops, slack in _measures(old, new).items()
    ]
    if min(gains) < -1 or max(gains) > 1:
        return "left" if min(gains) < -1 else "joined"
    if _atoms(old) != _atoms(new) and _atoms(old) and _atoms(new):
        return "atom"
    return "unit" if {op.unit for op in old} != {op.unit for op in new} else None


def _pairs(old: Report, new: Report) -> Iterator[_Pair]:
    """Ops are paired by site and shape, and what is left over by site alone."""
    by_target = any(len({op.target for op in report.ops}) > 1 for report in (old, new))
    keys: tuple[Callable[[OpRecord], Hashable], ...] = (
        lambda op: (op.site, by_target and op.target, op.mode, op.rows or op.m, op.n, op.k, op.batch),
        lambda op: (op.site, by_target and op.target),
    )
    rest = (old.ops, new.ops)
    for key in keys:
        groups: dict[Hashable, _Pair] = defaultdict(lambda: ([], []))
        for side, ops in enumerate(rest):
            for op in ops:
                groups[key(op)][side].append(op)
        rest = ([], [])
        for before, after in groups.values():
            if (before and after) or key is keys[-1]:
                yield before, after
            else:
                rest[0].extend(before)
                rest[1].extend(after)


def _takers(pairs: list[_Pair], old: Report, new: Report) -> Iterator[int]:
    """The pairs whose growth off tensor cores took the place of tensor-core work at other sites."""
    removed = [op for before, after in pairs if not after for op in before]
    added = [op for before, after in pairs if not before for op in after]
    is_recorded = old.summary.launches is not None and new.summary.launches is not None
    for by_flops in _measures(old.ops, new.ops):
        was, now, gone, come = (_split(ops, by_flops=by_flops) for ops in (old.ops, new.ops, removed, added))
        # Recordings differ in length, so there only shares compare, and new work cannot be told from moved.
        scale = now.total / was.total if is_recorded and was.total else 1
        shrank = now.share < was.share - _DRIFT if is_recorded else now.on < was.on and now.share < was.share
        # A kernel with no op is its own site, so its replacement shows as one removal and one addition.
        swapped = gone.on > 0 and come.share < gone.share
        for index, (before, after) in enumerate(pairs):
            grew = _split(after, by_flops=by_flops).off > _split(before, by_flops=by_flops).off * scale
            if grew and (shrank or (swapped and not before)):
                yield index


def compare(old: Report, new: Report) -> Difference:
    pairs = list(_pairs(old, new))
    takers, changes = set(_takers(pairs, old, new)), []
    for index, (before, after) in enumerate(pairs):
        if moved := "left" if index in takers else _movement(before, after):
            cause = next((op.cause for op in after if op.cause), None)
            changes.append(
                Change(moved, (after or before)[0].site, _described(before), _described(after), cause)
            )
    measure = next(each for each in old.measures() if each in new.measures())
    was, now = (round(report.shares(measure).get("tensor_core", 0.0), 2) for report in (old, new))
    return Difference(SCHEMA, all(each.change != "left" for each in changes), measure, was, now, changes)
