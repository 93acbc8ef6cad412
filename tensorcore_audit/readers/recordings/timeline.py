"""What a profiler records, and the op that each launch came from."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct

_RUN_SPECIFIC = re.compile(
    r"(?i)(?:(?<=step)|(?<=iter)|(?<=iteration)|(?<=epoch)|(?<=batch))[ _#:=]*\d+|\b[a-z0-9]{32,}\b|\d{5,}"
)
_BACKWARD_NODE = "autograd::engine::evaluate_function: "
_MATH_ATTENTION = "aten::_scaled_dot_product_attention_math"


class Span(Struct, gc=False, eq=False):
    """A stretch of one host thread."""

    start: float
    end: float
    name: str
    role: Literal["op", "module", "annotation"]
    arguments: Any = None


def is_launch(call: str) -> bool:
    """Whether a function of the CUDA runtime or driver starts work on the GPU."""
    return "Launch" in call and "HostFunc" not in call


class HostLaunch(NamedTuple):
    time: float  # the middle of the call, which coarse clocks cannot put in a neighbouring op
    correlation: Hashable
    is_graph: bool


class KernelRun(NamedTuple):
    name: str
    start: float
    time_us: float | None
    correlation: Hashable


@dataclass
class Timeline:
    spans: dict[Hashable, list[Span]] = field(default_factory=lambda: defaultdict(list))
    launches: dict[Hashable, list[HostLaunch]] = field(default_factory=lambda: defaultdict(list))
    kernels: list[KernelRun] = field(default_factory=list)
    step_starts: list[float] = field(default_factory=list)


class Origin(NamedTuple):
    time: float
    scope: str
    op: Span | None
    name: str | None
    is_graph: bool = False
    in_math_attention: bool = False


@cache
def _stable(annotation: str) -> str:
    return _RUN_SPECIFIC.sub("", annotation).strip()


def _origin(launch: HostLaunch, stack: list[Span]) -> Origin:
    ops = [span for span in stack if span.role == "op"]
    annotations = [_stable(span.name) for span in stack if span.role == "annotation"]
    scope = [span.name for span in stack if span.role == "module"] or list(annotations)
    scope += [span.name.removeprefix(_BACKWARD_NODE) for span in ops if span.name.startswith(_BACKWARD_NODE)]
    name = next(reversed([*annotations, *(span.name for span in ops)]), None)
    in_math = any(span.name == _MATH_ATTENTION for span in ops)
    return Origin(launch.time, "/".join(scope), ops[-1] if ops else None, name, launch.is_graph, in_math)


def origins_of(timeline: Timeline) -> dict[Hashable, Origin]:
    """By correlation id."""
    origins: dict[Hashable, Origin] = {}
    for thread, launches in timeline.launches.items():
        spans = sorted(timeline.spans[thread], key=lambda span: (span.start, -span.end))
        starts = [span.start for span in spans]
        stack: list[Span] = []
        opened, found = 0, {}
        for launch in sorted(launches, key=itemgetter(0)):
            begun = bisect_right(starts, launch.time, opened)
            stack = [span for span in (*stack, *spans[opened:begun]) if span.end >= launch.time]
            opened, found[launch.correlation] = begun, _origin(launch, stack)
        # Merged traces repeat ids across threads; such a kernel is safer with no op than with the wrong one.
        for repeated in found.keys() & origins.keys():
            found[repeated] = Origin(found[repeated].time, "", None, None)
        origins |= found
    return origins
