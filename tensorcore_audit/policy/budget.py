"""`[budget]`: how much time one input may lose."""

from collections.abc import Iterator, Sequence
from math import fsum
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import Problem, counted
from tensorcore_audit.policy.entries import Budget, Policy
from tensorcore_audit.policy.judge import JudgedOp


class Spending(NamedTuple):
    lost_us: float
    total_us: float  # all kernel time in a recording, and the estimated matrix time elsewhere

    @property
    def lost_pct(self) -> float:
        return 100 * self.lost_us / self.total_us if self.total_us else 0.0


def spending_of(ops: Sequence[JudgedOp]) -> Spending:
    """For the ops of one input."""
    measured_us = fsum(each.placed.time_us or 0 for each in ops)
    total_us = measured_us or fsum(each.price.estimated_us or 0 for each in ops)
    return Spending(fsum(each.price.lost_us or 0 for each in ops), total_us)


def tolerate(ops: Sequence[JudgedOp], budget: Budget, spending: Spending) -> list[JudgedOp]:
    """The cheapest violations first, while together they lose no more than the budget allows."""
    judged = list(ops)
    if budget.tolerate_pct is None:
        return judged
    room_us = spending.total_us * budget.tolerate_pct / 100
    charges = (
        (each.charge_us, index) for index, each in enumerate(ops) if each.uncovered and each.is_tolerable
    )
    for charge_us, index in sorted((charge, index) for charge, index in charges if charge is not None):
        room_us -= charge_us
        if room_us < -1e-9 * spending.total_us:
            break
        judged[index] = structs.replace(ops[index], is_tolerated=True)
    return judged


def budget_problems(ops: Sequence[JudgedOp], spending: Spending, policy: Policy) -> Iterator[Problem]:
    limit, line, label = policy.budget.max_lost_pct, policy.budget.line, ops[0].placed.graph.input
    if limit is None:
        return
    if spending.lost_pct > limit:
        message = f"{label} loses {spending.lost_pct:.3g}% of its time, and max_lost_pct is {limit:g}"
        yield Problem.of(Code.OVER_BUDGET, message, policy.path, line)
    if unpriced := [each for each in ops if each.price.lost_us is None and not each.uncovered]:
        others = f" and {counted(len(unpriced) - 1, 'more op')}" if len(unpriced) > 1 else ""
        site = unpriced[0].placed.op.site
        message = f"max_lost_pct cannot count {site}{others} of {label}: nothing bounds the loss"
        yield Problem.of(Code.UNPRICED, message, policy.path, line)
