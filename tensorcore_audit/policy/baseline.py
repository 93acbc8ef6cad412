"""The fewest readable exemptions that clear today's violations and no new one."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tensorcore_audit.model import globs
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.graph import Op, recording_label
from tensorcore_audit.model.placed import PlacedOp, Route
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.targets import Target
from tensorcore_audit.policy.cover import Allowance, Cover, claimed_routes, most_spent
from tensorcore_audit.policy.judge import JudgedOp, account_of
from tensorcore_audit.policy.matching.index import SelectorIndex
from tensorcore_audit.policy.matching.inputs import input_pattern
from tensorcore_audit.policy.matching.selectors import Scope, Selectors
from tensorcore_audit.policy.matching.shapes import columns_name

_ROW_BOUND_CAUSES = (Cause.GEMV, Cause.DEQUANT_GEMV)
_SHAPE_REASON = "no-tile: n or k is under 8, or the op is element-wise"


class _Group(NamedTuple):
    """What the ops of one entry have in common."""

    is_backlog: bool
    cause: str
    op: str | None
    dtype: str | None
    rows: Rows | None
    by_kernel: bool


class _Entry(NamedTuple):
    is_backlog: bool
    cause: str
    selectors: Selectors
    max_count: int = 0
    max_flops: float | None = None


def _group(placed: PlacedOp, route: Route) -> _Group:
    op, cause = placed.op, route.placement.cause
    is_shape = route.placement.unit == "cuda_core" and op.lacks_tile
    is_row_bound = not is_shape and (op.row_range or cause in _ROW_BOUND_CAUSES)
    return _Group(
        is_backlog=not is_shape,
        cause=str(cause),
        op=op.name if op.kind == "unknown" else op.kind,
        dtype=op.dtype and str(op.dtype),
        rows=route.rows if is_row_bound else None,
        by_kernel=bool(placed.kernels) and op.gemm.n is None and not placed.graph.format.is_hand_written,
    )


def _folded(sites: set[str]) -> tuple[str, ...]:
    """Sites that differ only in numbers become one pattern, with a star where they differ."""
    families = defaultdict(list)
    for site in sites:
        parts = re.split(r"(\d+)", site)
        families[tuple(parts[::2])].append(parts)
    patterns = (
        "".join(
            globs.escape(column[0]) if len(set(column)) == 1 else "*" for column in zip(*members, strict=True)
        )
        for members in families.values()
    )
    return tuple(sorted(patterns))


def _open_ended(patterns: Iterable[str]) -> tuple[str, ...]:
    return tuple(each if globs.literal_runs(each)[-1] == "" else f"{each}*" for each in patterns)


def _site_patterns(ops: list[Op]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Folded, and one by one. An edit renumbers sites that have a stem, so only shapes tell those apart."""
    sites, stems = {op.site for op in ops if not op.stem}, {op.stem for op in ops if op.stem}
    exact = (*sorted(map(globs.escape, sites)), *_open_ended(sorted(map(globs.escape, stems))))
    return _folded(sites) + _open_ended(_folded(stems)), exact


def _kernel_family(name: str) -> str:
    """Without the tile sizes and serial numbers, which change from run to run."""
    family, *rest = re.split(r"(?<=[a-z]_)(?:(?:tilesize)?\d+x\d+|\d+$)", short_name(name), maxsplit=1)
    return globs.escape(family) + "*" * len(rest)


def _shape_patterns(ops: list[Op]) -> Iterator[tuple[str, ...]]:
    """At any rows, then at today's."""
    if all(map(columns_name, ops)):
        yield tuple(sorted({f"*x{columns_name(op)}" for op in ops}))
        yield tuple(sorted({f"{'*' if op.row_range else op.gemm.m or '*'}x{columns_name(op)}" for op in ops}))


def _candidates(group: _Group, members: list[PlacedOp]) -> Iterator[Selectors]:
    """From the most readable to the most exact."""
    folded, exact = _site_patterns([each.op for each in members])
    kernels = (kernel for each in members for kernel in each.offending_kernels)
    families = tuple(sorted({_kernel_family(kernel.name) for kernel in kernels}))
    selectors = Selectors(
        sites=() if group.by_kernel else folded,
        ops=(globs.escape(group.op),) if group.op else (),
        kernels=families if group.by_kernel else (),
        dtypes=(group.dtype,) if group.dtype else (),
        causes=(group.cause,) if group.is_backlog else (),
        rows=group.rows,
    )
    yield selectors
    selectors = structs.replace(selectors, sites=exact)
    yield selectors
    for shapes in _shape_patterns([each.op for each in members]):
        yield structs.replace(selectors, shapes=shapes)
    if all(each.kernels for each in members):
        yield structs.replace(selectors, kernels=families)


def _selections(entries: list[Selectors], ops: list[JudgedOp]) -> Iterator[tuple[JudgedOp, list[int]]]:
    """Each op with the entries that select it. They name no inputs or targets yet."""
    index = SelectorIndex(entries)
    for judged in ops:
        placed, scope = judged.placed, Scope(judged.placed.graph, set(), set())
        yield (
            judged,
            [at for at in index.candidates(placed, scope) if entries[at].surely_selects(placed, scope)],
        )


class _Overreach(NamedTuple):
    is_refuted: bool  # it is a shape entry, and matches an op that has a tile
    hidden: int  # ops that pass today, and could regress behind it


def _refuted(trials: dict[_Group, Selectors], ops: list[JudgedOp]) -> set[_Group]:
    groups = [group for group in trials if not group.is_backlog]
    with_tile = [each for each in ops if each.violations and not each.placed.op.lacks_tile]
    return {
        groups[at] for _, found in _selections([trials[each] for each in groups], with_tile) for at in found
    }


def _overreach(trials: dict[_Group, Selectors], ops: list[JudgedOp]) -> dict[_Group, _Overreach]:
    # An op regresses by changing its dtype, or its kernel where a site names it.
    regressed = [
        structs.replace(each, dtypes=(), kernels=each.kernels if group.by_kernel else ())
        for group, each in trials.items()
    ]
    passing = [each for each in ops if not each.violations and each.placed.op.kind != "memory"]
    hidden = Counter(at for _, found in _selections(regressed, passing) for at in found)
    refuted = _refuted(trials, ops)
    return {group: _Overreach(group in refuted, hidden[at]) for at, group in enumerate(trials)}


def _narrowest(groups: dict[_Group, list[PlacedOp]], ops: list[JudgedOp]) -> dict[_Group, Selectors]:
    """All groups try their next candidate together. A shape entry that is always refuted is left out."""
    untried = {group: _candidates(group, members) for group, members in groups.items()}
    best: dict[_Group, tuple[_Overreach, Selectors]] = {}
    while trials := {group: found for group, rest in untried.items() if (found := next(rest, None))}:
        for group, score in _overreach(trials, ops).items():
            if group not in best or score < best[group][0]:
                best[group] = score, trials[group]
            if not any(score):
                del untried[group]
    return {group: selectors for group, (score, selectors) in best.items() if not score.is_refuted}


def _uncapped_entries(ops: list[JudgedOp]) -> list[_Entry]:
    groups: dict[_Group, list[PlacedOp]] = defaultdict(list)
    # An entry that expired or was refuted is for a person to settle, not to be papered over.
    violating = (each for each in ops if each.verdict == "violation")
    for judged in (each for each in violating if not any(match.refutation for match in each.matches)):
        for piece in judged.uncovered:
            groups[_group(judged.placed, piece.route)].append(judged.placed)
    shapes = _narrowest({group: own for group, own in groups.items() if not group.is_backlog}, ops)
    backlog: dict[_Group, list[PlacedOp]] = defaultdict(list)
    for group in (each for each in groups if each not in shapes):
        backlog[group._replace(is_backlog=True)] += groups[group]
    chosen = shapes | _narrowest(backlog, ops)
    return list(dict.fromkeys(_Entry(group.is_backlog, group.cause, each) for group, each in chosen.items()))


def _capped_entries(ops: list[JudgedOp]) -> Iterator[_Entry]:
    """For one input. The caps are what the gate would spend, found by spending as it does."""
    entries = _uncapped_entries(ops)
    spent: list[dict[Hashable, Allowance]] = [defaultdict(partial(Allowance, math.inf)) for _ in entries]
    open_ops = [each for each in ops if each.uncovered]
    for judged, found in _selections([each.selectors for each in entries], open_ops):
        op, graph = judged.placed.op, judged.placed.graph
        cover, scope = Cover(op, judged.uncovered), Scope(graph, set(), set())
        for at in found:
            selectors = entries[at].selectors
            cover.clear(
                claimed_routes(selectors, op, judged.violations), spent[at][account_of(selectors, scope)]
            )
    for entry, accounts in zip(entries, spent, strict=True):
        use = most_spent(accounts.values())
        if use.calls:
            yield entry._replace(max_count=use.calls, max_flops=use.flops)


def _table(entry: _Entry, inputs: list[str], target: str | None, expires: date | None) -> dict[str, Any]:
    selectors = {key: list(value) for key, value in structs.asdict(entry.selectors).items() if value}
    return {
        "kind": "backlog" if entry.is_backlog else "shape",
        "inputs": inputs,
        "targets": [target] if target else None,
        **selectors,
        "max_count": entry.max_count,
        "max_flops": entry.max_flops,
        "reason": entry.cause if entry.is_backlog else _SHAPE_REASON,
        "expires": expires if entry.is_backlog else None,
    }


def baseline_entries(
    ops: list[JudgedOp], folder: Path, expires: date | None, chosen: Target | None
) -> list[dict[str, Any]]:
    """`chosen` is the user's --target: the same input may be audited for other GPUs too."""
    by_input = defaultdict(list)
    for judged in ops:
        # The files in a cache of kernels change their names, so device code is known by its folder.
        by_input[judged.placed.graph.folder or judged.placed.graph.input].append(judged)
    # Inputs that need the very same entries, as the ranks of one job do, share them.
    shared: dict[tuple[str | None, tuple[_Entry, ...]], list[str]] = defaultdict(list)
    for label, own in by_input.items():
        is_retargeted = chosen and not own[0].placed.graph.format.is_recording
        target = chosen.label or chosen.arch if chosen and is_retargeted else None
        name = own[0].placed.graph.recording  # the code that it was saved from can then use the entries too
        patterns = [input_pattern(label, folder), *([recording_label(name)] if name else [])]
        shared[target, tuple(_capped_entries(own))] += patterns
    return [
        _table(entry, list(dict.fromkeys(inputs)), target, expires)
        for (target, entries), inputs in shared.items()
        for entry in entries
    ]
