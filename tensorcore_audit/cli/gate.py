"""`check` and `report`."""

from pathlib import Path
from typing import Any

import click

from tensorcore_audit.cli.options import (
    all_option,
    audit_options,
    inputs_argument,
    output_options,
    run_inputs,
    stacked,
)
from tensorcore_audit.cli.output import emit, guard_outputs

_options = stacked(
    inputs_argument,
    audit_options,
    click.option("--strict", is_flag=True, help="Warnings fail too."),
    output_options("markdown", "sarif", "junit"),
    all_option,
)


def _audit(inputs: tuple[Path, ...], given: dict[str, Any], *, overview: bool) -> bool:
    from tensorcore_audit.api import as_audit
    from tensorcore_audit.render import gate, junit, markdown, sarif
    from tensorcore_audit.render.overview import render_overview

    run = run_inputs(inputs, given)
    guard_outputs(given["outputs"], run.files)
    result, draw = as_audit(run), render_overview if overview else gate.render_gate
    formats = {
        "json": result.to_json,
        "markdown": lambda: markdown.to_markdown(result, all_ops=overview),
        "sarif": lambda: sarif.to_sarif(result),
        "junit": lambda: junit.to_junit(result),
    }
    emit(given["chosen"], given["outputs"], lambda page: draw(page, result, given["everything"]), formats)
    return result.passed


@click.command()
@_options
def check(inputs: tuple[Path, ...], **given: Any) -> int:
    """Fail if work is off tensor cores without an exemption.

    An INPUT is an ONNX or .pt2 model, a PyTorch profiler trace, an Nsight export, TensorRT layer
    information, a plan, a binary, CUDA source, or a folder.
    """
    return 0 if _audit(inputs, given, overview=False) else 1


@click.command()
@_options
def report(inputs: tuple[Path, ...], **given: Any) -> None:
    """Show where every op and kernel runs. Exits 0 whatever the verdict."""
    _audit(inputs, given, overview=True)
