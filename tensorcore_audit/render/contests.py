"""The tables and the plot of `bench`."""

import math
from collections.abc import Sequence

from tensorcore_audit.bench.problem import Problem
from tensorcore_audit.bench.schedule import Fixture, Skipped
from tensorcore_audit.bench.settle import Result
from tensorcore_audit.model.problems import counted
from tensorcore_audit.policy.evidence import Contest
from tensorcore_audit.render.page import STYLES, Page

_HALF_WIDTH = 24


def _title(page: Page, fixture: Fixture) -> None:
    subject, others = fixture.subject, len({op.placed.op.site for op in fixture.ops}) - 1
    shape = f"{subject.dtype}, n = {subject.n}, k = {subject.k}" + f", batch = {subject.batch}" * (
        subject.batch > 1
    )
    page.heading(
        (fixture.site or "shape") + (f" and {counted(others, 'more site')}" if others > 0 else ""), shape
    )
    if fixture.stand_in and fixture.ops:
        page.paragraph("A stand-in is timed: the best of our CUDA-core kernels and cuBLASLt's.", indent=2)
    for note in fixture.notes:
        page.paragraph(note, indent=2)


def render_skipped(page: Page, skipped: Sequence[Skipped]) -> None:
    if skipped:
        page.heading("Not contested")
    for site, reason in dict.fromkeys((each.site, each.reason) for each in skipped):
        page.paragraph(reason, (f"{site}: ", "bold"), 2)


def render_schedule(page: Page, fixtures: Sequence[Fixture]) -> None:
    for fixture in fixtures:
        _title(page, fixture)
        page.paragraph(", ".join(map(str, fixture.rows)), ("rows: ", "dim"), 2)
        sides = (("subject", fixture.cuda_core), ("rival", fixture.tensor_core))
        cells = [
            (each.name, side, each.code.unit, each.code.atom or "")
            for side, members in sides
            for each in members
        ]
        page.table(("kernel", "side", "unit", "atom"), cells)
    page.gap()
    contests = counted(sum(len(each.rows) for each in fixtures), "contest")
    page.paragraph(f"{contests} compiled and not run. cuBLASLt joins in where it is installed.")


def _ratio(contest: Contest) -> float:
    return contest.best_tensor_core.estimate.median / contest.best_cuda_core.estimate.median


def _table(page: Page, contests: Sequence[Contest]) -> None:
    cells = []
    for contest in contests:
        subject = contest.subject
        problem = Problem(subject.dtype, contest.m, subject.n, subject.k, subject.batch)
        verdicts = ((f"{_ratio(contest):.2f}", contest.outcome()), ("", ""))
        for timing, verdict in zip((contest.best_cuda_core, contest.best_tensor_core), verdicts, strict=True):
            time = timing.estimate.median
            rates = f"{problem.traffic / time / 1e3:,.0f}", f"{problem.flops / time / 1e6:,.2f}"
            cells.append(
                (
                    timing.name,
                    str(contest.m),
                    f"{time:,.1f}",
                    f"{timing.estimate.noise:.1%}",
                    *rates,
                    *verdict,
                )
            )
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


def render_results(page: Page, results: Sequence[Result]) -> None:
    for fixture, contests, failures in (each for each in results if each.contests or each.failures):
        _title(page, fixture)
        if contests:
            _table(page, contests)
        if len(contests) > 1:
            _plot(page, contests)
        for failure in failures:
            page.paragraph(failure, ("no evidence: ", STYLES["error"]), 2)
