"""`check` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from tensorcore_audit.cli.options import (
    AuditFlags,
    all_option,
    audit_options,
    gathered,
    inputs_argument,
    output_options,
    stacked,
)
from tensorcore_audit.cli.output import Output

if TYPE_CHECKING:
    from tensorcore_audit.model.report import Report


class _GateFlags(NamedTuple):
    inputs: tuple[Path, ...]
    audit: AuditFlags
    strict: bool
    output: Output
    everything: bool


_options = stacked(
    inputs_argument,
    audit_options,
    click.option("--strict", is_flag=True, help="Warnings fail too."),
    output_options("markdown", "sarif", "junit", "html"),
    all_option,
    gathered("flags", _GateFlags),
)


def _to_html(report: "Report") -> str:
    from tensorcore_audit.render.html.document import to_html

    return to_html(report)


def _audit(flags: _GateFlags, *, overview: bool) -> bool:
    from tensorcore_audit.api import as_audit
    from tensorcore_audit.render import gate, junit, markdown, sarif
    from tensorcore_audit.render.overview import render_overview

    inputs, audit, strict, output, everything = flags
    run = audit.run(inputs, strict=strict)
    output.guard(run.files())
    result, draw = as_audit(run), render_overview if overview else gate.render_gate
    formats = {
        "json": result.to_json,
        "markdown": lambda: markdown.to_markdown(result, all_ops=overview),
        "sarif": lambda: sarif.to_sarif(result),
        "junit": lambda: junit.to_junit(result),
        "html": lambda: _to_html(result),
    }
    output.emit(lambda page: draw(page, result, everything), formats)
    return result.passed


@click.command()
@_options
def check(flags: _GateFlags) -> int:
    """Fail if work is off tensor cores without an exemption.

    An INPUT is an ONNX or .pt2 model, a PyTorch profiler trace, an Nsight export, TensorRT layer
    information, a plan, a binary, CUDA source, or a folder.
    """
    return 0 if _audit(flags, overview=False) else 1


@click.command()
@_options
def report(flags: _GateFlags) -> None:
    """Show where every op and kernel runs. Exits 0 whatever the verdict."""
    _audit(flags, overview=True)
