"""Which values a loop's counter takes."""

from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.polynomial import ONE, ZERO, Polynomial
from tensorcore_audit.loopnests.frontend.scalars import INT, Scalar, common_type
from tensorcore_audit.loopnests.frontend.threads import THREAD_INDICES
from tensorcore_audit.loopnests.frontend.values import Integer, Loop, Value

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}


class Bound(NamedTuple):
    """The loop goes on while `counter sign limit`."""

    sign: str
    limit: Value


def _can_reach(scalar: Scalar, value: Polynomial) -> bool:
    return scalar.bits >= INT.bits if value.constant is None else scalar.spans(value.constant, value.constant)


def count_trips(loop: Loop, scalar: Scalar, start: Value, after_trip: Value, bound: Bound) -> None:
    """Fills in `loop`, where it can be counted."""
    sign, limit = bound
    if not (isinstance(start, Integer) and isinstance(limit, Integer) and limit.type):
        return
    is_unsigned = common_type(scalar, limit.type).is_unsigned
    if not isinstance(after_trip, Integer):
        return
    step = after_trip.value - Polynomial.of(loop.counter)
    rises = "<" in sign or (sign == "!=" and step == ONE)
    direction = ONE if rises else ZERO - ONE
    stop = limit.value + direction if sign in ("<=", ">=") else limit.value
    # In an unsigned comparison a negative end is a huge number, so such a loop does not stop there.
    negative = any(factor < 0 for end in (start.value, stop) for _, factor in end.terms)
    if (
        loop.counter in step.symbols
        or step == ZERO
        or (is_unsigned and negative)
        or not _can_reach(scalar, stop)
    ):
        return
    thread = start.value.symbol or ""
    if thread in THREAD_INDICES and rises and step == THREAD_INDICES[thread].stride:
        loop.trips, loop.thread = stop, thread
    else:
        loop.first = start.value if rises else stop + ONE
        loop.trips = (stop - start.value) * direction
        loop.step = None if step == direction else step
