"""How much of a violation its exemptions clear: which rows, and within their caps, how many calls."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.placed import Route
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.policy.matching.selectors import Selectors

_LARGEST_TOML_INTEGER = (1 << 63) - 1
Calls = Counter[int]  # by profiler step


class Uncovered(NamedTuple):
    route: Route
    calls: Calls


def calls_of(op: Op) -> Calls:
    return Counter(dict(op.calls_by_step) or {0: op.count})


def claimed_routes(selectors: Selectors, op: Op, violations: Iterable[Route]) -> list[Route]:
    """The parts of these violations that an entry speaks of, given that it selects the op."""
    named = (route for route in violations if selectors.names_cause(route.placement.cause))
    return [Route(rows, route.placement) for route in named for rows in selectors.rows_within(op, route.rows)]


class Allowance:
    """What is left of one entry's caps. They hold for each input and each profiler step."""

    def __init__(self, max_count: float | None = None, max_flops: float | None = None) -> None:
        self._max_count, self._max_flops = max_count or math.inf, max_flops
        self.calls, self.flops = Counter[int](), Counter[int]()
        self.is_sized = True  # the FLOPs of all that it cleared are known

    def _room(self, step: int, flops_each: int | None) -> float:
        room = self._max_count - self.calls[step]
        if self._max_flops is None or flops_each == 0:
            return room
        return 0 if flops_each is None else min(room, (self._max_flops - self.flops[step]) // flops_each)

    def grant(self, needed: Calls, flops_each: int | None) -> Calls:
        granted = +Counter(
            {step: int(min(count, self._room(step, flops_each))) for step, count in needed.items()}
        )
        self.calls += granted
        self.flops.update({step: count * (flops_each or 0) for step, count in granted.items()})
        self.is_sized &= not granted or flops_each is not None
        return granted


def _rest(piece: Uncovered, rows: Rows | None, cleared: Calls | None) -> Iterator[Uncovered]:
    """In the order of their rows. No calls are left where `cleared` is None."""
    whole, placement = piece.route.rows, piece.route.placement
    shared = whole and rows and whole.shared_with(rows)
    outside = whole.without(shared) if whole and shared else []
    rest = [Uncovered(Route(each, placement), piece.calls) for each in outside]
    if cleared is not None and (left := piece.calls - cleared):
        rest.append(Uncovered(Route(shared, placement), left))
    return iter(sorted(rest, key=_first_row))


def _first_row(piece: Uncovered) -> int:
    return piece.route.rows.first if piece.route.rows else 0


def _last_row(piece: Uncovered) -> int:
    return piece.route.rows.last if piece.route.rows else 0


class Cover:
    """The parts of one op's violations that are still open."""

    def __init__(self, op: Op, pieces: Iterable[Uncovered]) -> None:
        self._op = op
        self._by_cause: dict[str | None, list[Uncovered]] = defaultdict(list)  # each sorted and disjoint
        for piece in sorted(pieces, key=_first_row):
            self._by_cause[piece.route.placement.cause].append(piece)

    def _touched(self, route: Route) -> tuple[list[Uncovered], slice]:
        pieces, (first, last) = self._by_cause[route.placement.cause], route.rows or (0, 0)
        return pieces, slice(
            bisect_left(pieces, first, key=_last_row), bisect_right(pieces, last, key=_first_row)
        )

    def _need(self, routes: Sequence[Route]) -> tuple[Calls, int | None]:
        """A call counts once at whichever rows, and is charged the FLOPs of the most that are cleared."""
        calls, most_rows = Counter[int](), 0
        for route in routes:
            pieces, touched = self._touched(route)
            for piece in pieces[touched]:
                calls |= piece.calls
                most_rows = max(most_rows, min(_last_row(piece), route.rows.last if route.rows else 0))
        work = self._op.work_at(most_rows)
        return calls, work.flops if work else None

    def clear(self, routes: Sequence[Route], allowance: Allowance | None) -> bool:
        """Whether the allowance, if there is one, was enough."""
        needed, flops_each = self._need(routes) if allowance else (Counter[int](), None)
        granted = allowance.grant(needed, flops_each) if allowance else None
        for route in routes if granted is None or granted else ():
            pieces, touched = self._touched(route)
            pieces[touched] = [
                rest for piece in pieces[touched] for rest in _rest(piece, route.rows, granted)
            ]
        return granted is None or granted == needed

    @property
    def uncovered(self) -> tuple[Uncovered, ...]:
        return tuple(
            sorted((piece for pieces in self._by_cause.values() for piece in pieces), key=_first_row)
        )


class Use(NamedTuple):
    """The least caps that would do."""

    calls: int
    flops: float | None


def most_spent(allowances: Collection[Allowance]) -> Use:
    calls = max((count for each in allowances for count in each.calls.values()), default=0)
    flops = max((count for each in allowances for count in each.flops.values()), default=0)
    if not flops or not all(each.is_sized for each in allowances):
        return Use(calls, None)
    return Use(calls, flops if flops <= _LARGEST_TOML_INTEGER else flops * (1 + 1e-12))
