"""An op's explanation, as labelled lines."""

from collections.abc import Iterator

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import ExemptionRecord, KernelRecord, OpRecord
from tensorcore_audit.model.symbols import instantiation
from tensorcore_audit.render.text import dtype_text, duration, shape_text, work_text


def _listed(*parts: str | int | float | None, between: str = ", ") -> str:
    return between.join(str(each) for each in parts if each)


def lost_text(op: OpRecord) -> str:
    if op.lost_us is None:
        return "" if op.verdict == "ok" else "?"
    return ("≤" if op.healthy_us is None else "~") + duration(op.lost_us) if op.lost_us else ""


def _basis(basis: str | None) -> str | None:
    return "(predicted by rule)" if basis == "rule" else basis and f"(by {basis})"


def _kernel(kernel: KernelRecord) -> str:
    unit = _listed(kernel.unit, *kernel.atoms, _basis(kernel.basis), between=" ")
    launches = kernel.launches and counted(kernel.launches, "launch")
    time = kernel.time_us and duration(kernel.time_us)
    return f"{instantiation(kernel.name)}: {_listed(unit, launches, time)}"


def _times(op: OpRecord) -> Iterator[str]:
    if op.time_us:
        yield f"{duration(op.time_us)} measured"
    if op.estimated_us is not None and op.healthy_us is not None:
        yield f"~{duration(op.estimated_us)} estimated as placed, ~{duration(op.healthy_us)} at best"
    if op.lost_us:
        yield f"{lost_text(op)} lost"
    if op.error_pct:
        median, high = op.error_pct
        yield f"the estimate's median error is {median:.0f}% and its 90th percentile {high:.0f}%"
        yield f"constants fitted on {op.fitted_on}"


def _exemption(entry: ExemptionRecord) -> str:
    terms = _listed(
        entry.kind,
        entry.line and f"line {entry.line}",
        entry.ticket,
        entry.expires and f"expires {entry.expires}",
    )
    return f"{terms}: {' '.join(entry.reason.split())}"


def facts_of(op: OpRecord) -> list[tuple[str, str]]:
    """A label repeats where it has several lines."""
    call = _listed(op.op or op.kind, op.stage, dtype_text(op), shape_text(op), between=" ")
    dims = (f"{name}={size}" for name, size in (op.dims or {}).items())
    facts = [
        ("Work", _listed(call, counted(op.count, "call"), op.flops and f"{op.flops:,} FLOPs")),
        ("Work", work_text(op) or ""),
        ("Unit", _listed(op.unit, op.atom, _basis(op.basis), between=" ")),
        ("Unit", op.operands and f"multiplies {', '.join(op.operands)}"),
        *(("Unit", f"rows {each.rows[0]}..{each.rows[1]}: {each.unit}") for each in op.routes or ()),
        *(("Kernels", _kernel(each)) for each in op.kernels),
        ("Time", "; ".join(_times(op))),
        ("Cause", op.cause),
        ("Remedy", op.remedy),
        *(("Advice", f"{each.code}: {each.message}") for each in op.advice),
        ("Exemption", op.exemption and _exemption(op.exemption)),
        ("Source", op.file and _listed(op.file, op.line, between=":")),
        ("Input", _listed(op.input, op.target, *dims)),
    ]
    return [(label, text) for label, text in facts if text]
