"""`scan`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tensorcore_audit.cli.options import PATH, all_option, code_options, output_options, source_flags
from tensorcore_audit.cli.output import emit, guard_outputs

if TYPE_CHECKING:
    from tensorcore_audit.render.page import Page

_UNITS = click.Choice(("tensor_core", "cuda_core", "memory", "unknown"), case_sensitive=False)


@click.command()
@click.argument("paths", nargs=-1, required=True, type=PATH, metavar="PATH...")
@code_options
@click.option(
    "--unit", "units", multiple=True, type=_UNITS, help="List only kernels of this unit; repeatable."
)
@click.option(
    "--name",
    "names",
    multiple=True,
    metavar="GLOB",
    help="List only kernels whose name holds this; repeatable.",
)
@output_options()
@all_option
def scan(paths: tuple[Path, ...], units: tuple[str, ...], names: tuple[str, ...], **given: Any) -> None:
    """List the unit and atoms of every kernel in binaries or source.

    A PATH is a cubin, fatbin, object, library, executable, wheel, .ptx or .cu file, or a folder.
    """
    from tensorcore_audit.binaries import scan as scanner
    from tensorcore_audit.model import globs
    from tensorcore_audit.model.machine_code import Scan
    from tensorcore_audit.render.progress import progress_bar
    from tensorcore_audit.render.text import to_json

    guard_outputs(given["outputs"], paths)
    with progress_bar() as progress:
        options = scanner.ScanOptions(given["target"], source_flags(given), not given["no_cache"], progress)
        kernels = [code for path in dict.fromkeys(paths) for code in scanner.scan(path, options).kernels]
    listed = [
        code
        for code in kernels
        if (not units or code.unit in units)
        and (
            not names
            or any(globs.matches(f"*{name}*", text) for name in names for text in (code.name, code.symbol))
        )
    ]

    def draw(page: "Page") -> None:
        from tensorcore_audit.render.views import render_scan

        render_scan(page, kernels, listed, given["everything"])

    emit(given["chosen"], given["outputs"], draw, {"json": lambda: to_json(Scan(1, listed))})
