"""What moved between two reports."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.files.text import decode_json, map_file
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import SCHEMA, OpRecord, Report, RouteRecord
from tensorcore_audit.model.views import Change, Difference, Movement
from tensorcore_audit.pipeline.pairing import Pair, input_pairs, op_pairs

_DRIFT = 0.01  # of a share: sizes and recording windows vary a little with nothing moving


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


def _share_change(pair: Pair) -> Movement | None:
    old, new = pair
    gains = [
        (_split(new, by_flops=by_flops).share - _split(old, by_flops=by_flops).share) / slack
        for by_flops, slack in _measures(old, new).items()
    ]
    if min(gains) < -1:
        return "left"
    return "joined" if max(gains) > 1 else None


def _movement(pair: Pair) -> Movement | None:
    old, new = pair
    if all(op.unit == "memory" for op in (*old, *new)):
        return None
    if not old or not new:
        return "added" if new else "removed"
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


def _takers(pairs: list[Pair], inputs: Pair) -> Iterator[int]:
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


def _changes(inputs: Pair) -> Iterator[Change]:
    pairs = list(op_pairs(inputs))
    takers = set(_takers(pairs, inputs))
    for index, pair in enumerate(pairs):
        if moved := "left" if index in takers else _movement(pair):
            first, cause = (pair.new or pair.old)[0], next((op.cause for op in pair.new if op.cause), None)
            yield Change(moved, first.site, _described(pair.old), _described(pair.new), cause, first.input)


def compare(old: Report, new: Report) -> Difference:
    changes = [change for inputs in input_pairs(old, new) for change in _changes(inputs)]
    measure = next(each for each in old.measures() if each in new.measures())
    was, now = (round(report.shares(measure).get("tensor_core", 0.0), 2) for report in (old, new))
    return Difference(SCHEMA, all(each.change != "left" for each in changes), measure, was, now, changes)
