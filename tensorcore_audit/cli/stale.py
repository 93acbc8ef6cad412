"""A run that could not audit must not leave an earlier run's passing report for CI to publish."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from tensorcore_audit.files.writing import is_stream

_ENDS = 4096
# Only a file that we wrote is removed: `--output` may name one of the user's by mistake.
_OUR_START = re.compile(
    rb'\{\s*"schema": \d+,\s*"passed":'
    rb'|\{\s*"\$schema": "[^"]*sarif(?:[^{]*\{){3}\s*"name": "tensorcore-audit"'
    rb'|<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite name="tensorcore-audit"|## tensorcore-audit'
    rb"|<!doctype html>\s*<!-- tensorcore-audit"
)
_OUR_END = re.compile(
    rb"^(?:PASS|FAIL) (?:[\d,]+ violations?,|(?:no )?work )[^\n]*\n(?:  [^\n]*\n)*\Z", re.MULTILINE
)


def _is_our_report(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(_ENDS)
        file.seek(max(path.stat().st_size - _ENDS, 0))
        return bool(_OUR_START.match(start) or _OUR_END.search(file.read()))


def _paths(value: object) -> Iterator[Path]:
    for each in value if isinstance(value, tuple | list) else [value]:
        if isinstance(each, str | Path):
            yield Path(each)


def _named_files(group: click.Group, args: list[str]) -> tuple[list[Path], list[Path]]:
    """The outputs, and every other file. The command line itself may be what is wrong."""
    command = group.commands.get(args[0]) if args else None
    if not command:
        return [], []
    context = click.Context(command, resilient_parsing=True, ignore_unknown_options=True)
    values, rest, _ = command.make_parser(context).parse_args(args[1:])
    outputs = list(_paths(values.pop("outputs", None)))
    return outputs, [path for value in (*values.values(), rest) for path in _paths(value)]


def discard_stale_reports(group: click.Group, args: list[str]) -> None:
    outputs, others = _named_files(group, args)
    kept = {os.path.realpath(path) for path in others if "\0" not in str(path)}
    for path in outputs:
        with suppress(OSError, ValueError):  # the run's own error is the one to report
            real = Path(os.path.realpath(path))
            if str(real) not in kept and not is_stream(path) and _is_our_report(real):
                real.unlink()
