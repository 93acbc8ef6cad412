"""The roofline as SVG. Shape tells the unit and fill the kind of time, so colour is not needed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.report import Report
from tensorcore_audit.render.findings import Finding, shortlist
from tensorcore_audit.render.html.markup import Markup, note, section, tag
from tensorcore_audit.render.html.ranking import MOST_LISTED
from tensorcore_audit.render.html.roofline import Point, Roofline, rooflines_of
from tensorcore_audit.render.text import dtype_text, duration, shape_text, unit_text

_WIDTH, _HEIGHT = 600, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 588, 10, 338
_MOST_POINTS, _MOST_TICKS = 500, 8
_SMALLEST_RADIUS, _LARGEST_RADIUS, _LABEL_HEIGHT = 3.0, 13.0, 13


class _Axis(NamedTuple):
    """Logarithmic: `low` and `high` are powers of ten, and `start` and `end` their pixels."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> "_Axis":
        return cls(math.log10(min(values)) - 0.3, math.log10(max(values)) + 0.3, start, end)

    def at(self, value: float) -> float:
        return self.start + (self.end - self.start) * (math.log10(value) - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        step = math.ceil((self.high - self.low) / _MOST_TICKS)
        return [10.0**power for power in range(math.ceil(self.low), math.floor(self.high) + 1, step)]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e6 else f"{value:.3g}"


def _grid(x: _Axis, y: _Axis) -> Iterator[Markup]:
    for value in x.ticks():
        yield tag("line.grid", x1=x.at(value), x2=x.at(value), y1=_TOP, y2=_BOTTOM)
        yield tag("text.dim", _figure(value), x=x.at(value), y=_BOTTOM + 16, text_anchor="middle")
    for value in y.ticks():
        yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y.at(value), y2=y.at(value))
        yield tag("text.dim", _figure(value), x=_LEFT - 6, y=y.at(value) + 4, text_anchor="end")
    yield tag("text", "FLOP/byte", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, text_anchor="middle")
    yield tag("text", "TFLOP/s", transform=f"translate(11 {_BOTTOM // 2}) rotate(-90)", text_anchor="middle")


def _roofs(roofline: Roofline, x: _Axis, y: _Axis) -> Iterator[Markup]:
    slope, top = roofline.gpu.bandwidth / 1e3, roofline.roofs[0].tflops
    lowest = max(10**x.low * slope, 10**y.low)
    x1, y1, x2, y2 = x.at(lowest / slope), y.at(lowest), x.at(top / slope), y.at(top)
    yield tag("line.roof", x1=x1, y1=y1, x2=x2, y2=y2)
    along = f"translate({x1:.1f} {y1:.1f}) rotate({math.degrees(math.atan2(y2 - y1, x2 - x1)):.1f})"
    yield tag("text", f"memory, {roofline.gpu.bandwidth:,.0f} GB/s", x=20, y=-7, transform=along)
    label_y = 0.0
    for label, tflops in roofline.roofs:
        ridge, height = x.at(tflops / slope), y.at(tflops)
        yield tag(
            "line.roof" if tflops == top else "line.roof.lower", x1=ridge, x2=_RIGHT, y1=height, y2=height
        )
        # Left of the bandwidth's roof, a label seldom hides a point.
        label_y = max(height, label_y + _LABEL_HEIGHT)
        yield tag("text", f"{label}: {_figure(tflops)}", x=ridge - 14, y=label_y, text_anchor="end")


def _marker(unit: str, x: float, y: float, radius: float, title: str, *, is_measured: bool) -> Markup:
    classes = f"{unit}.{'measured' if is_measured else 'estimated'}"
    hover = title and tag("title", title)
    if unit == "tensor_core":
        return tag(f"circle.{classes}", hover, cx=x, cy=y, r=radius)
    if unit == "cuda_core":
        corners = ((0, -1.4), (1.25, 0.8), (-1.25, 0.8))
        outline = " ".join(f"{x + right * radius:.1f},{y + down * radius:.1f}" for right, down in corners)
        return tag(f"polygon.{classes}", hover, points=outline)
    return tag(f"rect.{classes}", hover, x=x - radius, y=y - radius, width=2 * radius, height=2 * radius)


def _title(point: Point) -> str:
    op, mark = point.row.first, "" if point.is_measured else "~"
    return (
        f"{point.row.site}: {dtype_text(op)} {shape_text(op)}, {unit_text(op)}, "
        f"{counted(point.row.calls, 'call')}, {mark}{duration(point.time_us)} "
        f"{'measured' if point.is_measured else 'estimated'}, "
        f"{mark}{_figure(point.tflops)} TFLOP/s at {_figure(point.intensity)} FLOP/byte"
    )


def _points(points: list[Point], x: _Axis, y: _Axis, ranks: Mapping[int, int]) -> Iterator[Markup]:
    markers, labels = [], []
    taken: list[tuple[float, float]] = []
    for point in points:
        op, left, top = point.row.first, x.at(point.intensity), y.at(point.tflops)
        radius = max(_LARGEST_RADIUS * math.sqrt(point.time_us / points[0].time_us), _SMALLEST_RADIUS)
        markers.append(_marker(op.unit, left, top, radius, _title(point), is_measured=point.is_measured))
        beside = (left + radius + 3, top + 4)
        if id(op) in ranks and all(math.dist(beside, other) > _LABEL_HEIGHT for other in taken):
            taken.append(beside)
            labels.append(tag("text.rank", str(ranks[id(op)]), x=beside[0], y=beside[1]))
    yield tag("g.points", *markers)
    yield from labels


def _key(points: list[Point]) -> Markup:
    kinds = sorted({(each.row.first.unit, each.is_measured) for each in points}, reverse=True)
    entries = (
        tag(
            "li",
            tag("svg", _marker(unit, 8, 8, 5, "", is_measured=is_measured), viewBox="0 0 16 16"),
            f"{unit}, {'measured' if is_measured else 'estimated'}",
        )
        for unit, is_measured in kinds
    )
    return tag("ul.key", *entries)


def _plot(roofline: Roofline, ranks: Mapping[int, int]) -> Markup:
    points, peaks = roofline.points[:_MOST_POINTS], [each.tflops for each in roofline.roofs]
    ridges = [peak * 1e3 / roofline.gpu.bandwidth for peak in peaks]
    # The roofs' labels need room left of the lowest ridge, and below it.
    x = _Axis.around([*(each.intensity for each in points), *ridges, ridges[-1] / 25], _LEFT, _RIGHT)
    y = _Axis.around([*(each.tflops for each in points), *peaks, peaks[-1] / 10], _BOTTOM, _TOP)
    drawing = tag(
        "svg.plot",
        *_grid(x, y),
        *_roofs(roofline, x, y),
        *_points(points, x, y, ranks),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"Roofline of {roofline.gpu}, with {counted(len(points), 'point')}",
    )
    caption = f"Peaks of {roofline.gpu}. A point's area is its time, and a number its rank in the list."
    if len(points) < len(roofline.points):
        caption += f" These are the {len(points):,} longest of {len(roofline.points):,}."
    if any((each.row.first.op or "").endswith("_backward") for each in points):
        caption += " A backward op counts its forward's FLOPs, so it stands too low."
    return tag("figure", drawing, _key(points), tag("figcaption.note", caption))


def _why_no_plot(report: Report) -> str:
    if not any(op.work and op.work.flops for op in report.ops):
        return "There is no roofline, because no op's shape is known."
    if not any(each.estimated_for for each in report.inputs):
        return "There is no roofline, because the GPU is not known. Name it with --target."
    return "There is no roofline, because no op has a shape, a dtype and a time."


def roofline_section(report: Report, findings: list[Finding]) -> Markup:
    listed = shortlist(findings, MOST_LISTED).listed
    ranks = {id(op): rank for rank, finding in enumerate(listed, 1) for op in finding.row.ops}
    plots = [_plot(each, ranks) for each in rooflines_of(report)]
    return section("roofline", "Roofline", *(plots or [note(_why_no_plot(report))]))
