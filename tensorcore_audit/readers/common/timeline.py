"""Joins the kernels of a recorded run to the ops that launched them, and folds repeated calls."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from msgspec import Struct, structs

from tensorcore_audit.model.graph import CONTRACTIONS, Kernel, Op, Trait
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.readers.common.contractions import Work
from tensorcore_audit.readers.torch import aten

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


class _Origin(NamedTuple):
    time: float
    scope: str
    op: Span | None
    name: str | None
    is_graph: bool = False
    in_math_attention: bool = False


@cache
def _stable(annotation: str) -> str:
    return _RUN_SPECIFIC.sub("", annotation).strip()


def _origin(launch: HostLaunch, stack: list[Span]) -> _Origin:
    ops = [span for span in stack if span.role == "op"]
    annotations = [_stable(span.name) for span in stack if span.role == "annotation"]
    scope = [span.name for span in stack if span.role == "module"] or list(annotations)
    scope += [span.name.removeprefix(_BACKWARD_NODE) for span in ops if span.name.startswith(_BACKWARD_NODE)]
    name = ops[-1].name if ops else annotations[-1] if annotations else None
    in_math = any(span.name == _MATH_ATTENTION for span in ops)
    return _Origin(launch.time, "/".join(scope), ops[-1] if ops else None, name, launch.is_graph, in_math)


def _origins(timeline: Timeline) -> dict[Hashable, _Origin]:
    origins: dict[Hashable, _Origin] = {}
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
            found[repeated] = _Origin(found[repeated].time, "", None, None)
        origins |= found
    return origins


def _site(*parts: str | None) -> str:
    return "/".join(filter(None, parts))


@cache
def _bare_kernel(scope: str, op_name: str | None, kernel: str) -> Op:
    name = short_name(kernel)
    shown = None if op_name == name or scope.endswith(op_name or "") else op_name
    return Op(_site(scope, shown, name), op_name, "unknown", traits=frozenset({Trait.BARE_KERNEL}))


def _described(origin: _Origin, op: Span, positional: Callable[[Any], list[Any]]) -> Op:
    site = _site(origin.scope, op.name)
    known = aten.find_contraction(op.name)
    if not known:
        return Op(site, op.name, "memory")
    call = aten.bind(known, positional(op.arguments))
    shape, flops, _ = next(iter(known.size(call)), Work())
    traits = frozenset({Trait.MATH_BACKEND} if origin.in_math_attention else ())
    return Op(
        site, op.name, known.kind, aten.operand_dtype(call), shape, flops, 1, known.weights, traits=traits
    )


def _calls(
    timeline: Timeline, positional: Callable[[Any], list[Any]]
) -> Iterator[tuple[Op, float, list[KernelRun]]]:
    origins = _origins(timeline)
    owned: dict[Span, tuple[_Origin, list[KernelRun]]] = {}
    for run in timeline.kernels:
        origin = origins.get(run.correlation) or _Origin(run.start, "", None, None)
        if origin.op and not origin.is_graph and aten.kind_of(origin.op.name) != "unknown":
            owned.setdefault(origin.op, (origin, []))[1].append(run)
        else:
            yield _bare_kernel(origin.scope, origin.name, run.name), origin.time, [run]
    seen = set()
    for span, (origin, runs) in owned.items():
        op = _described(origin, span, positional)
        seen.add(op)
        yield op, origin.time, runs
    # Profilers drop records at the edges of their window. That hides work only if no like call was kept.
    recorded = {run.correlation for run in timeline.kernels}
    if recorded == {None}:  # in range mode no kernel is linked to its launch
        return
    replayed = {origin.scope for key, origin in origins.items() if origin.is_graph and key in recorded}
    kept = {(origin.scope, origin.name) for key, origin in origins.items() if key in recorded}
    for origin in (origin for key, origin in origins.items() if key not in recorded):
        if origin.is_graph and origin.scope not in replayed:
            yield Op(_site(origin.scope, "cudaGraphLaunch"), origin.name, "unknown"), origin.time, []
        elif origin.op and origin.op not in owned and aten.kind_of(origin.op.name) in CONTRACTIONS:
            owned[origin.op] = (origin, [])
            if (op := _described(origin, origin.op, positional)) not in seen:
                yield op, origin.time, []
        elif (
            origin.op
            and aten.kind_of(origin.op.name) == "unknown"
            and (origin.scope, origin.name) not in kept
        ):
            yield Op(_site(origin.scope, origin.name), origin.name, "unknown"), origin.time, []


def fold_kernels(runs: Iterable[KernelRun]) -> tuple[Kernel, ...]:
    times = defaultdict(list)
    for run in runs:
        times[run.name].append(run.time_us)
    return tuple(
        Kernel(name, len(each), None if None in each else sum(time or 0.0 for time in each))
        for name, each in sorted(times.items())
    )


def fold(timeline: Timeline, positional: Callable[[Any], list[Any]]) -> tuple[Op, ...]:
    """`positional` decodes a span's recorded arguments.

    Calls fold only if they ran the same kernels, so that one call cannot hide behind another.
    """
    steps = sorted(timeline.step_starts)[1:]  # what comes before the first step counts towards it
    groups: dict[tuple[Op, frozenset[str]], tuple[list[float], list[KernelRun]]] = {}
    for op, time, runs in _calls(timeline, positional):
        times, all_runs = groups.setdefault((op, frozenset(run.name for run in runs)), ([], []))
        times.append(time)
        all_runs += runs
    return tuple(
        structs.replace(
            op,
            count=len(times),
            kernels=fold_kernels(runs),
            calls_by_step=tuple(sorted(Counter(bisect_right(steps, time) for time in times).items())),
        )
        for (op, _), (times, runs) in sorted(groups.items(), key=lambda item: min(item[1][0]))
    )
