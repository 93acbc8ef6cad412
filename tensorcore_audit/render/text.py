"""Numbers and users' text, made fit to show."""

import json
import re

import msgspec
from msgspec import structs

from tensorcore_audit.model.report import OpRecord

# Control characters, and those that reorder or split lines or that XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str, keep: str = "") -> str:
    return _UNPRINTABLE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def inert_in_logs(text: str) -> str:
    """CI runners obey a line of the log that starts with :: or holds ##[ or ##vso[."""
    return re.sub(r"(?m)(?<=##)(vso)?\[|^([^\S\n]*):(?=:)", _as_escape, text)


def _as_escape(match: re.Match[str]) -> str:
    return f"{match[0][:-1]}\\x{ord(match[0][-1]):02x}"


def to_json(value: object) -> str:
    try:
        encoded = msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file's name that is not UTF-8, which JSON cannot hold as it is
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
        encoded = text.encode(errors="surrogateescape").decode(errors="replace").encode()
    return msgspec.json.format(encoded, indent=2).decode() + "\n"


def duration(time_us: float) -> str:
    scale, unit = next((each for each in ((1e6, "s"), (1e3, "ms")) if time_us >= each[0]), (1, "µs"))
    return f"{time_us / scale:.{0 if time_us >= 100 * scale else 1}f} {unit}"


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.05 else f"{share:.1f}%"


def shape_text(op: OpRecord) -> str:
    """`batch: m×n×k`, with ? for a size that is not known."""
    if op.m is None and op.n is None and op.k is None:
        return ""
    ranges = op.violating_rows or ([op.rows] if op.rows else [])
    rows = ",".join(str(first) if first == last else f"{first}..{last}" for first, last in ranges) or op.m
    sizes = "×".join("?" if size is None else str(size) for size in (rows, op.n, op.k))
    return f"{op.batch}:{sizes}" if op.batch not in (None, 1) else sizes


def dtype_text(op: OpRecord) -> str:
    return "/".join(filter(None, (op.dtype, op.weights)))


def unit_text(op: OpRecord) -> str:
    """A prediction is marked with a tilde."""
    return f"{'~' if op.basis == 'rule' else ''}{op.unit}"


def op_summary(op: OpRecord) -> str:
    basis = {None: None, "rule": "(predicted)"}.get(op.basis, f"(by {op.basis})")
    return " ".join(filter(None, (op.op, dtype_text(op), shape_text(op), "is", op.unit, op.atom, basis)))


def work_text(op: OpRecord) -> str | None:
    if not op.work or op.work is op.work.gemm:
        return None
    known = ((key, value) for key, value in structs.asdict(op.work).items() if value is not None)
    return ", ".join(
        f"{key}={'×'.join(map(str, value)) if isinstance(value, tuple) else value}" for key, value in known
    )
