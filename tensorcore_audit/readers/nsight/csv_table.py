"""A table exported as CSV, wherever in the file its header is."""

import csv
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Kernel, Op
from tensorcore_audit.model.problems import AuditError, refusal
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.readers.common.reader import InputFile

_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "µs": 1.0, "μs": 1.0, "ms": 1e3, "s": 1e6}
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(,\d{3})+(\.\d+)?")


class Header(NamedTuple):
    offset: int
    delimiter: str


def find_header(text: str, column: str) -> Header | None:
    """Finds the line on which `column` is a whole cell."""
    cell = re.search(
        rf'(?:^|[,;\t]) *(?:" *)?{column} *"? *([,;\t])|([,;\t]) *(?:" *)?{column} *"? *\r?$',
        text,
        re.IGNORECASE | re.MULTILINE,
    )
    return cell and Header(text.rfind("\n", 0, cell.start() + 1) + 1, cell[1] or cell[2])


class Table:
    def __init__(self, text: str, header: Header, label: str) -> None:
        csv.field_size_limit(1 << 24)  # template names outgrow the default
        self.label, self._delimiter = label, header.delimiter
        self._skipped = text.count("\n", 0, header.offset)
        lines = io.StringIO(text[header.offset :], newline="")
        self._reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
        self.part = 0  # how often the header has come again, as where exports were joined
        self.columns = [cell.lower() for cell in next(self._cells(), [])]

    def error(self, message: str, code: Code = Code.BAD_INPUT) -> AuditError:
        return refusal(code, message, self.label, self._skipped + self._reader.line_num)

    def _cells(self) -> Iterator[list[str]]:
        try:
            for cells in self._reader:
                if any(cell.strip() for cell in cells) and not cells[0].startswith("=="):  # ==PROF== lines
                    yield [cell.strip() for cell in cells]
        except csv.Error as error:
            raise self.error(f"a truncated or damaged CSV row: {error}") from error

    def rows(self, *needed: str) -> Iterator[dict[str, str]]:
        if missing := [column for column in needed if column not in self.columns]:
            raise self.error(f'the column "{missing[0]}" is missing')
        least = max(map(self.columns.index, needed)) + 1
        for cells in self._cells():
            if len(cells) < least or any(cells[len(self.columns) :]):
                raise self.error(f"the row has {len(cells)} cells, and the header {len(self.columns)}")
            if [cell.lower() for cell in cells] == self.columns:
                self.part += 1
            else:
                yield dict(zip(self.columns, cells, strict=False))

    def number(self, cell: str) -> float:
        # With another delimiter the comma may be a decimal mark, and 1,234 is then ambiguous.
        is_grouped = _GROUPED.fullmatch(cell) and (
            self._delimiter == "," or "." in cell or cell.count(",") > 1
        )
        plain = cell.replace(",", "") if is_grouped else cell
        if not _NUMBER.fullmatch(plain) or not 0 <= float(plain) < 1e30:
            raise self.error(
                f'"{cell}" is not a number as Nsight writes it: export again, or use a decimal point'
            )
        return float(plain)

    def microseconds(self, cell: str, unit: str) -> float:
        scale = _MICROSECONDS.get(re.sub(r"ec(ond)?$", "", unit.lower()))
        if not scale:
            raise self.error(f'"{unit}" is not a unit of time')
        return self.number(cell) * scale


def open_table(file: InputFile, column: str) -> Table:
    """For a file that is known to have this column."""
    return Table(file.text, find_header(file.text, column) or Header(0, ","), file.label)


def kernel_op(kernel: Kernel) -> Op:
    site, calls = short_name(kernel.name), kernel.launches or 1
    return Op(site, None, "unknown", count=calls, kernels=(kernel,), is_bare_kernel=True)
