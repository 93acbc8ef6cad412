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


def _has_negative_term(value: Polynomial) -> bool:
    return any(factor < 0 for _, factor in value.terms)


def _stops_at(stop: Polynomial, start: Polynomial, scalar: Scalar, limit_type: Scalar) -> bool:
    # In an unsigned comparison a negative end is a huge number, so such a loop does not stop there.
    if common_type(scalar, limit_type).is_unsigned and any(map(_has_negative_term, (start, stop))):
        return False
    return _can_reach(scalar, stop)


def _record(loop: Loop, start: Polynomial, stop: Polynomial, step: Polynomial, direction: Polynomial) -> None:
    rises, thread = direction == ONE, start.symbol or ""
    if thread in THREAD_INDICES and rises and step == THREAD_INDICES[thread].stride:
        loop.trips, loop.thread = stop, thread
        return
    loop.first = start if rises else stop + ONE
    loop.trips = (stop - start) * direction
    loop.step = None if step == direction else step


def count_trips(loop: Loop, scalar: Scalar, start: Value, after_trip: Value, bound: Bound) -> None:
    """Fills in `loop`, where it can be counted."""
    sign, limit = bound
    if not (isinstance(start, Integer) and isinstance(after_trip, Integer) and isinstance(limit, Integer)):
        return
    step = after_trip.value - Polynomial.of(loop.counter)
    if loop.counter in step.symbols or step == ZERO:
        return
    rises = "<" in sign or (sign == "!=" and step == ONE)
    direction = ONE if rises else ZERO - ONE
    stop = limit.value + direction if sign in ("<=", ">=") else limit.value
    if limit.type and _stops_at(stop, start.value, scalar, limit.type):
        _record(loop, start.value, stop, step, direction)
