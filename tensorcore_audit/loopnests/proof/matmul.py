"""From a function's stores to a matmul, or to the most specific reason that it is not proved to be one."""

import math
from collections.abc import Iterable

from tensorcore_audit.loopnests.frontend.scalars import INT, Scalar
from tensorcore_audit.loopnests.frontend.threads import varies
from tensorcore_audit.loopnests.frontend.values import (
    Carried,
    Integer,
    Load,
    Store,
    Unresolved,
    Value,
    is_zero,
)
from tensorcore_audit.loopnests.frontend.walker import Walker
from tensorcore_audit.loopnests.proof import exactness
from tensorcore_audit.loopnests.proof.accumulation import Accumulation, accumulates, accumulation_in, contains
from tensorcore_audit.loopnests.proof.layout import Axis, Layout, clears_output, index_of, match_layout, shown
from tensorcore_audit.loopnests.verdict import Matmul, MatmulReject, Matrix, Rejected

_NOT_PLAIN = "what it stores is scaled, biased, unfinished, or a sum that is not reset"


def _check_depth(walker: Walker, row: int) -> None:
    threads = max(len({name[-1] for name in walker.thread_indices}), len(walker.named_threads))
    counted = [[loop for loop in nest if loop.trips and not loop.thread] for nest in walker.nests]
    if (deepest := max(map(len, counted), default=0)) + threads >= 3:
        return
    if walker.unknown_name:  # such as a bound from a header that was not found
        raise walker.unknown_name
    uncounted = [nest[-1] for nest in walker.nests if not nest[-1].trips]
    detail = f"a matmul has 3 nested counted loops, and this has {deepest}"
    detail += f" and {threads} from thread indices" * bool(threads)
    detail += "; this loop's counter does not move steadily to a fixed bound" * bool(uncounted)
    at = uncounted[0].row if uncounted else row
    raise Rejected(MatmulReject.NotTripleNested, detail, at)


def _check_affine(walker: Walker, store: Store) -> None:
    accesses: list[Store | Load] = [store, *(part for part in store.value.parts() if isinstance(part, Load))]
    for access in accesses:
        index, name = access.index, access.array.name
        if contains(index, Carried) or contains(index, Unresolved):
            detail = f"the index of {name} is changed from trip to trip, or is not known"
            raise next(iter(walker.obstacles), Rejected(MatmulReject.Unsupported, detail, access.row))
        if not isinstance(index, Integer) or any(sum(map(varies, term)) > 1 for term, _ in index.value.terms):
            detail = f"the index of {name} is not affine in the loop counters"
            raise Rejected(MatmulReject.NonAffineIndex, detail, access.row)


def _check_other_stores(stores: list[Store], store: Store, layout: Layout) -> bool:
    """Returns whether the output is cleared first."""
    for position, other in enumerate(stores):
        is_clearing = position == 0 and other.array is store.array and is_zero(other.value)
        if other is not store and not (is_clearing and clears_output(other, store, layout)):
            if is_clearing:
                detail = f"{other.array.name} is not cleared exactly once before each sum"
                raise Rejected(MatmulReject.NotPlainProduct, detail, other.row)
            raise Rejected(MatmulReject.SideEffect, f"it also writes to {other.array.name}", other.row)
    return len(stores) > 1


def _is_own_element(value: Value, store: Store, position: int) -> bool:
    """A copy made outside a loop around the store, or before another store, is stale."""
    return (
        isinstance(value, Load)
        and (value.array, value.loops, value.stores_before) == (store.array, store.loops, position)
        and index_of(value.index, ()) == index_of(store.index, ())
    )


def _size(axis: Axis, row: int) -> int | str:
    constant, symbol = axis.size.constant, axis.size.symbol
    if constant is not None and constant > 0 and INT.spans(0, constant):
        return constant
    if symbol and symbol.isidentifier():
        return symbol
    detail = f"the size {shown(axis.size)} is neither a positive int nor a parameter"
    at = axis.loop.row if axis.loop else row
    raise Rejected(MatmulReject.Unsupported, detail, at)


def _known(types: Iterable[Scalar | None], row: int) -> list[Scalar]:
    listed = list(types)
    if None in listed:
        raise Rejected(MatmulReject.Unsupported, "an element type is not a known arithmetic type", row)
    return list(filter(None, listed))


def _check_exact(matmul: Matmul, found: Accumulation, row: int) -> None:
    output, running = matmul.c.element, _known(found.product.through, row)
    if found.reduction and output.is_float and running[:1] == [output]:
        running = running[1:]  # rounding the finished sum to C's type is what any matmul does
    changes = [
        exactness.changes_sum(matmul, running),
        exactness.changes_sum(matmul, _known([found.product.value.type], row), 1),
        *(
            exactness.changes_operand(matmul, _known([value.type], row)[0], _known(through, row))
            for value, through in (*found.factors, *found.previous)
        ),
    ]
    if narrow := next(filter(None, changes), None):
        detail = f"a value passes through {narrow.spelling}, which may not hold it"
        raise Rejected(MatmulReject.NarrowingConversion, detail, row)


def _accumulating_store(walker: Walker, row: int) -> Store:
    if store := next(filter(accumulates, walker.stores), None):
        return store
    for obstacle in walker.obstacles:
        if obstacle.reason is MatmulReject.Unsupported:  # it may hide the store
            raise obstacle
    at = walker.stores[-1].row if walker.stores else row
    raise Rejected(MatmulReject.NoAccumulatingStore, "no store sums products", at)


def _check_arrays(store: Store, layout: Layout) -> None:
    operands = (layout.a.array, layout.b.array)
    if {each.home for each in (*operands, store.array)} not in ({"parameter"}, {"file"}):
        detail = "the matrices are neither all parameters nor all arrays of the file"
        raise Rejected(MatmulReject.Unsupported, detail, store.row)
    if store.array in operands:
        detail = f"{store.array.name} is both an operand and the output"
        raise Rejected(MatmulReject.OverlappingOperands, detail, store.row)


def _reads_output(found: Accumulation, store: Store, position: int) -> bool:
    """Whether C's old element is added. Nothing else may be."""
    if found.reduction and not found.previous:
        return False
    if len(found.previous) == 1 and _is_own_element(found.previous[0].value, store, position):
        return True
    raise Rejected(MatmulReject.NotPlainProduct, _NOT_PLAIN, store.row)


def _launch(store: Store, layout: Layout) -> tuple[str, ...]:
    blocks = sorted(f"blockDim.{thread[-1]} is {size}" for thread, _, size in store.guards if thread and size)
    if layout.i.thread or layout.j.thread:
        return ("its launch gives each guarded index one thread", *blocks)
    return tuple(blocks)


def _matmul(store: Store, layout: Layout, found: Accumulation, *, adds: bool) -> Matmul:
    arrays = (layout.a.array, layout.b.array, store.array)
    elements = _known((each.element for each in arrays), store.row)
    a, b, c = (Matrix(array.name, element) for array, element in zip(arrays, elements, strict=True))
    m, n, k = (_size(axis, store.row) for axis in (layout.i, layout.j, layout.k))
    accumulator = (found.reduction and found.reduction.type) or c.element
    return Matmul(a, b, c, m, n, k, adds, accumulator, _launch(store, layout))


def _check_guards(store: Store, layout: Layout, *, adds: bool) -> None:
    """A guard on a parameter may skip only a product that would change nothing."""
    nothing_to_do = [layout.i.size, layout.j.size]
    if adds:
        nothing_to_do.append(layout.k.size)
    if any(not guard.thread and guard.bound not in nothing_to_do for guard in store.guards):
        detail = "the work depends on a condition on a parameter"
        raise Rejected(MatmulReject.NotPlainProduct, detail, store.row)


def _check_element_count(matmul: Matmul, row: int) -> None:
    fixed = sorted(size for size in matmul.sizes.values() if isinstance(size, int))
    if not INT.spans(0, math.prod(fixed[-2:])):
        raise Rejected(MatmulReject.Unsupported, "a matrix has 2³¹ elements or more", row)


def prove(walker: Walker, row: int) -> Matmul:
    """`row` is the function's first loop. Raises Rejected: the order of the checks decides the reason."""
    _check_depth(walker, row)
    store = _accumulating_store(walker, row)
    _check_affine(walker, store)
    found = accumulation_in(store)
    if not found:
        raise next(iter(walker.obstacles), Rejected(MatmulReject.NotPlainProduct, _NOT_PLAIN, store.row))
    summed = found.reduction.loops if found.reduction else ()
    layout = match_layout(store, summed, [each.load for each in found.factors])
    _check_arrays(store, layout)
    is_cleared = _check_other_stores(walker.stores, store, layout)
    if walker.obstacles:
        raise walker.obstacles[0]
    adds = _reads_output(found, store, len(walker.stores) - 1) and not is_cleared
    matmul = _matmul(store, layout, found, adds=adds)
    _check_guards(store, layout, adds=adds)
    _check_element_count(matmul, store.row)
    _check_exact(matmul, found, store.row)
    return matmul
