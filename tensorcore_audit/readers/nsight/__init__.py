"""The exports of Nsight Systems and Nsight Compute."""

import re
from functools import partial

from tensorcore_audit.model.formats import InputFormat
from tensorcore_audit.readers.common.reader import InputFile, Reader
from tensorcore_audit.readers.nsight.csv_table import find_header

# The column by which each table is known.
COMPUTE_COLUMN, SUMMARY_COLUMN = "Kernel Name", "Instances"
_DESCRIPTION = "an Nsight export"


def _is_database(file: InputFile) -> bool:
    return file.magic.startswith(b"SQLite format 3")


def _has_nsight_tables(file: InputFile) -> bool:
    return _is_database(file) and bool(re.search(rb"CUPTI_ACTIVITY_KIND|StringIds", file.data))


def _has_column(column: str, file: InputFile) -> bool:
    """A program's own output may come first, at any length."""
    if not file.is_text:
        return False
    found = re.finditer(column.encode(), file.data)
    texts = (
        file.narrow_head,
        *(bytes(file.data[max(each.start() - 4, 0) : each.end() + 4]) for each in found),
    )
    return any(find_header(text.decode(errors="replace"), column) for text in texts)


def _is_compute_report(file: InputFile) -> bool:
    return file.is_text and find_header(file.text, COMPUTE_COLUMN) is not None


def _is_summary(file: InputFile) -> bool:
    return file.is_text and find_header(file.text, SUMMARY_COLUMN) is not None


SYSTEMS_EXPORT = Reader(
    InputFormat(
        name="nsys",
        shows_kernels=True,
        shows_shapes=True,
        shows_times=True,
        shows_sites=True,
        is_recording=True,
        is_hand_written=False,
        absent_kernel_is_gap=True,
    ),
    _DESCRIPTION,
    _is_database,
    f"{__name__}.nsys_sqlite",
    _has_nsight_tables,
)
COMPUTE_REPORT = Reader(
    InputFormat(
        name="ncu",
        shows_kernels=True,
        shows_shapes=False,
        shows_times=True,
        shows_sites=False,
        is_recording=True,
        is_hand_written=False,
        absent_kernel_is_gap=True,
    ),
    _DESCRIPTION,
    _is_compute_report,
    f"{__name__}.ncu",
    partial(_has_column, COMPUTE_COLUMN),
)
SYSTEMS_SUMMARY = Reader(
    InputFormat(
        name="nsys-summary",
        shows_kernels=True,
        shows_shapes=False,
        shows_times=True,
        shows_sites=False,
        is_recording=True,
        is_hand_written=False,
        absent_kernel_is_gap=True,
    ),
    _DESCRIPTION,
    _is_summary,
    f"{__name__}.nsys_summary",
    partial(_has_column, SUMMARY_COLUMN),
)
