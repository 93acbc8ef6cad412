"""Joins the cost model to the verdicts: only an op with a finding loses time."""

import math
from collections.abc import Sequence

from msgspec import structs

from tensorcore_audit.cost.loss import is_slow_path, price, slower_than_expected
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.placed import OFF_TENSOR_CORES, PlacedOp, Price, Route
from tensorcore_audit.policy.judge import JudgedOp


def with_time_advice(placed: PlacedOp) -> PlacedOp:
    slower = slower_than_expected(placed)
    return structs.replace(placed, advice=(*placed.advice, slower)) if slower else placed


def _costliest(placed: PlacedOp, routes: Sequence[Route]) -> tuple[Route, Price]:
    """A loss that nothing bounds may be the largest. Of equals, the first."""
    priced = [(route, price(placed, route)) for route in routes]
    return max(priced, key=lambda each: math.inf if each[1].lost_us is None else round(each[1].lost_us, 6))


def _without_violation(placed: PlacedOp, slow_routes: list[Route]) -> JudgedOp:
    shown = next(
        (each for each in placed.routes if each.placement.unit in OFF_TENSOR_CORES), placed.routes[-1]
    )
    if slow_routes:
        return JudgedOp(placed, shown=shown, price=_costliest(placed, slow_routes)[1])
    return JudgedOp(placed, shown=shown, price=structs.replace(price(placed, shown), lost_us=0.0))


def priced(judged: JudgedOp) -> JudgedOp:
    """An op that takes several routes is shown by the violation that loses the most."""
    placed = judged.placed
    slow_routes = [placed.routes[-1]] if any(is_slow_path(each.code) for each in placed.advice) else []
    if not judged.violations:
        return _without_violation(placed, slow_routes)
    shown, own = _costliest(placed, [piece.route for piece in judged.uncovered] or judged.violations)
    _, whole = _costliest(placed, [shown, *judged.violations, *slow_routes])
    # A denied code that has no price is no matter of time.
    denied = (piece.route.placement.cause for piece in judged.uncovered)
    is_tolerable = judged.is_tolerable and all(
        is_slow_path(each) for each in denied if isinstance(each, Code)
    )
    return structs.replace(judged, shown=shown, price=whole, charge_us=own.lost_us, is_tolerable=is_tolerable)
