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

_NEVER_REPORTS = (".toml", ".onnx", ".pt2", ".cu", ".cuh")
_STDOUT = Path("-")
_FORMAT_OF_SUFFIX = {".json": "json", ".md": "markdown", ".sarif": "sarif", ".xml": "junit", ".html": "html"}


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


def say(text: str, stream: TextIO | None = None) -> None:
    """Lines that may hold users' text."""
    from tensorcore_audit.render.text import inert_in_logs, printable

    write(inert_in_logs(printable(text, keep="\n\t")) + "\n", stream)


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

    if isinstance(error, OSError):
        error = refusal(Code.UNREADABLE, error.strerror or str(error), error.filename)
    elif isinstance(error, MemoryError):
        error = refusal(Code.LIMIT_EXCEEDED, "out of memory")
    elif not isinstance(error, AuditError):
        if os.environ.get("TENSORCORE_AUDIT_TRACEBACK"):
            traceback.print_exception(error)
        error = refusal(Code.INTERNAL_ERROR, f"{error!r}. Set TENSORCORE_AUDIT_TRACEBACK=1 and report this")
    with suppress(OSError):
        say(str(error), sys.stderr)


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino


class Output(NamedTuple):
    """`--format` and `--output`."""

    chosen: str | None
    outputs: tuple[Path, ...]

    def guard(self, inputs: Iterable[Path | None]) -> None:
        """`inputs` is gone through only if an output exists already."""
        existing = {_identity(path): path for path in self.outputs if path.is_file()}
        for output in existing.values():
            if output.suffix.lower() in _NEVER_REPORTS and output.stat().st_size:
                raise click.UsageError(f"--output {output} would overwrite an input")
        for path in inputs if existing else ():
            if path and path.is_file() and _identity(path) in existing:
                raise click.UsageError(f"--output {existing[_identity(path)]} would overwrite an input")

    def _format_of(self, path: Path) -> str:
        implied = "sarif" if path.name.endswith(".sarif.json") else _FORMAT_OF_SUFFIX.get(path.suffix.lower())
        if implied and len(self.outputs) > 1:
            return implied
        return self.chosen or implied or "table"

    def emit(self, draw: Callable[["Page"], None], formats: Mapping[str, Callable[[], str]]) -> None:
        """With `--output`, files get the chosen format or what their names imply, and stdout the table."""
        from tensorcore_audit.files.writing import write_atomically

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
