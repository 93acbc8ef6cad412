"""Prints results as plain text, which pastes into a log or a document."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

Status = Literal["met", "MISSED", "not run", "measured"]


class Finding(NamedTuple):
    name: str
    result: str
    target: str = ""
    status: Status = "measured"


def judged(name: str, result: str, target: str, met: bool) -> Finding:
    return Finding(name, result, target, "met" if met else "MISSED")


def not_run(name: str, reason: str) -> Finding:
    return Finding(name, reason, status="not run")


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    cells = [[f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row] for row in rows]
    if not cells:
        return
    widths = [max(map(len, column)) for column in zip(header, *cells, strict=True)]
    for row in (header, ["-" * width for width in widths], *cells):
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(flush=True)


def conclude(findings: Sequence[Finding]) -> int:
    """Prints the findings and gives the exit code. What did not run is no success."""
    print_table(("check", "result", "target", "status"), findings)
    return int(not findings or any(each.status in ("MISSED", "not run") for each in findings))
