"""What a profiler records, and the op that each launch came from."""

import re
from bisect import bisect_right, insort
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
    process: Hashable = None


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
    whole_graphs: list[KernelRun] = field(default_factory=list)  # traced without their kernels
    captures: dict[Hashable, list[tuple[float, float]]] = field(default_factory=lambda: defaultdict(list))
    _capture_starts: dict[Hashable, float] = field(default_factory=dict)
    graph_remedy: str | None = None
    records_every_launch: bool = False  # so that one with no kernel is a loss wherever it is

    @property
    def lacks_modules(self) -> bool:
        return not any(span.role == "module" for spans in self.spans.values() for span in spans)

    def note_capture(self, call: str, time: float, process: Hashable = None) -> None:
        """Only a capture that is seen to end counts, or it would excuse every later launch."""
        if "BeginCapture" in call:
            self._capture_starts.setdefault(process, time)
        elif "EndCapture" in call and process in self._capture_starts:
            insort(self.captures[process], (self._capture_starts.pop(process), time))

    def was_capturing(self, process: Hashable, time: float) -> bool:
        """A launch then adds a node to a graph, and runs nothing."""
        windows = self.captures.get(process, [])
        at = bisect_right(windows, time, key=itemgetter(0))
        return at > 0 and time <= windows[at - 1][1]


class Origin(NamedTuple):
    time: float
    scope: str
    op: Span | None
    name: str | None
    is_graph: bool = False
    in_math_attention: bool = False
    process: Hashable = None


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
    return Origin(
        launch.time, "/".join(scope), ops[-1] if ops else None, name, launch.is_graph, in_math, launch.process
    )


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
