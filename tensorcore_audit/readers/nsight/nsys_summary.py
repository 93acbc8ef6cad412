"""The kernel summary that `nsys stats` writes as CSV."""

import re

from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph, Kernel
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.nsight import SUMMARY_COLUMN, SYSTEMS_SUMMARY
from tensorcore_audit.readers.nsight.csv_table import kernel_op, open_table

_ROUNDING = 0.05  # of each row's percentage


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    table = open_table(file, SUMMARY_COLUMN)
    total = next((column for column in table.columns if column.startswith("total time")), "total time (ns)")
    unit = re.search(r"\((\w+)\)", total)
    share = next((column for column in table.columns if re.fullmatch(r"time ?\(%\)", column)), "")
    ops, percent = [], 0.0
    for row in table.rows(total, "instances", "name"):
        launches = table.number(row["instances"])
        if not row["name"] or launches < 1 or launches % 1:
            raise table.error("a kernel needs a name and a whole number of instances")
        ops.append(
            kernel_op(
                Kernel(row["name"], int(launches), table.microseconds(row[total], unit[1] if unit else "ns"))
            )
        )
        percent += table.number(row[share].removesuffix("%").strip()) if row.get(share) else 100
    # The shares are the only sign that rows were lost.
    message = f"the rows add up to {percent:.1f}% of the kernel time, so some kernels are missing"
    is_partial = bool(ops) and percent < 100 - _ROUNDING * (len(ops) + 1)
    if is_partial and not file.text.endswith(("\n", "\r")):
        raise table.error(f"the file is truncated: {message}")
    problems = (Problem.of(Code.PARTIAL_RECORDING, message, table.label),) if is_partial else ()
    return [Graph(file.label, SYSTEMS_SUMMARY.format, PYTORCH, tuple(ops), problems=problems)]
