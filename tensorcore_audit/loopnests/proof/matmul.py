"""From a function's stores to a matmul, or to the most specific reason that it is not proved to be one."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.scalars import INT, Scalar
from tensorcore_audit.loopnests.frontend.threads import varies
from tensorcore_audit.loopnests.frontend.values import (
    Addend,
    Carried,
    Converted,
    Integer,
    Load,
    Product,
    Reduction,
    Store,
    Sum,
    Unresolved,
    Value,
    addends,
    is_zero,
)
from tensorcore_audit.loopnests.frontend.walker import Walker
from tensorcore_audit.loopnests.proof import exactness
from tensorcore_audit.loopnests.proof.layout import Axis, Layout, clears_output, index_of, match_layout, shown
from tensorcore_audit.loopnests.verdict import Matmul, MatmulReject, Matrix, Rejected

_NOT_PLAIN = "what it stores is scaled, biased, unfinished, or a sum that is not reset"


class _Factor(NamedTuple):
    load: Load
    through: list[Scalar | None]


class _Accumulation(NamedTuple):
    product: Addend
    factors: list[_Factor]
    reduction: Reduction | None
    previous: list[Addend]  # everything else that is added


def _has(value: Value, kind: type[Value]) -> bool:
    return any(isinstance(part, kind) for part in value.parts())


def _accumulates(store: Store) -> bool:
    """Loosely: whether a product of loaded values is added to something that persists."""

    def persists(part: Value) -> bool:
        return isinstance(part, Carried) or (isinstance(part, Load) and part.array.name == store.array.name)

    def multiplies(part: Value) -> bool:
        return isinstance(part, Product) and all(_has(operand, Load) for operand in part.operands)

    return any(
        any(map(multiplies, part.parts()))
        and (isinstance(part, Reduction) or any(map(persists, part.parts())))
        for part in store.value.parts()
        if isinstance(part, Sum | Reduction)
    )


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
    raise Rejected(MatmulReject.NotTripleNested, detail, uncounted[0].row if uncounted else row)


def _check_affine(walker: Walker, store: Store) -> None:
    accesses: list[Store | Load] = [store, *(part for part in store.value.parts() if isinstance(part, Load))]
    for access in accesses:
        index, name = access.index, access.array.name
        if _has(index, Carried) or _has(index, Unresolved):
            detail = f"the index of {name} is changed from trip to trip, or is not known"
            raise next(iter(walker.obstacles), Rejected(MatmulReject.Unsupported, detail, access.row))
        if not isinstance(index, Integer) or any(sum(map(varies, term)) > 1 for term, _ in index.value.terms):
            detail = f"the index of {name} is not affine in the loop counters"
            raise Rejected(MatmulReject.NonAffineIndex, detail, access.row)


def _factor(value: Value) -> _Factor | None:
    through = []
    while isinstance(value, Converted):
        through.append(value.type)
        value = value.operands[0]
    return _Factor(value, through) if isinstance(value, Load) else None


def _accumulation(store: Store) -> _Accumulation | None:
    terms = list(addends(store.value))
    reduction = next((term.value for term in terms if isinstance(term.value, Reduction)), None)
    if reduction:
        outer = terms.pop([term.value for term in terms].index(reduction)).through
        through = (*outer, reduction.type, *reduction.through)
        terms = [Addend(reduction.operands[1], through), *terms, *addends(reduction.operands[0], through)]
    for term in terms[: 1 if reduction else None]:
        factors = list(filter(None, map(_factor, term.value.operands)))
        if isinstance(term.value, Product) and len(factors) == 2:
            return _Accumulation(term, factors, reduction, [each for each in terms if each is not term])
    return None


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
    raise Rejected(MatmulReject.Unsupported, detail, axis.loop.row if axis.loop else row)


def _known(types: Iterable[Scalar | None], row: int) -> list[Scalar]:
    listed = list(types)
    if None in listed:
        raise Rejected(MatmulReject.Unsupported, "an element type is not a known arithmetic type", row)
    return list(filter(None, listed))


def _check_exact(matmul: Matmul, found: _Accumulation, row: int) -> None:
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


def prove(walker: Walker, row: int) -> Matmul:
    """`row` is the function's first loop. Raises Rejected."""
    _check_depth(walker, row)
    store = next(filter(_accumulates, walker.stores), None)
    if not store:
        hidden = [each for each in walker.obstacles if each.reason is MatmulReject.Unsupported]
        at = walker.stores[-1].row if walker.stores else row
        raise next(iter(hidden), Rejected(MatmulReject.NoAccumulatingStore, "no store sums products", at))
    _check_affine(walker, store)
    found = _accumulation(store)
    if not found:
        raise next(iter(walker.obstacles), Rejected(MatmulReject.NotPlainProduct, _NOT_PLAIN, store.row))
    factors = [each.load for each in found.factors]
    layout = match_layout(store, found.reduction.loops if found.reduction else (), factors)
    arrays = (layout.a.array, layout.b.array, store.array)
    if {each.home for each in arrays} not in ({"parameter"}, {"file"}):
        detail = "the matrices are neither all parameters nor all arrays of the file"
        raise Rejected(MatmulReject.Unsupported, detail, store.row)
    if store.array in arrays[:2]:
        detail = f"{store.array.name} is both an operand and the output"
        raise Rejected(MatmulReject.OverlappingOperands, detail, store.row)
    is_cleared = _check_other_stores(walker.stores, store, layout)
    if walker.obstacles:
        raise walker.obstacles[0]
    own = [_is_own_element(each.value, store, len(walker.stores) - 1) for each in found.previous]
    if own != [True] and (own or not found.reduction):
        raise Rejected(MatmulReject.NotPlainProduct, _NOT_PLAIN, store.row)
    elements = _known((each.element for each in arrays), store.row)
    a, b, c = (Matrix(array.name, element) for array, element in zip(arrays, elements, strict=True))
    m, n, k = (_size(axis, store.row) for axis in (layout.i, layout.j, layout.k))
    accumulator = (found.reduction and found.reduction.type) or c.element
    adds = bool(own) and not is_cleared
    nothing_to_do = (layout.i.size, layout.j.size, *([layout.k.size] if adds else []))
    if any(not guard.thread and guard.bound not in nothing_to_do for guard in store.guards):
        raise Rejected(
            MatmulReject.NotPlainProduct, "the work depends on a condition on a parameter", store.row
        )
    launch = ["its launch gives each guarded index one thread"] if layout.i.thread or layout.j.thread else []
    launch += sorted(
        f"blockDim.{thread[-1]} is {size}" for thread, _, size in store.guards if thread and size
    )
    matmul = Matmul(a, b, c, m, n, k, adds, accumulator, tuple(launch))
    fixed = sorted(size for size in (m, n, k) if isinstance(size, int))
    if not INT.spans(0, math.prod(fixed[-2:])):
        raise Rejected(MatmulReject.Unsupported, "a matrix has 2³¹ elements or more", store.row)
    _check_exact(matmul, found, store.row)
    return matmul
