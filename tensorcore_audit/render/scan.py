"""The tables of `scan`."""

from collections import Counter

from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.symbols import instantiation
from tensorcore_audit.render.page import STYLES, Page

_UNITS = ("tensor_core", "cuda_core", "unknown", "memory")
_MOST_ROWS, _LONGEST_NAME = 40, 200


def _totals(page: Page, kernels: list[MachineCode]) -> None:
    files = {code.file for code in kernels}
    page.heading(counted(len(kernels), "kernel"), f"in {counted(len(files), 'file')}")
    counts = Counter[tuple[str, str]]((code.arch or "no code", code.unit) for code in kernels)
    architectures = sorted({arch for arch, _ in counts}, key=lambda arch: (len(arch.rstrip("af")), arch))
    rows = [(arch, *(f"{counts[arch, unit]:,}" for unit in _UNITS)) for arch in architectures]
    page.table(("arch", *_UNITS), rows, _UNITS)


def _kernel_table(page: Page, shown: list[MachineCode], everything: bool) -> None:
    if not shown:
        page.line("No kernel matches the filters.")
        return
    longest = None if everything else _LONGEST_NAME
    rows = [
        (instantiation(code.name)[:longest], code.arch or "", code.unit, code.atom or "") for code in shown
    ]
    page.table(("kernel", "arch", "unit", "atom"), rows)


def _notes(page: Page, code: MachineCode) -> None:
    name = instantiation(code.name)[:_LONGEST_NAME]
    for finding, note in code.noted_findings:
        page.paragraph(f"{name} {note}", (f"{finding}: ", "yellow"))
    if code.cause:
        page.paragraph(f"{name}: {code.evidence[0]}", (f"{code.cause}: ", STYLES["unknown"]))


def render_scan(page: Page, kernels: list[MachineCode], listed: list[MachineCode], everything: bool) -> None:
    _totals(page, kernels)
    ranked = sorted(listed, key=lambda code: _UNITS.index(code.unit))
    shown = ranked if everything else ranked[:_MOST_ROWS]
    page.gap()
    _kernel_table(page, shown, everything)
    page.more(len(ranked) - len(shown), "kernels")
    for code in shown:
        _notes(page, code)
