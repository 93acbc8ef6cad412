"""Takes a stored value apart into a product of two loads and whatever it is added to."""

from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.scalars import Scalar
from tensorcore_audit.loopnests.frontend.values import (
    Addend,
    Carried,
    Converted,
    Load,
    Product,
    Reduction,
    Store,
    Sum,
    Value,
    addends,
)


class Factor(NamedTuple):
    load: Load
    through: list[Scalar | None]


class Accumulation(NamedTuple):
    product: Addend
    factors: list[Factor]
    reduction: Reduction | None
    previous: list[Addend]  # everything else that is added


def contains(value: Value, kind: type[Value]) -> bool:
    return any(isinstance(part, kind) for part in value.parts())


def accumulates(store: Store) -> bool:
    """Loosely: whether a product of loaded values is added to something that persists."""

    def persists(part: Value) -> bool:
        return isinstance(part, Carried) or (isinstance(part, Load) and part.array.name == store.array.name)

    def multiplies(part: Value) -> bool:
        return isinstance(part, Product) and all(contains(operand, Load) for operand in part.operands)

    return any(
        any(map(multiplies, part.parts()))
        and (isinstance(part, Reduction) or any(map(persists, part.parts())))
        for part in store.value.parts()
        if isinstance(part, Sum | Reduction)
    )


def _factor(value: Value) -> Factor | None:
    through = []
    while isinstance(value, Converted):
        through.append(value.type)
        value = value.operands[0]
    return Factor(value, through) if isinstance(value, Load) else None


def accumulation_in(store: Store) -> Accumulation | None:
    terms = list(addends(store.value))
    reduction = next((term.value for term in terms if isinstance(term.value, Reduction)), None)
    if reduction:
        outer = terms.pop([term.value for term in terms].index(reduction)).through
        through = (*outer, reduction.type, *reduction.through)
        terms = [Addend(reduction.operands[1], through), *terms, *addends(reduction.operands[0], through)]
    candidates = terms[:1] if reduction else terms
    for term in candidates:
        factors = list(filter(None, map(_factor, term.value.operands)))
        if isinstance(term.value, Product) and len(factors) == 2:
            return Accumulation(term, factors, reduction, [each for each in terms if each is not term])
    return None
