"""The line of every key and table in valid TOML or JSON, which the parsers do not keep."""

import re

KeyPath = tuple[str | int, ...]

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*|[\w-]+|[\[\]{}=:,\n]''',
    re.DOTALL,
)


def key_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    latest: dict[KeyPath, int] = {}  # for each array of tables, the index of its last element
    brackets: list[tuple[KeyPath, int | None]] = []  # open arrays, with an index, and inline tables
    words: list[str] = []
    value: KeyPath | None = None  # set between a key and the end of its value
    header_depth, line = 0, 1
    for token in _TOKEN.findall(text):
        if token == "[" and value is None and not brackets:
            header_depth += 1
        elif token == "]" and header_depth:
            table = ()
            for word in words:
                table = (*table, latest[table], word) if table in latest else (*table, word)
                lines.setdefault(table, line)
            if header_depth == 2:
                latest[table] = latest.get(table, -1) + 1
                table = (*table, latest[table])
            lines[table], words, header_depth = line, [], 0
        elif token in "=:" and value is None:
            value = brackets[-1][0] if brackets else table
            for word in words:
                value = (*value, word)
                lines.setdefault(value, line)
            words = []
        elif token in "[{":
            lines.setdefault(value or (), line)
            brackets.append((value or (), 0 if token == "[" else None))
            value = (*(value or ()), 0) if token == "[" else None
        elif token in "]}" and brackets:
            value = brackets.pop()[0]
        elif token == "," and brackets:
            path, index = brackets.pop()
            brackets.append((path, None if index is None else index + 1))
            value = None if index is None else (*path, index + 1)
        elif token == "\n" and not brackets:
            value, words = None, []
        elif value is None and token[0] not in "#\n":
            words.append(token.strip("\"'"))
        line += token.count("\n")
    return lines
