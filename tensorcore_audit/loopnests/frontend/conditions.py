"""What a condition says of thread indices and sizes."""

from dataclasses import dataclass

from tensorcore_audit.loopnests.frontend.polynomial import ONE, ZERO, Polynomial
from tensorcore_audit.loopnests.frontend.scalars import INT
from tensorcore_audit.loopnests.frontend.threads import thread_index, varies
from tensorcore_audit.loopnests.frontend.values import Guard, Value

Guards = frozenset[Guard] | None  # None: it says something that no guard expresses


@dataclass(frozen=True, eq=False)
class Condition(Value):
    if_true: Guards = None
    if_false: Guards = None

    @property
    def negated(self) -> "Condition":
        return Condition(INT, (), self.if_false, self.if_true)


def _less(low: Polynomial, high: Polynomial) -> Guards:
    if (thread := thread_index(low)) and not any(map(varies, high.symbols)):
        return frozenset({Guard(thread[0], high, thread[1])})
    if low == ZERO and thread_index(high - ONE):
        return frozenset()  # a thread index is never negative
    if low.constant is not None and (size := (high - low).symbol) and not varies(size):
        return frozenset({Guard(None, high - low)})
    return None


def compared(sign: str, left: Polynomial, right: Polynomial) -> Condition:
    if sign in ("<", ">="):
        less = Condition(INT, (), _less(left, right), _less(right, left + ONE))
        return less if sign == "<" else less.negated
    if sign == ">":
        return compared("<", right, left)
    if sign == "<=":
        return compared(">=", right, left)
    return Condition(INT)


def both(left: Condition, right: Condition) -> Condition:
    if left.if_true is None or right.if_true is None:
        return Condition(INT)
    return Condition(INT, (), left.if_true | right.if_true)


def either(left: Condition, right: Condition) -> Condition:
    return both(left.negated, right.negated).negated
