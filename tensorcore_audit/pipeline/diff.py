"""What moved between two reports."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from msgspec import Struct

from tensorcore_audit.files.text import decode_json, map_file
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import SCHEMA, OpRecord, Report
from tensorcore_audit.model.views import Change, Difference, Movement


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
            "unknown-version", f"report schema {schema} is not known; this release reads {SCHEMA}", path
        )
    return None if schema is None else decode_json(data, Report, path, "a report of `check` or `report`")


def _weight(op: OpRecord) -> int:
    return op.count * (op.rows[1] - op.rows[0] + 1 if op.rows else 1)


def _calls(ops: list[OpRecord], *units: str) -> int:
    return sum(_weight(op) for op in ops if op.unit in units)


def _share(ops: list[OpRecord]) -> float:
    return _calls(ops, "tensor_core") / (_calls(ops, "tensor_core", "cuda_core", "unknown") or 1)


def _atoms(ops: list[OpRecord]) -> set[str]:
    return {atom for op in ops for kernel in op.kernels for atom in kernel.atoms}


def _described(ops: list[OpRecord]) -> str | None:
    units = {
        " ".join(filter(None, (op.unit, *sorted(_atoms([op]) if op.unit == "tensor_core" else ()))))
        for op in ops
    }
    return ", ".join(sorted(units)) or None


def _movement(old: list[OpRecord], new: list[OpRecord]) -> Movement | None:
    if not old or not new:
        return None if all(op.unit == "memory" for op in (*old, *new)) else "added" if new else "removed"
    if _share(new) != _share(old):
        return "left" if _share(new) < _share(old) else "joined"
    if _atoms(old) != _atoms(new) and _atoms(old) and _atoms(new):
        return "atom"
    return "unit" if {op.unit for op in old} != {op.unit for op in new} else None


def _pairs(old: Report, new: Report) -> Iterator[tuple[list[OpRecord], list[OpRecord]]]:
    """Ops are paired by site and shape, and what is left over by site alone."""
    by_target = any(len({op.target for op in report.ops}) > 1 for report in (old, new))
    keys: tuple[Callable[[OpRecord], Hashable], ...] = (
        lambda op: (op.site, by_target and op.target, op.mode, op.rows or op.m, op.n, op.k, op.batch),
        lambda op: (op.site, by_target and op.target),
    )
    rest = (old.ops, new.ops)
    for key in keys:
        groups: dict[Hashable, tuple[list[OpRecord], list[OpRecord]]] = defaultdict(lambda: ([], []))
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


def _off_rows(ops: list[OpRecord]) -> int:
    """A library call over a range of rows is reported by its worst part, which ends at `m`."""
    return sum(
        op.m - op.rows[0] + 1
        for op in ops
        if op.rows and op.m and op.unit != "tensor_core" and op.basis == "rule"
    )


def compare(old: Report, new: Report) -> Difference:
    pairs = [(before, after, _movement(before, after)) for before, after in _pairs(old, new)]
    pairs = [
        (before, after, "left" if before and _off_rows(after) > _off_rows(before) else moved)
        for before, after, moved in pairs
    ]
    # A kernel with no op is its own site, so its replacement shows as one removal and one addition.
    removed = [op for before, _, moved in pairs if moved == "removed" for op in before]
    added = [op for _, after, moved in pairs if moved == "added" for op in after]
    off = ("cuda_core", "unknown")
    replaced = _share(new.ops) < _share(old.ops) and _calls(new.ops, "tensor_core") < _calls(
        old.ops, "tensor_core"
    )
    replaced = replaced or (_calls(removed, "tensor_core") > 0 and _share(added) < _share(removed))
    changes = []
    for before, after, moved in pairs:
        if moved:
            took_over = moved == "added" and replaced and _calls(after, *off) > 0
            cause = next((op.cause for op in after if op.cause), None)
            changes.append(
                Change(
                    "left" if took_over else moved,
                    (after or before)[0].site,
                    _described(before),
                    _described(after),
                    cause,
                )
            )
    measure = next(each for each in old.measures() if each in new.measures())
    was, now = (round(report.shares(measure).get("tensor_core", 0.0), 2) for report in (old, new))
    return Difference(SCHEMA, all(each.change != "left" for each in changes), measure, was, now, changes)
