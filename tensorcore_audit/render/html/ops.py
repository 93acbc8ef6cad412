"""The table of all ops: its frame, and the data from which the script draws a page of rows.

Ops that differ only in their sites share one profile, and profiles give their strings by position.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.render.html.facts import facts_of, lost_text
from tensorcore_audit.render.html.markup import Markup, note, section, start_tag, table, tag
from tensorcore_audit.render.text import dtype_text, duration, printable, shape_text, unit_text

_DIGITS = re.compile(r"\d+")
_SEVERITY = {"ok": 0, "exempt": 1, "tolerated": 2, "violation": 3}
_Profile = list[list[float | None]]  # its cells, its numbers to sort by, and its labels and facts by turns


class _Column(NamedTuple):
    title: str
    text: Callable[[OpRecord], str]
    number: Callable[[OpRecord], float | None] | None = None  # to sort by, where the text will not do
    is_figure: bool = False


def _time_text(op: OpRecord) -> str:
    if op.time_us:
        return duration(op.time_us)
    return f"~{duration(op.estimated_us)}" if op.estimated_us else ""


_COLUMNS = (
    _Column("Op", lambda op: op.op or ""),
    _Column("Dtype", dtype_text),
    _Column("Shape", shape_text, lambda op: op.work.flops if op.work else None),
    _Column("Calls", lambda op: f"{op.count:,}", lambda op: op.count, is_figure=True),
    _Column("Time", _time_text, lambda op: op.time_us or op.estimated_us, is_figure=True),
    _Column("Lost", lost_text, lambda op: op.lost_us, is_figure=True),
    _Column("Unit", unit_text),
    _Column("Verdict", lambda op: op.verdict, lambda op: _SEVERITY[op.verdict]),
    _Column("Cause", lambda op: op.cause or ""),
)


class _Positions(dict[str, int]):
    def __missing__(self, text: str) -> int:
        self[text] = len(self)
        return self[text]


def _profile(op: OpRecord, strings: _Positions) -> _Profile:
    return [
        [strings[column.text(op)] for column in _COLUMNS],
        [column.number(op) for column in _COLUMNS if column.number],
        [strings[text] for fact in facts_of(op) for text in fact],
    ]


def _natural_order(op: OpRecord) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(12), op.site.lower())


def embedded_ops(report: Report) -> Markup:
    """In the order of their sites, which saves the browser its slowest sort."""
    ops, strings, positions = sorted(report.ops, key=_natural_order), _Positions(), _Positions()
    profiles: list[_Profile] = []
    profile_of = []
    for op in ops:
        position = positions[repr(structs.replace(op, site=""))]  # an op holds lists, so it has no hash
        if position == len(profiles):
            profiles.append(_profile(op, strings))
        profile_of.append(position)
    data = {
        "strings": list(map(printable, strings)),
        "profiles": profiles,
        "sites": [printable(op.site) for op in ops],
        "profileOf": profile_of,
    }
    # Only a < can end the element, or start a comment that hides its end.
    text = json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", Markup(text), type="application/json", id="data")


def _choice(name: str, values: Iterable[str]) -> Markup:
    options = (tag("option", value) for value in sorted(set(values)))
    return tag("select", tag("option", f"Any {name}", value=""), *options, id=name, aria_label=name)


def _heading(title: str, sorts_by: str, *, is_figure: bool = False) -> Markup:
    button = tag("button", title, type="button")
    return tag("th.number" if is_figure else "th", button, data_name=title.lower(), data_sorts_by=sorts_by)


def ops_section(report: Report) -> Markup:
    hint = "Filter by site, shape, kernel, cause…"
    controls = tag(
        "div.controls",
        start_tag("input", id="search", type="search", placeholder=hint, aria_label=hint),
        _choice("unit", (op.unit for op in report.ops)),
        _choice("verdict", (op.verdict for op in report.ops)),
        tag("output.dim", id="count"),
        tag("button", "Previous", id="previous", type="button"),
        tag("button", "Next", id="next", type="button"),
    )
    header = [
        _heading("Site", "site"),
        *(
            _heading(each.title, "number" if each.number else "text", is_figure=each.is_figure)
            for each in _COLUMNS
        ),
    ]
    return section(
        "ops",
        "Ops",
        controls,
        table("ops", header, []),
        tag("noscript", note("This table needs JavaScript.")),
        note("~ marks an estimated time or a predicted unit, and ≤ a bound. Shapes are batch:m×n×k."),
        aside="open a row for its explanation",
    )
