"""`scan`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tensorcore_audit.cli.options import PATH, CodeFlags, all_option, code_options, output_options
from tensorcore_audit.cli.output import Output

if TYPE_CHECKING:
    from tensorcore_audit.model.machine_code import MachineCode
    from tensorcore_audit.render.page import Page

_UNITS = click.Choice(("tensor_core", "cuda_core", "memory", "unknown"), case_sensitive=False)


def _is_named(kernel: "MachineCode", names: tuple[str, ...]) -> bool:
    from tensorcore_audit.model.globs import matches

    return not names or any(
        matches(f"*{name}*", text) for name in names for text in (kernel.name, kernel.symbol)
    )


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
def scan(
    paths: tuple[Path, ...],
    units: tuple[str, ...],
    names: tuple[str, ...],
    code: CodeFlags,
    output: Output,
    everything: bool,
) -> None:
    """List the unit and atoms of every kernel in binaries or source.

    A PATH is a cubin, fatbin, object, library, executable, wheel, .ptx or .cu file, or a folder.
    """
    from tensorcore_audit.binaries import scan as scanner
    from tensorcore_audit.model.machine_code import Scan
    from tensorcore_audit.readers.device_code.reader import files_behind
    from tensorcore_audit.render.progress import progress_bar
    from tensorcore_audit.render.text import to_json

    output.guard(file for path in paths for file in files_behind(path, code.for_compiler()))
    with progress_bar() as progress:
        options = scanner.ScanOptions(code.target, code.for_compiler(), not code.no_cache, progress)
        kernels = [each for path in dict.fromkeys(paths) for each in scanner.scan(path, options).kernels]
    listed = [each for each in kernels if (not units or each.unit in units) and _is_named(each, names)]

    def draw(page: "Page") -> None:
        from tensorcore_audit.render.scan import render_scan

        render_scan(page, kernels, listed, everything)

    output.emit(draw, {"json": lambda: to_json(Scan(1, listed))})
