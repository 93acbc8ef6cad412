"""Time by module: sites grouped by their leading parts, with layers folded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from math import fsum
from typing import NamedTuple, get_args

from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.model.units import UnitName
from tensorcore_audit.render.html.markup import Markup, note, section, site_link, table, tag
from tensorcore_audit.render.text import duration, percent

_MOST_ROWS, _DEEPEST, _LONGEST_NAME = 10, 12, 50
_SPLIT_SHARE = 0.2  # a module with more of the time than this is shown as its parts
_LAYER_INDEX = re.compile(r"(?<![^._/])\d+(?![^._/])")
Path = tuple[str, ...]  # each part with the separator before it
Members = dict[Path, list[OpRecord]]


class _Module(NamedTuple):
    name: str
    ops: list[OpRecord]
    is_site: bool = True

    @property
    def time_us(self) -> float:
        return fsum(map(_time_us, self.ops))


def _time_us(op: OpRecord) -> float:
    return op.time_us or op.estimated_us or 0.0


def _path(op: OpRecord) -> Path:
    """An op or a kernel that is in no module stands for itself."""
    module, _, last = op.site.rpartition("/")
    names_the_op = module and ("::" in last or last == (op.op or "").rpartition("::")[2])
    site = _LAYER_INDEX.sub("*", module if names_the_op else op.site)
    return tuple(re.findall(r"[./]*[^./]+", site))


def _shared_start(paths: Iterable[Path]) -> str:
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return "".join(parts[0] for parts in shared)


def _grouped(members: Members, depth: int, total_us: float) -> Iterator[_Module]:
    groups: dict[Path, Members] = defaultdict(dict)
    for path, ops in members.items():
        groups[path[:depth]][path] = ops
    for own in groups.values():
        ops = [op for each in own.values() for op in each]
        module = _Module(_shared_start(own), ops)
        has_parts = depth < _DEEPEST and any(len(path) > depth for path in own)
        if has_parts and module.time_us > _SPLIT_SHARE * total_us:
            yield from _grouped(own, depth + 1, total_us)
        else:
            yield module


def _modules(ops: list[OpRecord], total_us: float) -> list[_Module]:
    members: Members = defaultdict(list)
    for op in ops:
        members[_path(op)].append(op)
    ranked = sorted(_grouped(members, 1, total_us), key=lambda module: -module.time_us)
    if len(ranked) <= _MOST_ROWS:
        return ranked
    rest = ranked[_MOST_ROWS - 1 :]
    others = _Module(f"{len(rest):,} others", [op for each in rest for op in each.ops], is_site=False)
    return [*ranked[: _MOST_ROWS - 1], others]


def _time_text(ops: list[OpRecord]) -> str:
    return ("" if all(op.time_us for op in ops) else "~") + duration(fsum(map(_time_us, ops)))


def _lost_text(ops: list[OpRecord]) -> str:
    losing = [op for op in ops if op.lost_us]
    mark = "≤" if all(op.healthy_us is None for op in losing) else "~"
    return mark + duration(fsum(op.lost_us or 0 for op in losing)) if losing else ""


def _bar(module: _Module, longest_us: float) -> Markup:
    parts, start = [], 0.0
    for unit in get_args(UnitName):
        if ops := [op for op in module.ops if op.unit == unit]:
            width = 100 * fsum(map(_time_us, ops)) / longest_us
            title = tag("title", f"{unit}: {_time_text(ops)}")
            parts.append(tag(f"rect.{unit}", title, x=f"{start:.2f}%", width=f"{width:.2f}%", height="100%"))
            start += width
    return tag("svg.bar", *parts)


def _shortened(name: str) -> str:
    """Modules differ in their last parts."""
    cut = name.find("/", len(name) - _LONGEST_NAME) if len(name) > _LONGEST_NAME else -1
    return f"…{name[cut:]}" if cut > 0 else name


def _cells(module: _Module, longest_us: float, total_us: float) -> Iterator[Markup]:
    name = site_link(module.name, _shortened(module.name)) if module.is_site else tag("span.dim", module.name)
    yield tag("td", name, _bar(module, longest_us))
    yield tag("td.number", _time_text(module.ops))
    yield tag("td.number.dim", percent(100 * module.time_us / total_us))
    yield tag("td.number", tag("b", _lost_text(module.ops)))


def _key(ops: list[OpRecord]) -> Markup:
    used = {op.unit for op in ops}
    stripes = tag(
        "pattern",
        tag("rect", width=3, height=4),
        id="stripes",
        width=4,
        height=4,
        patternUnits="userSpaceOnUse",
        patternTransform="rotate(45)",
    )
    entries = (
        tag(
            "li",
            tag(
                "svg.bar", stripes if unit == "cuda_core" else None, tag(f"rect.{unit}", width=16, height=16)
            ),
            unit,
        )
        for unit in get_args(UnitName)
        if unit in used
    )
    return tag("ul.key", *entries)


def time_by_module(report: Report) -> Markup:
    timed = [op for op in report.ops if _time_us(op)]
    if not timed:
        return section("modules", "Time by module", note("No op has a measured or an estimated time."))
    total_us = fsum(map(_time_us, timed))
    modules = _modules(timed, total_us)
    longest_us = max(each.time_us for each in modules)
    header = [tag("th", "Module"), *(tag("th.number", title) for title in ("Time", "Share", "Lost"))]
    rows = (_cells(each, longest_us, total_us) for each in modules)
    aside = "measured" if all(op.time_us for op in timed) else "~ is estimated, for matrix work alone"
    return section("modules", "Time by module", table("modules", header, rows), _key(timed), aside=aside)
