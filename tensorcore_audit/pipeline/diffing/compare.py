"""What moved between two reports."""

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import find_dtype
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import SCHEMA, OpRecord, Report
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.views import Change, Difference, InputTime, Movement
from tensorcore_audit.pipeline.diffing.movement import described, find_takers, movement
from tensorcore_audit.pipeline.diffing.pairing import Pair, input_pairs, op_pairs
from tensorcore_audit.pipeline.diffing.timing import Clock

_NOISE = 1.1  # measured times vary this much with nothing changed
_GROWTH = 1.01


def _widths(ops: list[OpRecord]) -> tuple[int, int] | None:
    """The widest operands and weights, in bits."""
    operands = [
        find_dtype(name) for op in ops for name in op.operands or [op.dtype or ""] if op.unit != "memory"
    ]
    weights = [find_dtype(op.weights or op.dtype or "") for op in ops if op.unit != "memory"]
    widest = [max((each.bits for each in dtypes if each), default=0) for dtypes in (operands, weights)]
    return (widest[0], widest[1]) if all(widest) else None


def _has_widened(pair: Pair) -> bool:
    old, new = map(_widths, pair)
    return bool(old and new and (new[0] > old[0] or new[1] > old[1]))


def _has_grown(pair: Pair, clock: Clock) -> bool:
    old_us, new_us = clock.times(pair)
    if not old_us or new_us is None:
        return False
    return new_us > old_us * (_NOISE if clock.is_measured else _GROWTH)


def _work_text(ops: list[OpRecord]) -> str | None:
    def text(op: OpRecord) -> str:
        rows = Rows(*op.rows) if op.rows else op.m
        shape = f"{rows or '?'}×{op.n}×{op.k}" if op.n and op.k else None
        batch = f"{op.batch}:" if shape and op.batch not in (None, 1) else ""
        return " ".join(
            filter(None, ("/".join(filter(None, (op.dtype, op.weights))), shape and batch + shape))
        )

    return ", ".join(sorted(set(filter(None, map(text, ops))))[:3]) or None


def _change(pair: Pair, clock: Clock, label: str, *, took_over: bool) -> Change | None:
    is_widened = _has_widened(pair)
    moved: Movement | None = "left" if took_over else movement(pair)
    if not moved and (is_widened or _has_grown(pair, clock)):
        moved = "widened" if is_widened else "grew"
    if not moved:
        return None
    first, cause = (pair.new or pair.old)[0], next((op.cause for op in pair.new if op.cause), None)
    (old, new), (old_work, new_work) = map(described, pair), map(_work_text, pair)
    old_us, new_us = (each and round(each, 3) for each in clock.times(pair))
    return Change(moved, first.site, old, new, cause, label, old_work, new_work, is_widened, old_us, new_us)


def _input_time(inputs: Pair, pairs: list[Pair], clock: Clock, limit_pct: float | None) -> InputTime:
    (old_us, new_us), untimed = clock.known_times(inputs), sum(map(clock.more_untimed_calls, pairs))
    is_too_slow = limit_pct is not None and (
        new_us > old_us * (1 + limit_pct / 100) * (1 + 1e-9) or untimed > 0
    )
    slowdown_pct = round(100 * (new_us / old_us - 1), 2) if old_us else None
    label = (inputs.new or inputs.old)[0].input
    return InputTime(
        label, clock.is_measured, round(old_us, 3), round(new_us, 3), slowdown_pct, untimed, is_too_slow
    )


def _steps(ops: list[OpRecord], known: dict[str, int | None]) -> int | None:
    counts = {known.get(op.input) for op in ops}
    return counts.pop() if len(counts) == 1 else None


def compare(old: Report, new: Report, max_slowdown_pct: float | None = None) -> Difference:
    changes, times = list[Change](), list[InputTime]()
    old_steps, new_steps = ({each.input: each.steps for each in report.inputs} for report in (old, new))
    for inputs in filter(any, input_pairs(old, new)):
        pairs = list(op_pairs(inputs))
        clock = Clock.for_inputs(
            inputs, pairs, (_steps(inputs.old, old_steps), _steps(inputs.new, new_steps))
        )
        label = (inputs.new or inputs.old)[0].input
        takers = set(find_takers(pairs, inputs))
        changes += filter(
            None, (_change(pair, clock, label, took_over=at in takers) for at, pair in enumerate(pairs))
        )
        if all(inputs) and any(clock.known_times(inputs)):  # a model that is new has not slowed down
            times.append(_input_time(inputs, pairs, clock, max_slowdown_pct))
    if max_slowdown_pct is not None and not times:
        raise refusal(
            Code.BAD_VALUE, "--max-slowdown needs times or shapes on both sides, and there are none"
        )
    changes.sort(key=lambda each: -abs(each.delta_us or 0))
    return _difference(old, new, changes, times, max_slowdown_pct)


def _difference(
    old: Report, new: Report, changes: list[Change], times: list[InputTime], limit_pct: float | None
) -> Difference:
    measure = next(each for each in old.measures() if each in new.measures())
    was, now = (round(report.shares(measure).get("tensor_core", 0.0), 2) for report in (old, new))
    passed = all(each.change != "left" for each in changes) and not any(each.is_too_slow for each in times)
    return Difference(SCHEMA, passed, measure, was, now, changes, times, limit_pct)
