"""The ranked list of what to fix."""

from collections.abc import Iterator, Mapping

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import Report
from tensorcore_audit.render.findings import Finding, legend, others_line, shortlist, total_line
from tensorcore_audit.render.html.markup import Markup, note, section, site_link, table, tag
from tensorcore_audit.render.text import dtype_text, shape_text, unit_text

MOST_LISTED = 10
_MOST_FOLDED = 100


def _cells(number: int, finding: Finding, remedy: str, *, names_inputs: bool) -> Iterator[Markup]:
    op = finding.row.first
    sizes = " ".join(filter(None, (op.stage, dtype_text(op), shape_text(op))))
    inputs = list(dict.fromkeys(each.input for each in finding.row.ops if names_inputs))
    where = counted(len(inputs), "input") if len(inputs) > 1 else "".join(inputs)
    facts = (sizes, counted(finding.row.calls, "call"), unit_text(op), where and f"in {where}")
    yield tag("td.number.dim", str(number))
    yield tag("td.number", tag("b", finding.lost))
    yield tag("td.number", finding.share)
    yield tag("td.number.dim", finding.error)
    yield tag("td", tag(f"span.badge.{finding.status}", finding.status))
    yield tag("td.cause", finding.cause)
    yield tag("td.where", site_link(finding.row.site), tag("div.dim", ", ".join(filter(None, facts))))
    yield tag("td.remedy", remedy)


def _table(findings: list[Finding], ranks: Mapping[int, int], *, names_inputs: bool) -> Markup:
    header = [
        *(tag("th.number", title) for title in ("#", "Lost", "Share", "Error")),
        *(tag("th", title) for title in ("Status", "Cause", "Site", "Remedy")),
    ]
    rows = []
    first_given: dict[str, int] = {}
    for finding in findings:
        number = ranks[id(finding)]
        first = first_given.setdefault(finding.remedy, number)
        remedy = finding.remedy if first == number else f"As for {first}."
        rows.append(_cells(number, finding, remedy, names_inputs=names_inputs))
    return table("findings", header, rows)


def what_to_fix(report: Report, findings: list[Finding]) -> Markup:
    if not findings:
        return section("fix", "What to fix", note("Nothing: no violation, backlog or slow path."))
    names_inputs = len({each.input for each in report.inputs}) > 1
    listed, failing, others = shortlist(findings, MOST_LISTED)
    folds = [(f"FAIL {each.cause}: {each.summary}", each.findings) for each in failing]
    folds += [(others_line(others), others)] if others else []
    ranks = {id(finding): rank for rank, finding in enumerate(findings, 1)}
    parts = [_table(listed, ranks, names_inputs=names_inputs)] if listed else []
    for summary, folded in folds:
        shown, rest = folded[:_MOST_FOLDED], len(folded[_MOST_FOLDED:])
        more = note(f"The table of ops has the other {rest:,}.") if rest else None
        parts.append(
            tag("details", tag("summary", summary), _table(shown, ranks, names_inputs=names_inputs), more)
        )
    notes = " ".join(legend([each.row.first for each in findings], report.inputs))
    return section("fix", "What to fix", *parts, notes and note(notes), aside=total_line(report))
