"""From a judged run to the report."""

from collections import defaultdict
from math import fsum

from msgspec import structs

from tensorcore_audit.model.graph import merge_rows
from tensorcore_audit.model.placed import OFF_TENSOR_CORES, PlacedKernel, Route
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
from tensorcore_audit.pipeline.run import Run
from tensorcore_audit.pipeline.source_advice import SourceAdvisor
from tensorcore_audit.placement.gain import estimate_gain_us
from tensorcore_audit.placement.remedies import remedy
from tensorcore_audit.policy.entries import Exemption
from tensorcore_audit.policy.judge import JudgedOp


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


def _remedy(judged: JudgedOp, cause: str, advisor: SourceAdvisor) -> str:
    notes = [remedy(cause, judged.placed)]
    for entry in judged.cleared_by if judged.uncovered else ():
        if entry.max_count and any(
            not (piece.route.rows and entry.selectors.rows)
            or piece.route.rows.shared_with(entry.selectors.rows)
            for piece in judged.uncovered
        ):
            notes.append(
                f"The exemption at line {entry.line} covers only "
                f"{counted(entry.max_count, 'call')}, and there are more."
            )
    return " ".join(filter(None, (*notes, advisor.advise(judged.placed) if judged.uncovered else None)))


def op_record(judged: JudgedOp, advisor: SourceAdvisor) -> OpRecord:
    placed, route = judged.placed, shown_route(judged)
    op, graph, found = placed.op, placed.graph, route.placement
    shape, flops = op.shape, op.flops and op.flops * op.count
    if op.row_range and route.rows:
        shape, flops = (
            structs.replace(shape, m=route.rows.last),
            flops and flops // op.row_range.last * route.rows.last,
        )
    times = [each.kernel.time_us for each in placed.kernels if each.kernel.time_us is not None]
    time_us = fsum(times) if times else op.time_us
    scalar_time = fsum(
        each.kernel.time_us or 0 for each in placed.kernels if each.placement.unit == "cuda_core"
    )
    open_rows = merge_rows(piece.route.rows for piece in judged.uncovered if piece.route.rows)
    gain = (
        estimate_gain_us(placed, found.cause, shape, flops, scalar_time or None)
        if found.unit == "cuda_core"
        else None
    )
    routes = [
        RouteRecord((each.rows.first, each.rows.last), each.placement.unit)
        for each in placed.routes
        if each.rows
    ]
    return OpRecord(
        input=graph.input,
        site=op.site,
        op=op.name,
        kind=op.kind,
        dtype=op.dtype,
        m=shape.m,
        n=shape.n,
        k=shape.k,
        batch=shape.batch,
        count=op.count,
        flops=flops,
        time_us=_rounded(time_us),
        unit=found.unit,
        atom=next(iter(found.atoms), None),
        basis=found.basis,
        kernels=[_kernel(each) for each in placed.kernels],
        verdict=judged.verdict,
        cause=found.cause,
        remedy=found.cause and _remedy(judged, found.cause, advisor),
        exemption=_exemption(judged.cleared_by[0]) if judged.verdict == "exempt" else None,
        target=str(graph.target) if graph.target else None,
        weights=op.weights,
        mode=op.mode,
        rows=op.row_range and (op.row_range.first, op.row_range.last),
        violating_rows=[(first, last) for first, last in open_rows] if op.row_range and open_rows else None,
        dims=dict(graph.dims) or None,
        file=op.location.file if op.location else None,
        line=op.location.line if op.location else None,
        estimated_gain_us=_rounded(gain),
        routes=routes if len(routes) > 1 else None,
    )


def _summary(run: Run, ops: list[OpRecord]) -> Summary:
    kernels = [each for judged in run.ops for each in judged.placed.kernels]
    launches = [each.kernel.launches for each in kernels if each.kernel.launches is not None]
    timed = [
        (each.placement.unit, each.kernel.time_us) for each in kernels if each.kernel.time_us is not None
    ]
    units = ("tensor_core", "cuda_core", "memory", "unknown")
    return Summary(
        violations=sum(op.verdict == "violation" for op in ops),
        exempt=sum(op.verdict == "exempt" for op in ops),
        launches=sum(launches) if launches else None,
        flops={
            unit: sum(op.flops or 0 for op in ops if op.unit == unit) for unit in units if unit != "memory"
        },
        time_us={unit: round(fsum(time for own, time in timed if own == unit), 3) for unit in units}
        if timed
        else None,
    )


def build_report(run: Run) -> Report:
    advisor = SourceAdvisor()
    ops = [op_record(judged, advisor) for judged in run.ops]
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
            InputRecord(
                each.input, each.format, str(each.target) if each.target else None, dict(each.dims) or None
            )
            for each in run.graphs
        ],
        run.policy.file,
        [Coverage(_exemption(entry), covered[entry.position]) for entry in run.policy.exemptions],
    )
