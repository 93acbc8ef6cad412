"""The ranked list of what to fix, for the terminal."""

from collections.abc import Iterable, Iterator

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.render.findings import (
    Finding,
    Rest,
    legend,
    others_line,
    shortlist,
    total_line,
)
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import dtype_text, shape_text, unit_text

_MOST_FINDINGS, _DETAILS, _INDENT = 10, 3, 5
_BUDGET_HINT = "To pass what costs this little, add a [budget] with tolerate_pct = 1 to the policy."


def _listed(page: Page, label: str, items: Iterable[str], limit: int | None) -> None:
    distinct = list(dict.fromkeys(items))
    if distinct:
        rest = len(distinct) - len(distinct[:limit])
        page.paragraph(
            ", ".join(distinct[:limit]) + (f" and {rest:,} more" if rest else ""),
            (f"{label}: ", "dim"),
            _INDENT,
        )


def _culprits(op: OpRecord) -> Iterator[str]:
    for kernel in op.kernels:
        name = short_name(kernel.name)
        if kernel.unit == op.unit and name not in op.site:
            yield f"{name} (by {kernel.basis})" if kernel.basis else name


class _Ranking:
    def __init__(self, page: Page, limit: int | None, *, names_inputs: bool) -> None:
        self._page, self._limit, self._names_inputs = page, limit, names_inputs
        self._given: dict[str, int] = {}  # each remedy, and the finding under which it stands

    def _details(self, ops: list[OpRecord], remedies: Iterable[str], number: int | None) -> None:
        page, limit = self._page, self._limit
        _listed(page, "kernels", (name for op in ops for name in _culprits(op)), limit)
        _listed(page, "at", (f"{op.file}:{op.line}" for op in ops if op.line), limit)
        _listed(page, "in", (op.input for op in ops if self._names_inputs), limit)
        distinct = list(dict.fromkeys(remedies))
        for remedy in distinct[:limit]:
            text = f"As for {self._given[remedy]}." if remedy in self._given else remedy
            page.paragraph(text, ("help: ", "cyan"), _INDENT)
            if number:
                self._given.setdefault(remedy, number)
        page.more(len(distinct) - len(distinct[:limit]), "remedies")

    def finding(self, number: int, finding: Finding) -> None:
        op, style = finding.row.first, STYLES[finding.status]
        self._page.hanging(
            [
                f"{number:>3}. ",
                (f"{finding.lost:>9} {finding.share:>6}  ", "bold"),
                (f"{finding.status} {finding.cause}  ", style),
            ],
            finding.row.site,
            _INDENT,
        )
        sizes = " ".join(filter(None, (op.stage, dtype_text(op), shape_text(op))))
        facts = (sizes, counted(finding.row.calls, "call"), unit_text(op), finding.error)
        self._page.paragraph(", ".join(filter(None, facts)), indent=_INDENT)
        own = (each.remedy for each in finding.row.ops if each.remedy and finding.status != "slow")
        self._details(finding.row.ops, (finding.remedy, *own), number)

    def failing(self, rest: Rest) -> None:
        label = (f"FAIL {rest.cause}  ", STYLES["FAIL"])
        self._page.paragraph(rest.summary, label, 2)
        self._details(rest.ops, (each.remedy for each in rest.findings), None)


def _fails_for_nothing(findings: list[Finding]) -> bool:
    failures = [each for each in findings if each.status == "FAIL"]
    return bool(failures) and all(
        each.is_costless and each.row.first.unit == "cuda_core" for each in failures
    )


def render_ranking(page: Page, report: Report, findings: list[Finding], everything: bool) -> None:
    if not findings:
        return
    page.heading("What to fix", total_line(report))
    names_inputs = len({each.input for each in report.inputs}) > 1
    ranking = _Ranking(page, None if everything else _DETAILS, names_inputs=names_inputs)
    shown, failing, others = shortlist(findings, None if everything else _MOST_FINDINGS)
    for number, finding in enumerate(shown, 1):
        ranking.finding(number, finding)
    for rest in failing:
        ranking.failing(rest)
    if others:
        page.paragraph(f"{others_line(others)}; --all lists them", indent=2)
    if not report.has_budget and _fails_for_nothing(findings):
        page.paragraph(_BUDGET_HINT, indent=2)
    page.gap()
    for note in legend([each.row.first for each in shown or findings], report.inputs):
        page.paragraph(note, style="dim")
