"""The fewest readable exemptions that clear today's violations and no new one."""

import re
from collections import Counter, defaultdict
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tensorcore_audit.model import globs
from tensorcore_audit.model.graph import Rows
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.judge import JudgedOp, Uncovered, matching_routes
from tensorcore_audit.policy.selectors import SelectorIndex, Selectors, input_pattern
from tensorcore_audit.policy.verify import verify_shape

_ROW_BOUND_CAUSES = ("gemv", "dequant-gemv")
_SHAPE_REASON = "no-tile: n or k is under 8, or the op is element-wise"


class _Group(NamedTuple):
    """What the ops of one entry have in common."""

    is_backlog: bool  # first, so that shape entries sort ahead
    cause: str
    op: str | None
    dtype: str | None
    rows: Rows | None
    by_kernel: bool


_Open = tuple[JudgedOp, Uncovered]


def _group(judged: JudgedOp, piece: Uncovered) -> _Group:
    placed, placement = judged.placed, piece.route.placement
    op, cause = placed.op, placement.cause or ""
    is_shape = placement.unit == "cuda_core" and not verify_shape(placed)
    rows = piece.route.rows if not is_shape and (op.row_range or cause in _ROW_BOUND_CAUSES) else None
    by_kernel = bool(placed.kernels) and op.shape.n is None and placed.graph.format != "plan"
    return _Group(
        not is_shape, cause, op.name if op.kind == "unknown" else op.kind, op.dtype, rows, by_kernel
    )


def _folded(sites: set[str]) -> tuple[str, ...]:
    """Sites that differ only in numbers become one pattern, with a star where they differ."""
    families = defaultdict(list)
    for site in sites:
        parts = re.split(r"(\d+)", site)
        families[tuple(parts[::2])].append(parts)
    return tuple(
        sorted(
            "".join(
                globs.escape(column[0]) if len(set(column)) == 1 else "*"
                for column in zip(*members, strict=True)
            )
            for members in families.values()
        )
    )


def _kernel_family(name: str) -> str:
    """Without the tile sizes and serial numbers, which change from run to run."""
    family, *rest = re.split(r"(?<=[a-z]_)(?:(?:tilesize)?\d+x\d+|\d+$)", short_name(name), maxsplit=1)
    return globs.escape(family) + "*" * len(rest)


def _selectors(group: _Group, members: list[_Open], folder: Path, *, exact: bool = False) -> Selectors:
    sites = {judged.placed.op.site for judged, _ in members}
    families = {
        _kernel_family(kernel.name) for judged, _ in members for kernel in judged.placed.offending_kernels
    }
    return Selectors(
        folder,
        sites=() if group.by_kernel else tuple(sorted(map(globs.escape, sites))) if exact else _folded(sites),
        ops=(globs.escape(group.op),) if group.op else (),
        kernels=tuple(sorted(families))
        if group.by_kernel or (exact and all(each.placed.kernels for each, _ in members))
        else (),
        dtypes=(group.dtype,) if group.dtype else (),
        rows=group.rows,
    )


def _matched(selectors: Selectors, ops: list[JudgedOp]) -> list[JudgedOp]:
    trial, index = Exemption(0, ExemptKind.Backlog, selectors, ""), SelectorIndex([selectors])
    return [
        each
        for each in ops
        if index.candidates(each.placed) and matching_routes(trial, each.placed, each.violations)
    ]


def _entries(ops: list[JudgedOp], folder: Path) -> dict[tuple[bool, str, Selectors], int]:
    """For one input: each entry with the calls that it must cover."""
    violating = [judged for judged in ops if judged.violations]
    groups: dict[_Group, list[_Open]] = defaultdict(list)
    for judged in violating:
        for piece in judged.uncovered:
            groups[_group(judged, piece)].append((judged, piece))
    entries, covered = {}, set[int]()
    for group in sorted(groups, key=lambda group: group.is_backlog):
        members = [(judged, piece) for judged, piece in groups[group] if id(piece) not in covered]
        if not members:
            continue
        selectors, is_backlog = _selectors(group, members, folder), group.is_backlog
        if not is_backlog and any(verify_shape(each.placed) for each in _matched(selectors, violating)):
            selectors = _selectors(group, members, folder, exact=True)
            is_backlog = any(verify_shape(each.placed) for each in _matched(selectors, violating))
        # The cap counts every open call that the entry matches, since the gate spends it in order.
        by_run: dict[int, Counter[int]] = defaultdict(Counter)
        for judged in _matched(selectors, violating):
            calls = Counter[int]()
            for piece in judged.uncovered:
                rows = piece.route.rows
                shared = rows and rows.shared_with(selectors.rows or rows)
                if id(piece) not in covered and (shared or not rows):
                    calls |= piece.calls
                    covered |= {id(piece)} if shared == rows else set()
            by_run[id(judged.placed.graph)] += calls
        entries[is_backlog, group.cause, selectors] = max(
            max(calls.values(), default=0) for calls in by_run.values()
        )
    return entries


def baseline_entries(ops: list[JudgedOp], folder: Path, expires: date | None) -> list[dict[str, Any]]:
    by_input = defaultdict(list)
    for judged in ops:
        by_input[judged.placed.graph.input].append(judged)
    # Inputs that need the very same entries, as the ranks of one job do, share them.
    shared = defaultdict(list)
    for label, own in by_input.items():
        shared[tuple(_entries(own, folder).items())].append(input_pattern(label, folder))
    return [
        {
            "kind": "backlog" if is_backlog else "shape",
            "inputs": inputs,
            **{
                key: list(value)
                for key, value in structs.asdict(selectors).items()
                if isinstance(value, tuple) and value
            },
            "max_count": cap,
            "reason": cause if is_backlog else _SHAPE_REASON,
            "expires": expires if is_backlog else None,
        }
        for entries, inputs in shared.items()
        for (is_backlog, cause, selectors), cap in entries
    ]
