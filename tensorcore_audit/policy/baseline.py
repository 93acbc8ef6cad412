"""The fewest readable exemptions that clear today's violations and no new one."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tensorcore_audit.model import globs
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.targets import Target
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.judge import JudgedOp, Uncovered, matching_routes
from tensorcore_audit.policy.selectors import SelectorIndex, Selectors, input_pattern, shape_name
from tensorcore_audit.policy.verify import verify_shape

_ROW_BOUND_CAUSES = (Cause.GEMV, Cause.DEQUANT_GEMV)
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
    by_kernel = bool(placed.kernels) and op.gemm.n is None and not placed.graph.format.is_hand_written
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


def _candidates(group: _Group, members: list[_Open], folder: Path) -> Iterator[Selectors]:
    """From the most readable to the most exact."""
    placed = [judged.placed for judged, _ in members]
    sites = {each.op.site for each in placed}
    families = {_kernel_family(kernel.name) for each in placed for kernel in each.offending_kernels}
    selectors = Selectors(
        folder,
        sites=() if group.by_kernel else _folded(sites),
        ops=(globs.escape(group.op),) if group.op else (),
        kernels=tuple(sorted(families)) if group.by_kernel else (),
        dtypes=(group.dtype,) if group.dtype else (),
        causes=(group.cause,) if group.is_backlog else (),
        rows=group.rows,
    )
    yield selectors
    yield (selectors := structs.replace(selectors, sites=tuple(sorted(map(globs.escape, sites)))))
    shapes = {shape_name(each.op) or "" for each in placed}
    if all(shapes):
        any_rows = {f"*x{shape.partition('x')[2]}" for shape in shapes}
        for patterns in (any_rows, {shape.replace("?", "*") for shape in shapes}):
            yield structs.replace(selectors, shapes=tuple(sorted(patterns)))
    if all(each.kernels for each in placed):
        yield structs.replace(selectors, kernels=tuple(sorted(families)))


def _overreach(selectors: Selectors, group: _Group, ops: list[JudgedOp]) -> tuple[bool, int]:
    """Whether a shape entry would be refuted, and how many passing ops could regress behind the entry."""
    matched = [] if group.is_backlog else _matched(selectors, [each for each in ops if each.violations])
    # An op regresses by changing its dtype, or its kernel where a site names it.
    regressed = structs.replace(selectors, dtypes=(), kernels=selectors.kernels if group.by_kernel else ())
    index = SelectorIndex([regressed])
    passing = (each.placed for each in ops if not each.violations and each.placed.op.kind != "memory")
    hidden = sum(bool(index.candidates(each)) and all(regressed.answers(each).values()) for each in passing)
    return any(verify_shape(each.placed) for each in matched), hidden


def _narrow_enough(
    group: _Group, members: list[_Open], ops: list[JudgedOp], folder: Path
) -> Selectors | None:
    """None where no shape entry can leave out the ops that would refute it."""
    scores = {}
    for selectors in _candidates(group, members, folder):
        scores[selectors] = _overreach(selectors, group, ops)
        if not any(scores[selectors]):
            break
    best = min(scores, key=scores.__getitem__)
    return None if scores[best][0] else best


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
    # An entry that expired or was refuted is for a person to settle, not to be papered over.
    for judged in (each for each in violating if not any(match.refutation for match in each.matches)):
        for piece in judged.uncovered:
            groups[_group(judged, piece)].append((judged, piece))
    entries, covered = {}, set[int]()
    for group in sorted(groups, key=lambda group: group.is_backlog):
        members = [(judged, piece) for judged, piece in groups[group] if id(piece) not in covered]
        if not members:
            continue
        while not (selectors := _narrow_enough(group, members, ops, folder)):
            group = group._replace(is_backlog=True)
        # The cap counts every open call that the entry matches, since the gate spends it in order.
        by_run: dict[int, Counter[int]] = defaultdict(Counter)
        for judged in _matched(selectors, violating):
            calls = Counter[int]()
            for piece in judged.uncovered:
                rows = piece.route.rows
                shared = rows and rows.shared_with(selectors.rows or rows)
                is_cause = not selectors.causes or piece.route.placement.cause == group.cause
                if id(piece) not in covered and is_cause and (shared or not rows):
                    calls |= piece.calls
                    covered |= {id(piece)} if shared == rows else set()
            by_run[id(judged.placed.graph)] += calls
        entries[group.is_backlog, group.cause, selectors] = max(
            max(calls.values(), default=0) for calls in by_run.values()
        )
    return entries


def baseline_entries(
    ops: list[JudgedOp], folder: Path, expires: date | None, chosen: Target | None
) -> list[dict[str, Any]]:
    """`chosen` is the user's --target: the same input may be audited for other GPUs too."""
    by_input = defaultdict(list)
    for judged in ops:
        by_input[judged.placed.graph.input].append(judged)
    # Inputs that need the very same entries, as the ranks of one job do, share them.
    shared = defaultdict(list)
    for label, own in by_input.items():
        target = chosen and not own[0].placed.graph.format.is_recording and (chosen.label or chosen.arch)
        shared[target, tuple(_entries(own, folder).items())].append(input_pattern(label, folder))
    return [
        {
            "kind": "backlog" if is_backlog else "shape",
            "inputs": inputs,
            "targets": [target] if target else None,
            **{
                key: list(value)
                for key, value in structs.asdict(selectors).items()
                if isinstance(value, tuple) and value
            },
            "max_count": cap,
            "reason": cause if is_backlog else _SHAPE_REASON,
            "expires": expires if is_backlog else None,
        }
        for (target, entries), inputs in shared.items()
        for (is_backlog, cause, selectors), cap in entries
    ]
