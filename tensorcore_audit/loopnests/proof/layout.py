"""Matches indices against the row-major GEMM layout."""

import re
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.polynomial import Polynomial
from tensorcore_audit.loopnests.frontend.threads import COUNTER_MARK, THREAD_INDICES, varies
from tensorcore_audit.loopnests.frontend.values import Guard, Integer, Load, Loop, Store, Value
from tensorcore_audit.loopnests.verdict import MatmulReject, Rejected


class Axis(NamedTuple):
    symbol: str
    size: Polynomial
    thread: str | None
    loop: Loop | None

    @property
    def counter(self) -> Polynomial:
        return Polynomial.of(self.symbol)


class Layout(NamedTuple):
    i: Axis
    j: Axis
    k: Axis
    a: Load
    b: Load


def shown(value: object) -> str:
    return re.sub(rf"{COUNTER_MARK}\d+|(?<=\))[su]\d\d", "", str(value))


def index_of(index: Value, loops: Sequence[Loop], guards: Iterable[Guard] = ()) -> Polynomial | None:
    """With every counter running from zero."""
    if not isinstance(index, Integer):
        return None
    value = index.value
    for loop in reversed(loops):
        value = value.substituted({loop.counter: loop.first + Polynomial.of(loop.counter)})
    for thread, _, size in guards:
        if thread and size:
            before = Polynomial.of(f"blockIdx.{thread[-1]}") * Polynomial.of(size)
            value = value.substituted({f"threadIdx.{thread[-1]}": Polynomial.of(thread) - before})
    return value


def _axes(store: Store, loops: Sequence[Loop]) -> list[Axis]:
    axes = [Axis(thread, bound, thread, None) for thread, bound, _ in sorted(store.guards, key=str) if thread]
    for loop in loops:
        if loop.trips is None or loop.step:
            raise _mismatch("this loop does not count in steps of one", loop.row)
        if any(map(varies, loop.trips.symbols)):
            raise _mismatch(f"the bounds of {shown(loop.counter)} depend on another index", loop.row)
        axes.append(Axis(loop.counter, loop.trips, loop.thread, loop))
    return axes


def _mismatch(detail: str, row: int) -> Rejected:
    return Rejected(MatmulReject.NotGemmLayout, detail, row)


def _check_threads(axes: list[Axis], indices: list[Polynomial], row: int) -> None:
    used = {symbol for index in indices for symbol in index.symbols} & THREAD_INDICES.keys()
    if loose := sorted(used - {axis.symbol for axis in axes}):
        raise _mismatch(f"no guard such as `index < size` bounds the thread index in {loose[0][-1]}", row)
    reads = [name for axis in axes if axis.thread for name in THREAD_INDICES[axis.thread].reads]
    if len(set(reads)) < len(reads):
        raise _mismatch("two of its dimensions come from the same thread index", row)


def match_layout(store: Store, summed: Sequence[Loop], factors: Sequence[Load]) -> Layout:
    """`summed` are the loops of a scalar accumulator. Raises Rejected."""
    loops = (*store.loops, *summed)
    axes = _axes(store, loops)
    indices = (store.index, *(each.index for each in factors))
    c, *operands = (index_of(each, loops, store.guards) or Polynomial.of(0) for each in indices)
    _check_threads(axes, [c, *operands], store.row)
    if len(axes) != 3:
        raise _mismatch(f"the sum runs under {len(axes)} loops and guards, and a matmul has 3", store.row)
    attempts = []
    for i, j, k in permutations(axes):
        for (a, a_index), (b, b_index) in permutations(zip(factors, operands, strict=True)):
            expected = (
                (store, c, i.counter * j.size + j.counter),
                (a, a_index, i.counter * k.size + k.counter),
                (b, b_index, k.counter * j.size + j.counter),
            )
            misses = [each for each in expected if each[1] != each[2]]
            if not misses and not k.thread and list(summed) in ([], [k.loop]):
                return Layout(i, j, k, a, b)
            strays = sum(len(found.symbols ^ wanted.symbols) for _, found, wanted in misses)
            attempts.append((strays, misses))
    misses = min(attempts, key=lambda attempt: (attempt[0], len(attempt[1])))[1]
    if not misses:
        raise _mismatch("the sum over k is split between threads, or runs over another index", store.row)
    access, found, wanted = misses[0]
    detail = f"{access.array.name} is indexed by {found}, where these bounds need {wanted}"
    raise _mismatch(shown(detail), access.row)


def _covers(loops: Sequence[Loop], axes: Sequence[Axis], index: Polynomial, layout: Layout) -> bool:
    """Whether the loops, taken as these axes in this order, visit each element of C."""
    pairs = list(zip(loops, axes, strict=True))
    if any(loop.trips != axis.size for loop, axis in pairs):
        return False
    renamed = index.substituted({loop.counter: axis.counter for loop, axis in pairs})
    return renamed == layout.i.counter * layout.j.size + layout.j.counter


def _clears_remaining(own: Sequence[Loop], remaining: list[Axis], index: Polynomial, layout: Layout) -> bool:
    """Whether the clearing's own loops span the axes of C that no shared loop does."""
    if any(loop.step or loop.thread for loop in own) or any(axis.thread for axis in remaining):
        return False
    if len(own) == 1 and len(remaining) == 2:  # one flat loop over all of C
        return own[0].trips == layout.i.size * layout.j.size and index == Polynomial.of(own[0].counter)
    if len(own) != len(remaining):
        return False
    return any(_covers(own, order, index, layout) for order in permutations(remaining))


def clears_output(clearing: Store, store: Store, layout: Layout) -> bool:
    """Whether each element is cleared once, before anything is added to it."""
    shared = [loop for loop in clearing.loops if loop in store.loops]
    index = index_of(clearing.index, clearing.loops, store.guards)
    if not index or clearing.guards != store.guards or layout.k.loop in shared:
        return False
    remaining = [axis for axis in (layout.i, layout.j) if axis.loop and axis.loop not in shared]
    return _clears_remaining(clearing.loops[len(shared) :], remaining, index, layout)
