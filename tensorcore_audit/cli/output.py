"""Results go to stdout and files; errors go to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

if TYPE_CHECKING:
    from tensorcore_audit.render.page import Page

_FORMAT_OF_SUFFIX = {".json": "json", ".md": "markdown", ".sarif": "sarif", ".xml": "junit"}


def write(text: str, stream: TextIO | None = None, *, encoding: str | None = None) -> None:
    """A reader that has gone away, such as `head`, changes neither the exit code nor stderr."""
    stream = stream or sys.stdout
    data = memoryview(text.encode(encoding or stream.encoding, errors="replace"))
    try:
        stream.flush()
        while data:
            data = data[stream.buffer.write(data) :]
        stream.buffer.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show(draw: Callable[["Page"], None], stream: TextIO | None = None) -> None:
    from rich.console import Console

    from tensorcore_audit.render.page import Page

    page = Page(Console(file=stream or sys.stdout))
    draw(page)
    write(page.text(), stream)


def report_error(error: Exception) -> None:
    import traceback

    from tensorcore_audit.model.problems import AuditError, refusal
    from tensorcore_audit.render.text import printable

    if isinstance(error, OSError):
        error = refusal("unreadable", error.strerror or str(error), error.filename)
    elif isinstance(error, MemoryError):
        error = refusal("limit-exceeded", "out of memory")
    elif not isinstance(error, AuditError):
        if os.environ.get("TENSORCORE_AUDIT_TRACEBACK"):
            traceback.print_exception(error)
        error = refusal("internal-error", f"{error!r}. Set TENSORCORE_AUDIT_TRACEBACK=1 and report this")
    with suppress(OSError):
        write(printable(str(error), keep="\n\t") + "\n", sys.stderr)


def guard_outputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    existing = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.is_file() and any(map(output.samefile, existing)):
            raise click.UsageError(f"--output {output} would overwrite an input")


def _format_of(path: Path, chosen: str | None, *, is_alone: bool) -> str:
    implied = "sarif" if path.name.endswith(".sarif.json") else _FORMAT_OF_SUFFIX.get(path.suffix.lower())
    return (None if is_alone else implied) or chosen or implied or "table"


def emit(
    chosen: str | None,
    outputs: tuple[Path, ...],
    draw: Callable[["Page"], None],
    formats: Mapping[str, Callable[[], str]],
) -> None:
    """With `--output`, files get the chosen format or what their names imply, and stdout the table."""
    from tensorcore_audit.files.text import write_atomically

    def as_text(name: str) -> str:
        if name in formats:
            return formats[name]()
        from tensorcore_audit.render.page import plain_page

        page = plain_page()
        draw(page)
        return page.text()

    files = {
        path: _format_of(path, chosen, is_alone=len(outputs) == 1) for path in outputs if path != Path("-")
    }
    if lacking := [path for path, name in files.items() if name not in (*formats, "table")]:
        raise click.UsageError(f"this command has no {files[lacking[0]]} format for {lacking[0]}")
    if Path("-") in outputs or (chosen in formats and not outputs):
        write(as_text(chosen or "table"), encoding="utf-8")
    else:
        show(draw)
    for path, name in files.items():
        write_atomically(path, as_text(name))
