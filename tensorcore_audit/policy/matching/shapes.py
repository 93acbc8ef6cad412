"""The `shapes` selector, which speaks of single rows even where an op serves a range of them."""

from functools import cache

from tensorcore_audit.model import globs
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.sizes import Rows, merge_rows

_MOST_TRIED = 1 << 16


def shape_name(op: Op) -> str | None:
    """MxNxK, with ? for rows that are not known."""
    gemm = op.gemm
    return f"{op.rows or '?'}x{gemm.n}x{gemm.k}" if gemm.n and gemm.k else None


def columns_name(op: Op) -> str | None:
    """NxK."""
    gemm = op.gemm
    return f"{gemm.n}x{gemm.k}" if gemm.n and gemm.k else None


def is_any_row(pattern: str) -> bool:
    return not pattern.strip("*")


@cache
def rows_matching(pattern: str, rows: Rows, *, generous: bool) -> list[Rows]:
    """`pattern` is the M of MxNxK. Where the rows are too many to try, it is in doubt."""
    if is_any_row(pattern):
        return [rows]
    if pattern.isdecimal() and len(pattern) < 20:
        return [Rows(int(pattern), int(pattern))] if rows.holds(int(pattern)) else []
    if rows.last - rows.first >= _MOST_TRIED:
        return [rows] if generous else []
    tried = range(rows.first, rows.last + 1)
    return merge_rows(Rows(m, m) for m in tried if globs.matches(pattern, str(m)))
