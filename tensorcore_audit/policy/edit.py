"""Changes exemptions.toml, keeping its comments, order and line endings."""

import re
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli
import tomlkit

from tensorcore_audit.files.lines import key_lines
from tensorcore_audit.files.text import read_text, write_atomically
from tensorcore_audit.files.toml_writing import entry_text, toml_value
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy.parse import parse_policy

_NEW_FILE = "version = 1\n"


def _is_toml(text: str) -> bool:
    """A line that looks like a comment may end a string."""
    try:
        tomli.loads(text)
    except tomli.TOMLDecodeError:
        return False
    return True


class PolicyEditor:
    """Entries are cut out of the text by line, so that each keeps the comment above it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        original = read_text(path) if path.exists() else _NEW_FILE
        self._newline = "\r\n" if "\r\n" in original else "\n"
        self._bom = BOM_UTF8 if path.exists() and path.read_bytes().startswith(BOM_UTF8) else b""
        self.original = original.replace("\r\n", "\n")
        self._lines = [f"{line}\n" for line in self.original.removesuffix("\n").split("\n")]
        self._starts = key_lines(self.original)
        self._changes: dict[int, str] = {}
        self._added: list[str] = []
        if ("exempt",) in self._starts and not self._lines[self._starts["exempt",] - 1].lstrip().startswith(
            "[["
        ):
            raise refusal(
                Code.BAD_SYNTAX,
                "only a file that writes its entries as [[exempt]] tables can be edited",
                path,
            )

    def _span(self, position: int) -> tuple[int, int, int]:
        """The lines of an entry: where its comment starts, where its header is, and where it ends."""
        header = self._starts["exempt", position] - 1
        end = min(
            (line - 1 for at, line in self._starts.items() if len(at) == 2 and line - 1 > header),
            default=len(self._lines),
        )
        while self._lines[end - 1].strip()[:1] in ("", "#") and _is_toml(
            "".join(self._lines[header : end - 1])
        ):
            end -= 1
        start = header
        while start and re.fullmatch(r"\s*#((?!'{3}|\"{3}).)*\n", self._lines[start - 1]):
            start -= 1
        return (start or header), header, end  # a comment that opens the file is the file's

    def remove(self, position: int) -> None:
        self._changes[position] = ""

    def rewrite(self, position: int, *changes: Mapping[str, object]) -> None:
        """Replace an entry with one copy for each set of new values. The first keeps the comment above.

        None turns a key's line into a comment, so that nothing the user wrote is lost.
        """
        start, header, end = self._span(position)
        copies = []
        for values in changes:
            dropped = {self._starts.get(("exempt", position, key)) for key in values if values[key] is None}
            lines = enumerate(self._lines[header:end], header + 1)
            document = tomlkit.parse("".join("# " * (number in dropped) + line for number, line in lines))
            entries: Any = document["exempt"]
            entries[0].update({key: toml_value(value) for key, value in values.items() if value is not None})
            copies.append(document.as_string())
        self._changes[position] = "".join(self._lines[start:header]) + "\n".join(copies)

    def add(self, values: Mapping[str, object]) -> None:
        self._added.append(entry_text("[[exempt]]", values))

    def text(self) -> str:
        if not self._changes and not self._added:
            return self.original
        lines = list(self._lines)
        for position, replacement in sorted(self._changes.items(), reverse=True):
            start, _, end = self._span(position)
            start -= not replacement and start > 0 and not lines[start - 1].strip()
            lines[start:end] = [replacement]
        return "\n".join(["".join(lines).rstrip("\n") + "\n", *self._added])

    def save(self) -> None:
        text = self.text()
        if text != self.original:
            parse_policy(self.path, text)  # never leave a file that the gate cannot read
            write_atomically(self.path, self._bom + text.replace("\n", self._newline).encode())
