"""Markdown, for a job summary or a pull request."""

import re
from collections.abc import Iterable, Sequence

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import Report
from tensorcore_audit.model.views import Difference
from tensorcore_audit.render.folding import PREDICTED, Costs, Folded, fold, verdict_line, violations_by_cause
from tensorcore_audit.render.text import dtype_text, percent, printable, shape_text, unit_text

_MOST_ROWS = 50  # GitHub drops a job summary of over 1 MiB
# GitHub also makes links, mentions and emoji out of plain text; a word joiner prevents that.
_AUTOLINKED = re.compile(r"@(?=\w)|:(?=//|\w+:)|(?<=www)\.")


def escape(text: str) -> str:
    plain = (
        printable(" ".join(text.split("\n"))).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    )
    escaped = re.sub(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", plain)
    return _AUTOLINKED.sub(r"\g<0>&#8288;", escaped)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    listed = list(rows)
    lines = [f"| {' | '.join(map(escape, row))} |" for row in (header, *listed[:_MOST_ROWS])]
    rest = f"\n\nand {counted(len(listed) - _MOST_ROWS, 'more row')}" if len(listed) > _MOST_ROWS else ""
    return "\n".join([lines[0], "|" + " --- |" * len(header), *lines[1:]]) + rest


def _ops(rows: list[Folded], costs: Costs) -> str:
    return _table(
        ("Site", "Dtype", "Shape", "Calls", f"Share of {costs.measure}", "Unit", "Basis", "Verdict"),
        (
            (
                row.site,
                dtype_text(op),
                shape_text(op),
                str(row.calls),
                costs.share(row.cost),
                unit_text(op),
                op.basis or "",
                op.verdict,
            )
            for row in rows
            for op in [row.first]
        ),
    )


def to_markdown(report: Report, *, all_ops: bool) -> str:
    costs = Costs(report)
    inputs = dict.fromkeys(f"{each.input} on {each.target or 'an unrecorded GPU'}" for each in report.inputs)
    blocks = [
        f"## tensorcore-audit: {'PASS' if report.passed else 'FAIL'}",
        escape(verdict_line(report)),
        escape(f"Inputs: {'; '.join(inputs)}. Exemptions: {report.exemptions_file or 'none found'}."),
    ]
    for cause, rows in violations_by_cause(report):
        remedies = list(dict.fromkeys(row.first.remedy or "" for row in rows))[:3]
        blocks += [f"### {cause}", _ops(rows, costs), *map(escape, remedies)]
    if all_ops:
        blocks += [
            "### Ops",
            _ops(fold((op for op in report.ops if op.unit != "memory" or op.time_us), costs.measure), costs),
        ]
    if any(op.basis == "rule" and (all_ops or op.verdict == "violation") for op in report.ops):
        blocks.append(escape(PREDICTED))
    if used := [each for each in report.exemptions if each.ops]:
        cells = (
            (
                str(entry.line),
                entry.kind,
                str(len(each.ops)),
                entry.reason,
                entry.ticket or "",
                entry.expires or "",
            )
            for each in used
            for entry in [each.exemption]
        )
        blocks += ["### Exemptions", _table(("Line", "Kind", "Ops", "Reason", "Ticket", "Expires"), cells)]
    if report.skipped:
        blocks += [
            "### Skipped",
            _table(("File", "Why"), ((each.file, each.reason) for each in report.skipped)),
        ]
    if report.problems:
        blocks += [
            "### Problems",
            _table(("Problem", "Message"), ((each.heading, each.message) for each in report.problems)),
        ]
    return "\n\n".join(blocks) + "\n"


def difference_to_markdown(difference: Difference) -> str:
    was, now = percent(difference.old_tensor_core_percent), percent(difference.new_tensor_core_percent)
    cells = (
        (each.change, each.site, each.old or "", each.new or "", each.cause or "")
        for each in difference.changes
    )
    blocks = [
        f"## tensorcore-audit diff: {'PASS' if difference.passed else 'FAIL'}",
        escape(f"Share of {difference.measure} on tensor cores: from {was} to {now}."),
        _table(("Change", "Site", "Old", "New", "Cause"), cells) if difference.changes else "No op moved.",
    ]
    return "\n\n".join(blocks) + "\n"
