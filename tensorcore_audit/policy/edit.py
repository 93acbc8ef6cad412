"""Changes exemptions.toml, keeping its comments, order and line endings."""

import re
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from difflib import unified_diff
from itertools import compress
from pathlib import Path
from typing import Any

import tomli
import tomlkit

from tensorcore_audit.files.lines import key_lines
from tensorcore_audit.files.toml_writing import entry_text, toml_value
from tensorcore_audit.files.writing import replace_unchanged
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy.entries import FILE_NAME, Policy
from tensorcore_audit.policy.parse import parse_policy

_NEW_FILE = "version = 1\n"
_COMMENT = re.compile(r"\s*#((?!'{3}|\"{3}).)*\n")


def _is_toml(text: str) -> bool:
    """A line that looks like a comment may end a string."""
    try:
        tomli.loads(text)
    except tomli.TOMLDecodeError:
        return False
    return True


def _plain(lines: list[str]) -> str:
    return "".join(lines).replace("\r\n", "\n")


class PolicyEditor:
    """Edits the very text that the policy was read from, so that positions mean what they meant to the audit.

    Entries are cut out by line, so that each keeps the comment above it.
    """

    def __init__(self, policy: Policy) -> None:
        self.path, self._stored = policy.path or Path(FILE_NAME), policy.stored
        original = _NEW_FILE if self._stored is None else self._stored.decode("utf-8-sig")
        self._newline = "\r\n" if original.count("\r\n") * 2 > original.count("\n") else "\n"
        ended = original if original.endswith("\n") or not original else original + self._newline
        self._lines = re.findall(r"[^\n]*\n", ended)
        self._starts = key_lines(original)
        is_table = (len(at) == 1 or (len(at) == 2 and isinstance(at[1], int)) for at in self._starts)
        self._headers = sorted(line - 1 for line in compress(self._starts.values(), is_table))
        self._changes: dict[int, str] = {}
        self._added: list[str] = []
        first = self._starts.get(("exempt",))
        if first and not self._lines[first - 1].lstrip().startswith("[["):
            message = "only a file that writes its entries as [[exempt]] tables can be edited"
            raise refusal(Code.BAD_SYNTAX, message, self.path)

    def _span(self, position: int) -> tuple[int, int, int]:
        """The lines of an entry: where its comment starts, where its header is, and where it ends."""
        header = self._starts["exempt", position] - 1
        following = bisect_right(self._headers, header)
        end = self._headers[following] if following < len(self._headers) else len(self._lines)
        while self._lines[end - 1].strip()[:1] in ("", "#") and _is_toml(
            "".join(self._lines[header : end - 1])
        ):
            end -= 1
        start = header
        while start and _COMMENT.fullmatch(self._lines[start - 1]):
            start -= 1
        return (start or header), header, end  # a comment that opens the file is the file's

    def remove(self, position: int) -> None:
        self._changes[position] = ""

    def _copy(self, position: int, values: Mapping[str, object]) -> str:
        _, header, end = self._span(position)
        dropped = {self._starts.get(("exempt", position, key)) for key in values if values[key] is None}
        lines = enumerate(self._lines[header:end], header + 1)
        document = tomlkit.parse(_plain(["# " * (number in dropped) + line for number, line in lines]))
        entries: Any = document["exempt"]
        entries[0].update({key: toml_value(value) for key, value in values.items() if value is not None})
        return document.as_string()

    def rewrite(self, position: int, *changes: Mapping[str, object]) -> None:
        """Replace an entry with one copy for each set of new values. The first keeps the comment above.

        None turns a key's line into a comment, so that nothing the user wrote is lost.
        """
        start, header, _ = self._span(position)
        copies = "\n".join(self._copy(position, values) for values in changes)
        newline = "\r\n" if self._lines[header].endswith("\r\n") else "\n"
        self._changes[position] = "".join(self._lines[start:header]) + copies.replace("\n", newline)

    def add(self, values: Mapping[str, object]) -> None:
        self._added.append(entry_text("[[exempt]]", values))

    def _replaced(self) -> Iterator[tuple[int, int, str]]:
        for position, replacement in sorted(self._changes.items()):
            start, _, end = self._span(position)
            follows_blank = start > 0 and not self._lines[start - 1].strip()
            yield start - (follows_blank and not replacement), end, replacement

    def text(self) -> str:
        parts, done = [], 0
        for start, end, replacement in self._replaced():
            parts += [*self._lines[done:start], replacement]
            done = end
        parts = [*filter(None, parts), *self._lines[done:]]
        while parts and not parts[-1].strip():
            parts.pop()
        return "".join(parts) + "".join(f"\n{each}" for each in self._added).replace("\n", self._newline)

    def changed_lines(self) -> Iterator[str]:
        """As in a diff, without context."""
        for start, end, replacement in self._replaced():
            old, new = (_plain(lines).split("\n") for lines in (self._lines[start:end], [replacement]))
            lines = list(unified_diff(old, new, n=0, lineterm=""))[2:]
            yield from (line for line in lines if not line.startswith("@@"))
        for entry in self._added:
            yield from (f"+{line}" for line in f"\n{entry}".split("\n")[:-1])

    def edited(self) -> Policy:
        """Never leaves a file that the gate cannot read."""
        bom = BOM_UTF8 if (self._stored or b"").startswith(BOM_UTF8) else b""
        return parse_policy(self.path, bom + self.text().encode())

    def save(self) -> None:
        if self._changes or self._added:
            replace_unchanged(self.path, self._stored, self.edited().stored or b"")
