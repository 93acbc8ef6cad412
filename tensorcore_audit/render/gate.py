"""The table of `check`: failures, warnings and a summary."""

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import Report
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.render.folding import PREDICTED, Costs, Folded, verdict_line, violations_by_cause
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import dtype_text, shape_text, unit_text

_ROWS_PER_CAUSE, _INPUTS, _ADVICE, _DETAILS = 12, 4, 5, 3


def _skipped(page: Page, report: Report, everything: bool) -> None:
    if everything:
        for each in report.skipped:
            page.paragraph(f"{each.file}: {each.reason}", ("skipped: ", "dim"))
    elif report.skipped:
        shown = ", ".join(each.file for each in report.skipped[:_DETAILS])
        rest = len(report.skipped[_DETAILS:])
        page.paragraph(shown + (f" and {rest:,} more; --all says why" if rest else ""), ("skipped: ", "dim"))


def inputs(page: Page, report: Report, everything: bool) -> None:
    for each in report.inputs[:_INPUTS]:
        dims = " ".join(f"{name}={size}" for name, size in (each.dims or {}).items())
        facts = ", ".join(filter(None, (each.format, each.target or "GPU not recorded", dims)))
        page.paragraph(facts, (f"{each.input}: ", "bold"))
    if len(report.inputs) > _INPUTS:
        page.line(f"and {counted(len(report.inputs) - _INPUTS, 'more input')}")
    _skipped(page, report, everything)
    page.line((f"exemptions: {report.exemptions_file or 'none found'}", "dim"))


def op_table(
    page: Page, rows: list[Folded], costs: Costs, *, verdicts: bool = False, elide: bool = False
) -> None:
    header = (
        "site",
        "mode",
        "dtype",
        "shape",
        "calls",
        costs.measure if costs.measure != "calls" else "share",
        "unit",
        "",
    )
    cells = [
        (
            row.site,
            "" if verdicts else row.first.mode or "",
            dtype_text(row.first),
            shape_text(row.first),
            f"{row.calls:,}",
            costs.share(row.cost),
            unit_text(row.first),
            {"ok": "", "exempt": "exempt", "violation": "FAIL"}[row.first.verdict] if verdicts else "",
        )
        for row in rows
    ]
    page.table(header, cells, right=header[4:6], elide=elide)


def _listed(page: Page, label: str, items: list[str], limit: int | None) -> None:
    distinct = list(dict.fromkeys(items))
    if distinct:
        rest = len(distinct) - len(distinct[:limit])
        page.paragraph(
            ", ".join(distinct[:limit]) + (f" and {rest} more" if rest else ""), (f"{label}: ", "dim"), 2
        )


def _cause(
    page: Page, report: Report, cause: str, rows: list[Folded], costs: Costs, everything: bool
) -> None:
    ops, share = [op for row in rows for op in row.ops], costs.share(sum(row.cost for row in rows))
    page.heading(cause, counted(len(ops), "op") + (f", {share} of {costs.measure}" if share else ""), "red")
    shown, limit = (rows, None) if everything else (rows[:_ROWS_PER_CAUSE], _DETAILS)
    op_table(page, shown, costs)
    page.more(len(rows) - len(shown))
    ranked = [op for row in shown for op in row.ops]
    culprits = (
        (op, short_name(kernel.name), kernel)
        for op in ranked
        for kernel in op.kernels
        if kernel.unit == op.unit
    )
    _listed(
        page,
        "kernels",
        [
            f"{name} (by {each.basis})" if each.basis else name
            for op, name, each in culprits
            if name not in op.site
        ],
        limit,
    )
    _listed(page, "at", [f"{op.file}:{op.line}" for op in ranked if op.line], limit)
    _listed(
        page, "in", [op.input for op in ops] if len({each.input for each in report.inputs}) > 1 else [], limit
    )
    remedies = list(dict.fromkeys(op.remedy or "" for op in ranked))
    for text in remedies[:limit]:
        page.paragraph(text, ("help: ", "cyan"), 2)
    page.more(len(remedies) - len(remedies[:limit]), "remedies")


def closing(page: Page, report: Report, everything: bool) -> None:
    advice = [each for each in report.problems if each.severity == "advice"]
    shown = advice if everything else advice[:_ADVICE]
    page.gap()
    page.problems([*(each for each in report.problems if each.severity != "advice"), *shown])
    page.more(len(advice) - len(shown), "pieces of advice")
    page.gap()
    word = "PASS" if report.passed else "FAIL"
    page.paragraph(verdict_line(report), (f"{word} ", f"bold {STYLES[word]}"))


def render_gate(page: Page, report: Report, everything: bool = False) -> None:
    inputs(page, report, everything)
    costs, causes = Costs(report), violations_by_cause(report)
    for cause, rows in causes:
        _cause(page, report, cause, rows, costs, everything)
    if any(row.first.basis == "rule" for _, rows in causes for row in rows):
        page.gap()
        page.line((PREDICTED, "dim"))
    closing(page, report, everything)
