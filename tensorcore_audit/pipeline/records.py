"""From a judged run to the report."""

from collections import Counter, defaultdict
from math import fsum
from typing import get_args

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import CONTRACTIONS
from tensorcore_audit.model.placed import OFF_TENSOR_CORES, PlacedKernel, PlacedOp, Placement, Route
from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import (
    SCHEMA,
    Coverage,
    ExemptionRecord,
    InputRecord,
    KernelRecord,
    OpRecord,
    Report,
    RouteRecord,
    Summary,
)
from tensorcore_audit.model.sizes import Rows, merge_rows
from tensorcore_audit.model.units import UnitName
from tensorcore_audit.model.work import UNSIZED, Work
from tensorcore_audit.pipeline.run import AuditRun
from tensorcore_audit.pipeline.source_advice import SourceAdvisor
from tensorcore_audit.placement.gain import estimate_gain_us
from tensorcore_audit.placement.remedies import remedy
from tensorcore_audit.policy.entries import Exemption
from tensorcore_audit.policy.judge import JudgedOp
from tensorcore_audit.policy.matching.selectors import Scope


def _rounded(time_us: float | None) -> float | None:
    return None if time_us is None else round(time_us, 3)


def _exemption(entry: Exemption) -> ExemptionRecord:
    return ExemptionRecord(
        entry.kind.value,
        entry.reason,
        entry.line,
        str(entry.expires) if entry.expires else None,
        entry.ticket,
    )


def _kernel(placed: PlacedKernel) -> KernelRecord:
    kernel, found = placed.kernel, placed.placement
    atom = next(iter(found.atoms), None)
    return KernelRecord(
        kernel.name, found.unit, atom, found.basis, kernel.launches, _rounded(kernel.time_us), found.atoms
    )


def shown_route(judged: JudgedOp) -> Route:
    """An op that takes several routes is reported by the one that matters most."""
    routes = judged.placed.routes
    off = [route for route in routes if route.placement.unit in OFF_TENSOR_CORES]
    return [*(piece.route for piece in judged.uncovered), *judged.violations, *off, routes[-1]][0]


def _cap_note(entry: Exemption) -> str:
    calls = counted(entry.max_count or 0, "call")
    return f"The exemption at line {entry.line} covers only {calls}, and there are more."


def _requirement_note(judged: JudgedOp, scope: Scope) -> str | None:
    """Says so where every requirement applies only because something is not known."""
    notes = []
    for requirement in judged.required_by:
        answers = requirement.selectors.answers(judged.placed, scope, generous=True)
        unknown = ["sites"] * requirement.is_site_unknown + [key for key, answer in answers if answer is None]
        if not unknown:
            return None
        keys = " and ".join(f"`{key}`" for key in unknown)
        notes.append(
            f"The requirement at line {requirement.line} applies because this input does not tell {keys}."
        )
    return next(iter(notes), None)


def _remedy(judged: JudgedOp, cause: Cause, run: AuditRun, advisor: SourceAdvisor) -> str:
    notes: list[str | None] = [remedy(cause, judged.placed)]
    if judged.uncovered:
        notes += map(_cap_note, judged.exhausted)
        notes += [
            _requirement_note(judged, run.scopes.of(judged.placed.graph)),
            advisor.advise(judged.placed),
        ]
    return " ".join(filter(None, notes))


def _shown_work(op: Op, route: Route) -> Work | None:
    """Of a range of rows, the most that the shown route serves."""
    return op.work_at(route.rows.last) if route.rows else op.work


def _time_us(placed: PlacedOp) -> float | None:
    times = [each.kernel.time_us for each in placed.kernels if each.kernel.time_us is not None]
    return fsum(times) if times else placed.op.time_us


def _gain_us(placed: PlacedOp, found: Placement, work: Work | None) -> float | None:
    if found.unit != "cuda_core":
        return None
    scalar = fsum(each.kernel.time_us or 0 for each in placed.kernels if each.placement.unit == "cuda_core")
    return estimate_gain_us(placed, found.cause, work, scalar or None)


def _pair(rows: Rows) -> tuple[int, int]:
    return rows.first, rows.last


def _violating_rows(judged: JudgedOp) -> list[tuple[int, int]] | None:
    if not judged.placed.op.row_range:
        return None
    return (
        list(map(_pair, merge_rows(piece.route.rows for piece in judged.uncovered if piece.route.rows)))
        or None
    )


def _routes(placed: PlacedOp) -> list[RouteRecord] | None:
    routes = [RouteRecord(_pair(each.rows), each.placement.unit) for each in placed.routes if each.rows]
    return routes if len(routes) > 1 else None


def _text(value: object) -> str | None:
    """A report holds plain strings, so that any release can open it."""
    return None if value is None else str(value)


def op_record(judged: JudgedOp, run: AuditRun, advisor: SourceAdvisor) -> OpRecord:
    placed, route = judged.placed, shown_route(judged)
    op, graph, found = placed.op, placed.graph, route.placement
    work = _shown_work(op, route)
    gemm, flops = (work.gemm, work.flops) if work else (UNSIZED, None)
    file, line = (op.location.file, op.location.line) if op.location else (None, None)
    return OpRecord(
        input=graph.input,
        site=op.site,
        op=op.name,
        kind=op.kind,
        dtype=_text(op.dtype),
        m=gemm.m,
        n=gemm.n,
        k=gemm.k,
        batch=gemm.batch,
        count=op.count,
        flops=flops and flops * op.count,
        time_us=_rounded(_time_us(placed)),
        unit=found.unit,
        atom=next(iter(found.atoms), None),
        basis=found.basis,
        kernels=list(map(_kernel, placed.kernels)),
        verdict=judged.verdict,
        cause=_text(found.cause),
        remedy=found.cause and _remedy(judged, found.cause, run, advisor),
        exemption=_exemption(judged.cleared_by[0]) if judged.verdict == "exempt" else None,
        target=_text(graph.target),
        weights=_text(op.weights),
        mode=op.mode,
        rows=op.row_range and _pair(op.row_range),
        violating_rows=_violating_rows(judged),
        dims=dict(graph.dims) or None,
        file=file,
        line=line,
        estimated_gain_us=_rounded(_gain_us(placed, found, work)),
        routes=_routes(placed),
        work=work if op.kind in CONTRACTIONS else None,
    )


def _time_by_unit(kernels: list[PlacedKernel], ops: list[OpRecord]) -> dict[str, float] | None:
    times: dict[str, list[float]] = {unit: [] for unit in get_args(UnitName)}
    for each in kernels:
        if each.kernel.time_us is not None:
            times[each.placement.unit].append(each.kernel.time_us)
    times["unknown"] += [op.time_us for op in ops if op.unit == "unknown" and op.time_us and not op.kernels]
    return {unit: round(fsum(own), 3) for unit, own in times.items()} if any(times.values()) else None


def _summary(run: AuditRun, ops: list[OpRecord]) -> Summary:
    kernels = [each for judged in run.ops for each in judged.placed.kernels]
    launches = [each.kernel.launches for each in kernels if each.kernel.launches is not None]
    verdicts = Counter(op.verdict for op in ops)
    flops = {"tensor_core": 0, "cuda_core": 0, "unknown": 0}
    for op in ops:
        if op.unit != "memory":
            flops[op.unit] += op.flops or 0
    return Summary(
        violations=verdicts["violation"],
        exempt=verdicts["exempt"],
        launches=sum(launches) if launches else None,
        flops=flops,
        time_us=_time_by_unit(kernels, ops),
    )


def build_report(run: AuditRun) -> Report:
    advisor = SourceAdvisor()
    ops = [op_record(judged, run, advisor) for judged in run.ops]
    covered = defaultdict(list)
    for index, judged in enumerate(run.ops):
        for entry in judged.cleared_by:
            covered[entry.position].append(index)
    return Report(
        SCHEMA,
        run.passed,
        _summary(run, ops),
        ops,
        run.problems,
        [
            InputRecord(each.input, each.format.name, _text(each.target), dict(each.dims) or None)
            for each in run.graphs
        ],
        run.policy.file,
        [Coverage(_exemption(entry), covered[entry.position]) for entry in run.policy.exemptions],
        run.skipped,
    )
