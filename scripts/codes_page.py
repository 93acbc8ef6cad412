"""Rewrites the tables of docs/codes.md from the rows of causes and codes: python -m scripts.codes_page"""

from collections.abc import Iterable
from pathlib import Path

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import Code, Level

PAGE = Path(__file__).parent.parent / "docs/codes.md"
_HAND_WRITTEN = "## Limits"
_TITLES = {
    Level.ERROR: "Errors that fail the gate (exit 1)",
    Level.WARNING: "Warnings (fail under `--strict`)",
    Level.ADVICE: "Advice (never fails)",
    Level.REFUSAL: "Could not audit (exit 2)",
}


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    head, *body = (f"| {' | '.join(row)} |" for row in (header, *rows))
    return "\n".join([head, "|---" * len(header) + "|", *body])


def text() -> str:
    blocks = [
        "# Codes",
        "<!-- Down to Limits, this page is written by `python -m scripts.codes_page`. -->",
        "## Causes",
        "Why an op is a violation. Where several of the first seven hold, the first is given.",
        _table(("Cause", "Meaning", "Remedy"), ((f"`{each}`", each.meaning, each.fix) for each in Cause)),
    ]
    for level, title in _TITLES.items():
        rows = ((f"`{code}`", code.meaning) for code in Code if code.level is level)
        blocks += [f"## {title}", _table(("Code", "Meaning"), rows)]
    limits = PAGE.read_text(encoding="utf-8").partition(_HAND_WRITTEN)[2]
    return "\n\n".join([*blocks, _HAND_WRITTEN + limits])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
