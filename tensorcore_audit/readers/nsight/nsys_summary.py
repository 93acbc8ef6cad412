"""The kernel summary that `nsys stats` writes as CSV."""

import re

from msgspec import structs

from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.nsight import SUMMARY_COLUMN, SYSTEMS_SUMMARY
from tensorcore_audit.readers.nsight.csv_table import Table, kernel_op, open_table

_BLIND_SPOT = (
    "a summary leaves out CUDA graphs that were traced as a whole, as they are by default, and its shares "
    "still add up to 100%. If the program uses graphs, record with --cuda-graph-trace=node, or audit the "
    "SQLite export, which shows them"
)
_ROUNDING = 0.05  # of each row's percentage


def _without_range(name: str) -> tuple[str, str]:
    """The `nvtx-name` report writes RANGE/KERNEL. A kernel's own slashes are all inside brackets."""
    depth = 0
    for mark in reversed(list(re.finditer(r"[<>()/]", name))):
        depth += {">": 1, ")": 1, "<": -1, "(": -1}.get(mark[0], 0)
        if mark[0] == "/" and depth <= 0 and mark.end() < len(name):
            return name[: mark.end()], name[mark.end() :]
    return "", name


def _op(table: Table, row: dict[str, str], total: str) -> Op:
    launches, unit = table.number(row["instances"]), re.search(r"\((\w+)\)", total)
    if not row["name"] or launches < 1 or launches % 1:
        raise table.error("a kernel needs a name and a whole number of instances")
    if launches > limits.SIZE:
        raise table.error(f"more than {limits.SIZE:,} instances", Code.LIMIT_EXCEEDED)
    scope, name = _without_range(row["name"])
    op = kernel_op(Kernel(name, int(launches), table.microseconds(row[total], unit[1] if unit else "ns")))
    return structs.replace(op, site=scope + op.site)


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    table = open_table(file, SUMMARY_COLUMN)
    total = next((column for column in table.columns if column.startswith("total time")), "total time (ns)")
    share = next((column for column in table.columns if re.fullmatch(r"time ?\(%\)", column)), "")
    ops, percent = [], 0.0
    for row in table.rows(total, "instances", "name"):
        ops.append(_op(table, row, total))
        percent += table.number(row[share].removesuffix("%").strip()) if row.get(share) else 100
    problems = [Problem.of(Code.SUMMARY_ONLY, _BLIND_SPOT, file.label)]
    # The shares are the only sign that rows were lost.
    if ops and percent < 100 - _ROUNDING * (len(ops) + 1):
        message = f"the rows add up to {percent:.1f}% of the kernel time, so some kernels are missing"
        if not file.text.endswith(("\n", "\r")):
            raise table.error(f"the file is truncated: {message}")
        problems.append(Problem.of(Code.PARTIAL_RECORDING, message, file.label))
    return [Graph(file.label, SYSTEMS_SUMMARY.format, PYTORCH, tuple(ops), problems=tuple(problems))]
