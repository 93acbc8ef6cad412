"""Folds repeated calls into one op, and calls that differ only in their rows into a range."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import structs

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.work import Attention, Gemm

_FEWEST_IN_A_RANGE = 3  # two sizes at one place are more often two ops


def _family(op: Op) -> Op:
    """The op without the sizes that grow in a loop. What decides its placement stays."""
    work, rows = op.work, min(op.gemm.m or 0, 2)
    if op.flops is None:
        return op
    if isinstance(work, Attention):
        work = structs.replace(work, query=rows, key=min(work.key or 0, 2) + (work.key == work.query))
    elif isinstance(work, Gemm):
        reads_cache = op.mode == "decode" and op.name == "aten::bmm" and not work.lacks_tile
        work = structs.replace(work, m=rows, n=None, k=None) if reads_cache else work.with_rows(rows)
    return structs.replace(op, work=work, total_flops=None)


def _counted(op: Op, count: int) -> Op:
    return structs.replace(op, count=count, total_flops=op.total_flops and op.total_flops * count)


def _as_range(members: list[Op]) -> Op:
    rows = [op.gemm.m or 0 for op in members]
    largest = max(members, key=lambda op: (op.gemm.m, op.flops))
    return structs.replace(
        largest,
        count=sum(op.count for op in members),
        row_range=Rows(min(rows), max(rows)) if min(rows) < max(rows) else None,
        total_flops=sum(op.total_flops or (op.flops or 0) * op.count for op in members),
    )


def fold(calls: Mapping[Op, int]) -> tuple[Op, ...]:
    families: dict[Op, list[Op]] = defaultdict(list)
    for op, count in calls.items():
        families[_family(op)].append(_counted(op, count))
    folded: list[Op] = []
    for members in families.values():
        is_loop = len(members) >= (2 if members[0].mode == "decode" else _FEWEST_IN_A_RANGE)
        folded += [_as_range(members)] if is_loop else members
    return tuple(folded)
