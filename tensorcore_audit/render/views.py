"""The tables of `explain` and `diff`."""

import re
from collections import defaultdict

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.symbols import instantiation
from tensorcore_audit.model.views import Change, Difference, Explanation
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import duration, op_summary, percent

_MOST_ROWS, _MOST_OPS = 40, 5
_MOVEMENTS = {
    "left": "Left tensor cores",
    "joined": "Joined tensor cores",
    "atom": "Changed atom",
    "unit": "Changed unit",
    "added": "New",
    "removed": "Gone",
}


def _explanation(page: Page, explanation: Explanation) -> None:
    op = explanation.op
    page.heading(op.site, op.verdict, STYLES[op.verdict])
    facts = {
        "op": f"{op_summary(op)}; kind {op.kind}" + (f", mode {op.mode}" if op.mode else ""),
        "input": ", ".join(
            filter(None, (op.input, op.target, *(f"{name}={size}" for name, size in (op.dims or {}).items())))
        ),
        "at": op.line and f"{op.file}:{op.line}",
        "cost": ", ".join(
            filter(
                None,
                (
                    counted(op.count, "call"),
                    f"{op.flops:,} FLOPs" if op.flops else "",
                    duration(op.time_us) if op.time_us else "",
                ),
            )
        ),
        "placed": "\n".join(explanation.placement),
        "cause": op.cause,
        "help": op.remedy,
    }
    for label, text in facts.items():
        if text:
            page.paragraph(text, (f"{label}: ", "cyan"), 2)
    for record, kernel in zip(op.kernels, explanation.kernels, strict=True):
        page.gap()
        page.line("  ", ("kernel: ", "cyan"), instantiation(kernel.name))
        verdict = " ".join(
            filter(
                None,
                (
                    record.unit,
                    *record.atoms,
                    record.basis and f"(by {record.basis})",
                    kernel.file and f"in {kernel.file}",
                ),
            )
        )
        for text in (verdict, *kernel.evidence):
            page.paragraph(text, indent=4)
    for entry in explanation.exemptions:
        page.gap()
        page.paragraph(
            " ".join(entry.reason.split()), (f"{entry.kind} exemption, line {entry.line}: ", "yellow"), 2
        )
        for text in entry.findings:
            page.paragraph(text, indent=4)


def render_explanations(page: Page, explanations: list[Explanation], everything: bool) -> None:
    ranked = sorted(explanations, key=lambda each: ("violation", "exempt", "ok").index(each.op.verdict))
    shown = ranked if everything else ranked[:_MOST_OPS]
    for explanation in shown:
        _explanation(page, explanation)
    page.more(len(ranked) - len(shown), "ops match")


def render_difference(page: Page, difference: Difference, everything: bool) -> None:
    for movement, title in _MOVEMENTS.items():
        groups: dict[object, list[Change]] = defaultdict(list)
        for change in (each for each in difference.changes if each.change == movement):
            groups[
                change.site if everything else re.sub(r"\d+", "", change.site),
                change.old,
                change.new,
                change.cause,
            ].append(change)
        if groups:
            page.heading(title, counted(sum(map(len, groups.values())), "op"), STYLES.get(movement, ""))
        shown = list(groups.values())[: None if everything else _MOST_ROWS]
        for first, *rest in shown:
            page.line("  ", first.site, (f"  and {len(rest)} like it" if rest else "", "dim"))
            moved = " -> ".join(filter(None, (first.old, first.new)))
            page.paragraph(moved + (f" ({first.cause})" if first.cause else ""), indent=4)
        page.more(len(groups) - len(shown))
    page.gap()
    word, verdict = ("PASS", "no work left") if difference.passed else ("FAIL", "work left")
    was, now = percent(difference.old_tensor_core_percent), percent(difference.new_tensor_core_percent)
    page.paragraph(
        f"{verdict} tensor cores; their share of {difference.measure}: {was} -> {now}",
        (f"{word} ", f"bold {STYLES[word]}"),
    )
