"""Diagnostics, and the error that means "could not audit"."""

import difflib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from tensorcore_audit.model.codes import Code, Level

Severity = Literal["error", "warning", "advice"]
_SEVERITIES: dict[Level, Severity] = {
    Level.REFUSAL: "error",
    Level.ERROR: "error",
    Level.WARNING: "warning",
    Level.ADVICE: "advice",
}


class Problem(Struct, frozen=True):
    severity: Severity
    code: str
    message: str
    file: str | None = None
    line: int | None = None

    @classmethod
    def of(cls, code: Code, message: str, file: object = None, line: int | None = None) -> "Problem":
        return cls(_SEVERITIES[code.level], code.value, message, None if file is None else str(file), line)

    @property
    def heading(self) -> str:
        where = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{where + ': ' if where else ''}{self.severity}[{self.code}]"

    def __str__(self) -> str:
        return f"{self.heading}: {self.message}"


class AuditError(Exception):
    """Bad input, a bad policy or a missing tool. The command exits 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def refusal(code: Code, message: str, file: object = None, line: int | None = None) -> AuditError:
    return AuditError(Problem.of(code, message, file, line))


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A suggestion to append to a message, or nothing."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return f'; did you mean "{by_lower[close[0]]}"?' if close else ""


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("ch") else "s")
    return f"{count:,} {noun if count == 1 else plural}"
