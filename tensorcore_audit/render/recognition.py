"""The table of `recognize`."""

from tensorcore_audit.pipeline.recognition import Emitted, FunctionRecord, Recognition
from tensorcore_audit.render.page import Page


def _function(page: Page, function: FunctionRecord, target: str) -> None:
    is_matmul = function.verdict == "matmul"
    page.gap()
    page.line(
        (f"{function.file}:{function.line}: {function.name}: ", "bold"),
        (function.verdict, "green" if is_matmul else "yellow"),
    )
    if function.dtypes:
        types = "{a} × {b}, summed in {sum}, stored as {c}".format(**function.dtypes)
        page.paragraph(
            f"{function.formula}, M×N×K = {function.m}×{function.n}×{function.k}; {types}", indent=2
        )
        primitives = f", with {' or '.join(function.primitives)}" * bool(function.primitives)
        page.paragraph(f"{function.precision or 'none'}{primitives}", (f"precision on {target}: ", "cyan"), 2)
    for note in function.notes:
        page.paragraph(note, indent=2)


def _emitted(page: Page, emitted: Emitted) -> None:
    page.heading(f"Wrote {emitted.file}", "compiled and scanned")
    cells = [(each.name, each.unit, each.atom or "") for each in emitted.kernels]
    page.table(("kernel", "unit", "atom"), cells)
    for kernel in (each for each in emitted.kernels if each.atom):
        page.paragraph(kernel.instructions[0], (f"{kernel.name}: ", "dim"), 2)
    page.line("  ", ("call: ", "cyan"), emitted.call)
    page.heading("# For a plan in this folder")
    for line in emitted.plan.splitlines():
        page.line(line)


def render_recognition(page: Page, recognition: Recognition) -> None:
    for function in recognition.functions:
        _function(page, function, recognition.target)
    if recognition.emitted:
        _emitted(page, recognition.emitted)
