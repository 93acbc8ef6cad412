"""The line of every key and table in valid TOML or JSON, which the parsers do not keep."""

import re

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\w-]+|[\[\]{}=:,\n]''',
    re.DOTALL,
)


class _Tracker:
    """Follows the path of the key that the tokens so far are inside."""

    def __init__(self) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._line = 1
        self._table: KeyPath = ()
        self._latest: dict[KeyPath, int] = {}  # for each array of tables, the index of its last element
        self._brackets: list[tuple[KeyPath, int | None]] = []  # open arrays, with an index, and inline tables
        self._words: list[str] = []
        self._value: KeyPath | None = None  # set between a key and the end of its value
        self._header_depth = 0

    def _close_header(self) -> None:
        table: KeyPath = ()
        for word in self._words:
            table = (*table, self._latest[table], word) if table in self._latest else (*table, word)
            self.lines.setdefault(table, self._line)
        if self._header_depth == 2:
            self._latest[table] = self._latest.get(table, -1) + 1
            table = (*table, self._latest[table])
        self.lines[table] = self._line
        self._table, self._words, self._header_depth = table, [], 0

    def _close_key(self) -> None:
        path = self._brackets[-1][0] if self._brackets else self._table
        for word in self._words:
            path = (*path, word)
            self.lines.setdefault(path, self._line)
        self._value, self._words = path, []

    def _open(self, token: str) -> None:
        if token == "[" and self._value is None and not self._brackets:
            self._header_depth += 1
            return
        path = self._value or ()
        self.lines.setdefault(path, self._line)
        self._brackets.append((path, 0 if token == "[" else None))
        self._value = (*path, 0) if token == "[" else None

    def _close(self) -> None:
        if self._header_depth:
            self._close_header()
        elif self._brackets:
            self._value = self._brackets.pop()[0]

    def _next_item(self) -> None:
        path, index = self._brackets.pop()
        self._brackets.append((path, None if index is None else index + 1))
        self._value = None if index is None else (*path, index + 1)

    def feed(self, token: str) -> None:
        if token in "[{":
            self._open(token)
        elif token in "]}":
            self._close()
        elif token in "=:" and self._value is None:
            self._close_key()
        elif token == "," and self._brackets:
            self._next_item()
        elif token == "\n" and not self._brackets:
            self._value, self._words = None, []
        elif self._value is None and token[0] not in "#\n":
            self._words.append(token.strip("\"'"))
        self._line += token.count("\n")


def key_lines(text: str) -> dict[KeyPath, int]:
    tracker = _Tracker()
    for token in _TOKEN.findall(text):
        tracker.feed(token)
    return tracker.lines
