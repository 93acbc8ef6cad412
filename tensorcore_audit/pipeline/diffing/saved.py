"""Opens a saved JSON report."""

from pathlib import Path

from msgspec import Struct

from tensorcore_audit.files.text import decode_json, map_file
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import SCHEMA, Report


class _Versioned(Struct):
    schema: int | None = None


def read_saved_report(path: Path) -> Report | None:
    """None for a file that is an input, not a report."""
    data = map_file(path) if path.is_file() else memoryview(b"")
    if not bytes(data[:64]).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") or b'"traceEvents"' in bytes(
        data[:65536]
    ):
        return None
    schema = decode_json(data, _Versioned, path, "a report or an input").schema
    if schema not in (None, SCHEMA):
        raise refusal(
            Code.UNKNOWN_VERSION, f"report schema {schema} is not known; this release reads {SCHEMA}", path
        )
    report = None if schema is None else decode_json(data, Report, path, "a report of `check` or `report`")
    if report and not report.ops:
        raise refusal(Code.NO_OPS, "holds no ops, so there is nothing to compare", path)
    return report
