"""Results go to stdout and files; errors go to stderr."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TextIO

import click

if TYPE_CHECKING:
    from tensorcore_audit.render.page import Page

_STDOUT = Path("-")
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

    from tensorcore_audit.model.codes import Code
    from tensorcore_audit.model.problems import AuditError, refusal
    from tensorcore_audit.render.text import printable

    if isinstance(error, OSError):
        error = refusal(Code.UNREADABLE, error.strerror or str(error), error.filename)
    elif isinstance(error, MemoryError):
        error = refusal(Code.LIMIT_EXCEEDED, "out of memory")
    elif not isinstance(error, AuditError):
        if os.environ.get("TENSORCORE_AUDIT_TRACEBACK"):
            traceback.print_exception(error)
        error = refusal(Code.INTERNAL_ERROR, f"{error!r}. Set TENSORCORE_AUDIT_TRACEBACK=1 and report this")
    with suppress(OSError):
        write(printable(str(error), keep="\n\t") + "\n", sys.stderr)


class Output(NamedTuple):
    """`--format` and `--output`."""

    chosen: str | None
    outputs: tuple[Path, ...]

    def guard(self, inputs: Iterable[Path | None]) -> None:
        existing = [path for path in inputs if path and path.exists()]
        for output in self.outputs:
            if output.is_file() and any(map(output.samefile, existing)):
                raise click.UsageError(f"--output {output} would overwrite an input")

    def _format_of(self, path: Path) -> str:
        implied = "sarif" if path.name.endswith(".sarif.json") else _FORMAT_OF_SUFFIX.get(path.suffix.lower())
        if implied and len(self.outputs) > 1:
            return implied
        return self.chosen or implied or "table"

    def emit(self, draw: Callable[["Page"], None], formats: Mapping[str, Callable[[], str]]) -> None:
        """With `--output`, files get the chosen format or what their names imply, and stdout the table."""
        from tensorcore_audit.files.text import write_atomically

        writers: dict[str, Callable[[], str]] = {**formats, "table": partial(_plain_table, draw)}
        files = {path: self._format_of(path) for path in self.outputs if path != _STDOUT}
        for path, name in files.items():
            if name not in writers:
                raise click.UsageError(f"this command has no {name} format for {path}")
        if _STDOUT in self.outputs or (self.chosen in formats and not self.outputs):
            write(writers[self.chosen or "table"](), encoding="utf-8")
        else:
            show(draw)
        for path, name in files.items():
            write_atomically(path, writers[name]())


def _plain_table(draw: Callable[["Page"], None]) -> str:
    from tensorcore_audit.render.page import plain_page

    page = plain_page()
    draw(page)
    return page.text()
