"""The tables and the plot of `bench`."""

import math
from collections.abc import Sequence

from tensorcore_audit.bench.kinds.registry import KINDS, libraries_of
from tensorcore_audit.bench.kinds.workload import Workload
from tensorcore_audit.bench.schedule import Schedule, Skipped
from tensorcore_audit.bench.series import ContestSeries, SeriesResult
from tensorcore_audit.model.problems import counted
from tensorcore_audit.policy.evidence import SCHEMA, Contest, Timing
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import to_json

_HALF_WIDTH = 24


def _title(page: Page, series: ContestSeries) -> None:
    others = len({op.placed.op.site for op in series.ops}) - 1
    more = f" and {counted(others, 'more site')}" if others > 0 else ""
    page.heading(f"{series.site or 'shape'}{more}", series.workload.title)
    if series.stand_in and series.ops:
        library = series.workload.library
        theirs = f" and {library.name}'s" if library else ""
        page.paragraph(f"A stand-in is timed: the best of our CUDA-core kernels{theirs}.", indent=2)
    for note in series.notes:
        page.paragraph(note, indent=2)


def render_skipped(page: Page, skipped: Sequence[Skipped]) -> None:
    if skipped:
        page.heading("Not contested")
    for site, reason in dict.fromkeys((each.site, each.reason) for each in skipped):
        page.paragraph(reason, (f"{site}: ", "bold"), 2)


def _contenders(page: Page, series: ContestSeries) -> None:
    sides = (("subject", series.cuda_core), ("rival", series.tensor_core))
    cells = [
        (each.name, side, each.code.unit, each.code.atom or "") for side, members in sides for each in members
    ]
    page.table(("kernel", "side", "unit", "atom"), cells)


def render_schedule(page: Page, schedule: Schedule) -> None:
    render_skipped(page, schedule.skipped)
    for series in schedule.series:
        _title(page, series)
        page.paragraph(", ".join(map(str, series.rows)), ("rows: ", "dim"), 2)
        _contenders(page, series)
    page.gap()
    contests = counted(sum(len(each.rows) for each in schedule.series), "contest")
    libraries = "".join(f" {each.name} joins in where it is installed." for each in libraries_of(KINDS))
    page.paragraph(f"{contests} compiled and not run.{libraries}")
    if not schedule.series and not schedule.skipped:
        page.paragraph("No measured entry covers an op here. Choose ops with --site or --backlog.")


def schedule_json(schedule: Schedule) -> str:
    scheduled = [
        {
            "site": each.site,
            "subject": each.subject,
            "rows": each.rows,
            "stand_in": each.stand_in,
            "cuda_core": [contender.name for contender in each.cuda_core],
            "tensor_core": [contender.name for contender in each.tensor_core],
        }
        for each in schedule.series
    ]
    skipped = [{"site": each.site, "reason": each.reason} for each in schedule.skipped]
    return to_json({"schema": SCHEMA, "scheduled": scheduled, "skipped": skipped})


def _ratio(contest: Contest) -> float:
    return contest.best_tensor_core.estimate.median / contest.best_cuda_core.estimate.median


def _timing_cells(timing: Timing, workload: Workload) -> tuple[str, ...]:
    time_us = timing.estimate.median
    return (
        timing.name,
        str(workload.rows),
        f"{time_us:,.1f}",
        f"{timing.estimate.noise:.1%}",
        f"{workload.bytes_moved / time_us / 1e3:,.0f}",
        f"{workload.flops / time_us / 1e6:,.2f}",
    )


def _table(page: Page, series: ContestSeries, contests: Sequence[Contest]) -> None:
    cells = []
    for contest in contests:
        workload = series.workload.with_rows(contest.m)
        verdict = f"{_ratio(contest):.2f}", contest.outcome()
        cells.append((*_timing_cells(contest.best_cuda_core, workload), *verdict))
        cells.append((*_timing_cells(contest.best_tensor_core, workload), "", ""))
    header = ("best kernel", "m", "µs", "±", "GB/s", "TFLOP/s", "ratio", "CUDA cores")
    page.table(header, cells, right=header[1:-1])


def _plot(page: Page, contests: Sequence[Contest]) -> None:
    """The ratio on a logarithmic axis, each way from a tie."""
    reach = max(1.0, *(abs(math.log2(_ratio(each))) for each in contests))
    page.gap()
    page.line((f"{'':9}{'tensor cores faster':>{_HALF_WIDTH}} | CUDA cores faster", "dim"))
    for contest in contests:
        ratio, style = _ratio(contest), STYLES[contest.outcome()]
        bar = "█" * round(abs(math.log2(ratio)) / reach * _HALF_WIDTH)
        left, right = (bar, "") if ratio < 1 else ("", bar)
        page.line(
            f"{contest.m:>8} ",
            (f"{left:>{_HALF_WIDTH}}", style),
            " | ",
            (right, style),
            f" {max(ratio, 1 / ratio):.2f}×",
        )
    lost = next((index for index, each in enumerate(contests) if each.outcome() != "win"), len(contests))
    if 0 < lost < len(contests):
        page.paragraph(
            f"CUDA cores win up to m = {contests[lost - 1].m}, and no longer at m = {contests[lost].m}.",
            indent=2,
        )


def render_results(page: Page, results: Sequence[SeriesResult]) -> None:
    for series, contests, failures in (each for each in results if each.contests or each.failures):
        _title(page, series)
        if contests:
            _table(page, series, contests)
        if len(contests) > 1:
            _plot(page, contests)
        for failure in failures:
            page.paragraph(failure, ("no evidence: ", STYLES["error"]), 2)
