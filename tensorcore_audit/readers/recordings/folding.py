"""Joins the kernels of a recorded run to the ops that launched them, and folds repeated calls."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from msgspec import structs

from tensorcore_audit.model.graph import Kernel, Op
from tensorcore_audit.model.kinds import CONTRACTIONS, Dispatch
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.work import Work
from tensorcore_audit.readers.aten import ops as aten
from tensorcore_audit.readers.recordings.timeline import KernelRun, Origin, Span, Timeline, origins_of

DecodeArguments = Callable[[Any], list[Any]]  # from a span's recorded arguments to positional ones


class _Call(NamedTuple):
    op: Op
    time: float
    runs: list[KernelRun]
    hidden_us: float | None = None  # of a graph that was traced as a whole


def _site(*parts: str | None) -> str:
    return "/".join(filter(None, parts))


@cache
def _bare_kernel(scope: str, op_name: str | None, kernel: str) -> Op:
    name = short_name(kernel)
    shown = None if op_name == name or scope.endswith(op_name or "") else op_name
    return Op(_site(scope, shown, name), op_name, "unknown", is_bare_kernel=True)


def _described(origin: Origin, span: Span, decode: DecodeArguments) -> Op:
    site = _site(origin.scope, span.name)
    known = aten.find_contraction(span.name)
    if not known:
        return Op(site, span.name, "memory")
    first = aten.build_ops(site, span.name, known, aten.bind(known, decode(span.arguments)))[0]
    # The kernels show what the library chose, so nothing is left to predict.
    dispatch = Dispatch.MATH_BACKEND if origin.in_math_attention else Dispatch.BY_SHAPE
    return structs.replace(first, kind=known.kind, dispatch=dispatch)


def _likeness(op: Op) -> Op:
    return structs.replace(op, work=op.work.essentials(), passes=1.0) if op.work else op


class _Joiner:
    def __init__(self, timeline: Timeline, decode: DecodeArguments) -> None:
        self._timeline, self._decode = timeline, decode
        self._origins = origins_of(timeline)
        self._owned: dict[Span, tuple[Origin, list[KernelRun]]] = {}
        self._whole: set[Op] = set()

    def recorded_calls(self) -> Iterator[_Call]:
        for run in self._timeline.kernels:
            origin = self._origins.get(run.correlation) or Origin(run.start, "", None, None)
            if origin.op and not origin.is_graph and aten.kind_of(origin.op.name) != "unknown":
                self._owned.setdefault(origin.op, (origin, []))[1].append(run)
            else:
                yield _Call(_bare_kernel(origin.scope, origin.name, run.name), origin.time, [run])
        for span, (origin, runs) in self._owned.items():
            op = _described(origin, span, self._decode)
            self._whole.add(_likeness(op))
            yield _Call(op, origin.time, runs)

    def _lost_contraction(self, origin: Origin, span: Span) -> Op | None:
        if span in self._owned:
            return None
        self._owned[span] = (origin, [])
        op = _described(origin, span, self._decode)
        return None if _likeness(op) in self._whole else op

    def _graph_op(self, scope: str, name: str | None) -> Op:
        return Op(_site(scope, "cudaGraphLaunch"), name, "unknown", gap=self._timeline.graph_remedy)

    def whole_graphs(self) -> Iterator[_Call]:
        """No other launch of the graph can vouch for these: each may be another graph."""
        for run in self._timeline.whole_graphs:
            origin = self._origins.get(run.correlation) or Origin(run.start, "", None, None)
            yield _Call(self._graph_op(origin.scope, origin.name), origin.time, [], run.time_us)

    def lost_launches(self) -> list[Origin]:
        recorded = {run.correlation for run in (*self._timeline.kernels, *self._timeline.whole_graphs)}
        if recorded == {None}:  # in range mode no kernel is linked to its launch
            return []
        was_capturing = self._timeline.was_capturing
        return [
            each
            for key, each in self._origins.items()
            if key not in recorded and not was_capturing(each.process, each.time)
        ]

    def lost_calls(self, lost: list[Origin]) -> Iterator[_Call]:
        """Profilers drop records at their window's edges. That hides work only if no like call was kept."""
        runs = self._timeline.kernels if lost else ()
        kept = [self._origins[run.correlation] for run in runs if run.correlation in self._origins]
        replayed = {origin.scope for origin in kept if origin.is_graph}
        kept_names = {(origin.scope, origin.name) for origin in kept}
        for origin in lost:
            if op := self._lost(origin, replayed, kept_names):
                yield _Call(op, origin.time, [])

    def _lost(self, origin: Origin, replayed: set[str], kept: set[tuple[str, str | None]]) -> Op | None:
        if origin.is_graph and origin.scope not in replayed:
            return self._graph_op(origin.scope, origin.name)
        kind = aten.kind_of(origin.op.name) if origin.op else "unknown"
        if origin.op and kind in CONTRACTIONS:
            return self._lost_contraction(origin, origin.op)
        if kind != "unknown" or (origin.scope, origin.name) in kept:
            return None
        if origin.op:
            return Op(_site(origin.scope, origin.name), origin.name, "unknown")
        is_loss = self._timeline.records_every_launch
        return Op(_site(origin.scope, "cudaLaunchKernel"), origin.name, "unknown") if is_loss else None


def _fold_kernels(runs: Iterable[KernelRun]) -> tuple[Kernel, ...]:
    times = defaultdict(list)
    for run in runs:
        times[run.name].append(run.time_us)
    return tuple(
        Kernel(name, len(each), None if None in each else sum(time or 0.0 for time in each))
        for name, each in sorted(times.items())
    )


def _common_work(works: set[Work | None]) -> Work | None:
    """A detail in which the folded calls differ is not known."""
    first, *rest = works
    if not first or not rest:
        return first
    differing = (
        name
        for name in first.__struct_fields__
        if any(getattr(each, name) != getattr(first, name) for each in rest)
    )
    return structs.replace(first, **dict.fromkeys(differing))


def _folded(calls: list[_Call], steps: list[float]) -> Op:
    by_step = Counter(bisect_right(steps, call.time) for call in calls)
    return structs.replace(
        calls[0].op,
        work=_common_work({call.op.work for call in calls}),
        count=len(calls),
        passes=sum(call.op.passes for call in calls) / len(calls),
        kernels=_fold_kernels(run for call in calls for run in call.runs),
        calls_by_step=tuple(sorted(by_step.items())),
        time_us=sum(call.hidden_us or 0.0 for call in calls) or None,
    )


class Recording(NamedTuple):
    ops: tuple[Op, ...]
    steps: int | None  # those in which anything ran
    lost_outside_ops: int  # launches with no kernel record, and no op to say what they were


def fold(timeline: Timeline, decode: DecodeArguments) -> Recording:
    """Calls fold only if they ran the same kernels, so that one call cannot hide behind another."""
    joiner = _Joiner(timeline, decode)
    groups: dict[Hashable, list[_Call]] = defaultdict(list)
    lost = joiner.lost_launches()
    for calls in (joiner.recorded_calls(), joiner.whole_graphs(), joiner.lost_calls(lost)):
        for call in calls:
            groups[_likeness(call.op), frozenset(run.name for run in call.runs)].append(call)
    steps = sorted(set(timeline.step_starts))[1:]  # what comes before the first step counts towards it
    in_order = sorted(groups.values(), key=lambda calls: min(call.time for call in calls))
    ops = tuple(_folded(calls, steps) for calls in in_order)
    busy_steps = len({step for op in ops for step, _ in op.calls_by_step}) if timeline.step_starts else None
    return Recording(ops, busy_steps, sum(not each.op for each in lost))
