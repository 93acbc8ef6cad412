"""The table of `report`: where the work runs, op by op and kernel by kernel."""

from collections import defaultdict
from itertools import accumulate

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import KernelRecord, Report
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.render import gate
from tensorcore_audit.render.folding import PREDICTED, Costs, Folded, fold
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import dtype_text, duration, percent, shape_text, unit_text

_OPS, _KERNELS, _SITES = 20, 15, 3
_VERDICTS = {"ok": "", "exempt": "exempt", "tolerated": "tolerated", "violation": "FAIL"}
# Each unit has its own glyph, so that the bar reads without colour.
_GLYPHS = {"tensor_core": "█", "cuda_core": "▒", "memory": "·", "unknown": "?"}


def _bar(page: Page, report: Report, costs: Costs) -> None:
    shares = {unit: share for unit, share in report.shares(costs.measure).items() if share}
    label = f"{costs.measure} "
    edges = [0, *(round(total * (page.width - len(label)) / 100) for total in accumulate(shares.values()))]
    page.line(
        (label, "bold"),
        *((_GLYPHS[unit] * (edges[at + 1] - edges[at]), STYLES[unit]) for at, unit in enumerate(shares)),
    )
    page.line(
        *((f"{_GLYPHS[unit]} {unit} {percent(share)}  ", STYLES[unit]) for unit, share in shares.items())
    )


def _op_cells(row: Folded, costs: Costs) -> tuple[str, ...]:
    op = row.first
    return (
        row.site,
        dtype_text(op),
        shape_text(op),
        f"{row.calls:,}",
        costs.share(row.cost),
        unit_text(op),
        _VERDICTS[op.verdict],
    )


def _ops(page: Page, report: Report, costs: Costs, everything: bool) -> None:
    # Without times a memory op has no cost to rank it by.
    listed = [op for op in report.ops if everything or op.unit != "memory" or op.time_us or op.kernels]
    rows, unlisted = fold(listed, costs.measure), len(report.ops) - len(listed)
    shown = rows if everything else rows[:_OPS]
    page.heading("Ops", f"{counted(unlisted, 'memory op')} not listed" if unlisted else "")
    header = (
        "site",
        "dtype",
        "shape",
        "calls",
        "share" if costs.measure == "calls" else costs.measure,
        "unit",
        "",
    )
    page.table(header, [_op_cells(row, costs) for row in shown], right=header[3:5], elide=not everything)
    page.more(len(rows) - len(shown))
    if any(row.first.basis == "rule" for row in shown):
        page.paragraph(PREDICTED, indent=2, style="dim")


def _kernels(page: Page, report: Report, everything: bool) -> None:
    groups: dict[tuple[str, str, str, str], list[KernelRecord]] = defaultdict(list)
    for kernel in (kernel for op in report.ops for kernel in op.kernels):
        groups[short_name(kernel.name), kernel.unit, kernel.atom or "", kernel.basis or ""].append(kernel)
    rows = [
        (sum(each.time_us or 0 for each in members), sum(each.launches or 0 for each in members), key)
        for key, members in groups.items()
    ]
    rows.sort(key=lambda row: -row[0])
    shown = rows if everything else rows[:_KERNELS]
    if rows:
        page.heading("Kernels")
        cells = [
            (*key, f"{launches:,}" * bool(launches), duration(time) * bool(time))
            for time, launches, key in shown
        ]
        page.table(
            ("kernel", "unit", "atom", "basis", "runs", "time"),
            cells,
            right=("runs", "time"),
            elide=not everything,
        )
        page.more(len(rows) - len(shown), "kernels")


def _exemptions(page: Page, report: Report, costs: Costs, everything: bool) -> None:
    used = [each for each in report.exemptions if each.ops or everything]
    if used:
        page.heading("Exemptions")
    for each in used:
        entry, ops = each.exemption, [report.ops[index] for index in each.ops]
        sites = list(dict.fromkeys(row.site for row in fold(ops, costs.measure)))
        named = sites if everything else sites[:_SITES]
        share = costs.share(sum(op.cost(costs.measure) for op in ops))
        terms = filter(None, (entry.ticket, entry.expires and f"expires {entry.expires}"))
        covers = f"covers {counted(len(ops), 'op')}" + (f", {share} of {costs.measure}" if share else "")
        where = ": " * bool(sites) + ", ".join(named) + ", ..." * (len(sites) > len(named))
        reason = " ".join(entry.reason.split()) + "".join(f" ({term})" for term in terms)
        page.paragraph(f"{reason}\n{covers}{where}", (f"{entry.kind}, line {entry.line}: ", "yellow"), 2)


def render_overview(page: Page, report: Report, everything: bool = False) -> None:
    costs = Costs(report)
    _bar(page, report, costs)
    gate.opening(page, report, everything)
    _ops(page, report, costs, everything)
    _kernels(page, report, everything)
    _exemptions(page, report, costs, everything)
    gate.closing(page, report, everything)
