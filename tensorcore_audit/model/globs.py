r"""Selector patterns. `*` is the only wildcard, since names are full of `[`, `]` and `?`.

`\*` is a literal star and `\\` a literal backslash.
"""

import re
from functools import cache


@cache
def literal_runs(pattern: str) -> tuple[str, ...]:
    """The literal text before, between and after the wildcards."""
    runs = [""]
    for token in re.findall(r"\\[\\*]|.", pattern, re.DOTALL):
        if token == "*":
            runs.append("")
        else:
            runs[-1] += token[-1]
    return tuple(runs)


def matches(pattern: str, text: str) -> bool:
    runs = literal_runs(pattern)
    if len(runs) == 1:
        return text == runs[0]
    if not text.startswith(runs[0]):
        return False
    position = len(runs[0])
    for run in runs[1:-1]:
        position = text.find(run, position)
        if position < 0:
            return False
        position += len(run)
    return text.endswith(runs[-1], position)


def escape(text: str) -> str:
    """The pattern that matches exactly this text."""
    return text.replace("\\", "\\\\").replace("*", "\\*")
