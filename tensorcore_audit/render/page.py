"""A page of terminal output. Everything goes in as plain text, never as markup."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from tensorcore_audit.model.problems import Problem
from tensorcore_audit.render.text import inert_in_logs, printable

STYLES = {
    **dict.fromkeys(("tensor_core", "ok", "PASS", "joined", "win"), "green"),
    **dict.fromkeys(("cuda_core", "violation", "FAIL", "error", "left", "loss"), "red"),
    **dict.fromkeys(
        ("exempt", "warning", "undecided", "tolerated", "backlog", "slow", "widened", "grew"), "yellow"
    ),
    **dict.fromkeys(("memory", "advice"), "blue"),
    "unknown": "magenta",
}
_COMMANDS = ("tensorcore-audit ", "nsys ", "ncu ", "trtexec ", "--dim ")
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")


class Page:
    def __init__(self, console: Console) -> None:
        self._console, self._lines = console, list[Text]()
        self.width = console.width

    def line(self, *parts: str | tuple[str, str], hang: int = 2) -> None:
        """Cut only where it is wider than the page: after a slash, or else at the edge."""
        styled = ((part, "") if isinstance(part, str) else part for part in parts)
        text = Text.assemble(*((inert_in_logs(printable(each)), style) for each, style in styled))
        text.rstrip()
        while text.cell_len > self.width > 2 * hang + 8:
            cut = len(chop_cells(text.plain[: 2 * self.width], self.width)[0])
            cut = text.plain.rfind("/", cut // 2, cut) + 1 or cut
            self._lines.append(text[:cut])
            text = Text(" " * hang) + text[cut:]
        self._lines.append(text)

    def hanging(self, parts: list[str | tuple[str, str]], name: str, indent: int) -> None:
        """The name follows the parts, or where it is too long for that, gets its own line."""
        used = sum(cell_len(part if isinstance(part, str) else part[0]) for part in parts)
        if used + cell_len(printable(name)) <= self.width:
            self.line(*parts, name)
        else:
            self.line(*parts)
            self.line(" " * indent, name, hang=indent)

    def gap(self) -> None:
        if self._lines and self._lines[-1].plain:
            self.line()

    def heading(self, title: str, note: str = "", style: str = "") -> None:
        self.gap()
        self.line((title, f"bold {style}"), (f"  {note}" if note else "", "dim"))

    def _command(self, command: str, margin: str) -> None:
        """Continued with backslashes, so that it can still be pasted into a shell."""
        line, room = margin, self.width - 2
        for word in _SHELL_WORD.findall(command):
            if line.strip() and len(line) + len(word) > room:
                self.line(line, "\\")
                line = f"{margin}  "
            line += word
            while len(line) > self.width and not re.search(r"""['"\\]""", word):
                self.line(line[:room], "\\")
                line = line[room:]
            line += " "
        self.line(line)

    def paragraph(
        self, text: str, label: tuple[str, str] = ("", ""), indent: int = 0, style: str = ""
    ) -> None:
        margin, hang = " " * indent, " " * (indent + 2)
        first, *rest = text.split("\n")
        wrapper = textwrap.TextWrapper(
            self.width, margin, hang, break_long_words=False, break_on_hyphens=False
        )
        head, *tail = wrapper.wrap(printable(label[0] + first)) or [margin]
        end = indent + len(printable(label[0]))
        self.line((head[:end], label[1]), (head[end:], style), hang=len(hang))
        wrapper.initial_indent = hang
        for each in tail:
            self.line((each, style), hang=len(hang))
        for each in rest:
            if each.startswith(_COMMANDS):
                self._command(printable(each), hang)
                continue
            for piece in [hang + each] if each.startswith(" ") else wrapper.wrap(printable(each)):
                self.line((piece, style), hang=len(hang))

    def problems(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.paragraph(problem.message, (f"{problem.heading}: ", f"bold {STYLES[problem.severity]}"))

    def _fitted(self, name: str, *, elide: bool) -> list[str]:
        """A name wider than the page is broken, or loses its start to a star and so stays a pattern."""
        room = max(self.width - 2, 20)
        if elide and len(name) > room:
            tail = name[1 - room :]
            return [f"*{tail[tail.find('/') :]}" if "/" in tail else f"{name[: room - 1]}*"]
        return [name[start : start + room] for start in range(0, len(name), room)]

    def table(
        self,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        right: Sequence[str] = (),
        *,
        elide: bool = False,
    ) -> None:
        """The first column takes the room that is left. A cell too long for it gets a line of its own."""
        keep = [index for index in range(len(header)) if index == 0 or any(row[index] for row in rows)]
        cells = [[printable(row[index]) for index in keep] for row in (header, *rows)]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        widths[0] = min(widths[0], max(self.width - 2 - sum(widths[1:]) - len(widths[1:]), len(header[0])))
        for number, row in enumerate(cells):
            if cell_len(row[0]) > widths[0]:
                for piece in self._fitted(row[0], elide=elide):
                    self.line("  ", piece)
                row[0] = ""
            parts: list[str | tuple[str, str]] = [" "]
            for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
                padding = " " * (width - cell_len(cell))
                style = "dim" if number == 0 else STYLES.get(cell.lstrip("~"), "") if index else ""
                parts += [
                    " ",
                    *((padding, (cell, style)) if cells[0][index] in right else ((cell, style), padding)),
                ]
            self.line(*parts)

    def more(self, hidden: int, what: str = "rows") -> None:
        if hidden > 0:
            self.line((f"  and {hidden:,} more {what}; --all shows them", "dim"))

    def text(self) -> str:
        with self._console.capture() as captured:
            self._console.print(Text("\n").join(self._lines), soft_wrap=True)
        return inert_in_logs(captured.get())


def plain_page() -> Page:
    """For files and exceptions."""
    return Page(Console(width=80, color_system=None))
