"""What a C expression stands for, in terms of the function's parameters and its loops."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.polynomial import ZERO, Polynomial
from tensorcore_audit.loopnests.frontend.scalars import Scalar


@dataclass(eq=False)
class Loop:
    """Its counter takes `trips` consecutive values from `first`, in either order."""

    counter: str
    row: int
    first: Polynomial = ZERO
    trips: Polynomial | None = None  # None: not counted
    step: Polynomial | None = None  # set where it skips values
    thread: str | None = None  # the thread index that shares the values out


class Guard(NamedTuple):
    """thread < bound; with no thread, 0 < bound."""

    thread: str | None
    bound: Polynomial
    block_size: int | None = None


@dataclass(frozen=True, eq=False)
class Array:
    name: str
    element: Scalar | None
    home: str  # "parameter", "file" or "local"


@dataclass(frozen=True, eq=False)
class Value:
    type: Scalar | None = None
    operands: tuple["Value", ...] = ()

    def parts(self) -> Iterator["Value"]:
        found, seen = [self], {id(self)}
        for value in found:
            yield value
            for operand in value.operands:
                found += [] if id(operand) in seen else [operand]
                seen.add(id(operand))


@dataclass(frozen=True, eq=False)
class Opaque(Value):
    """Computed from its operands in a way that is not followed."""


@dataclass(frozen=True, eq=False)
class Unresolved(Value):
    """Not even its operands are known."""


@dataclass(frozen=True, eq=False)
class Carried(Value):
    """What a variable held at the end of the previous trip of a loop."""


@dataclass(frozen=True, eq=False)
class FloatZero(Value):
    pass


@dataclass(frozen=True, eq=False)
class Converted(Value):
    pass


@dataclass(frozen=True, eq=False)
class Sum(Value):
    subtracts: bool = False


@dataclass(frozen=True, eq=False)
class Product(Value):
    pass


@dataclass(frozen=True, eq=False)
class Integer(Value):
    value: Polynomial = ZERO


@dataclass(frozen=True, eq=False, kw_only=True)
class Pointer(Value):
    array: Array
    offset: Value
    dims: tuple[Value, ...] = ()  # of what it points to, where that is an array


@dataclass(frozen=True, eq=False, kw_only=True)
class Load(Value):
    array: Array
    index: Value
    row: int
    loops: tuple[Loop, ...]
    stores_before: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Reduction(Value):
    """Its operands are the start and the term that each trip of `loops` adds."""

    loops: tuple[Loop, ...]
    through: tuple[Scalar | None, ...]  # the types that the running sum passes through


@dataclass(frozen=True, eq=False)
class Store:
    array: Array
    index: Value
    value: Value
    row: int
    loops: tuple[Loop, ...]
    guards: frozenset[Guard]


@dataclass(eq=False)
class Variable:
    type: Scalar | None
    value: Value
    is_pointer: bool = False  # then `type` is what it points to
    guards: frozenset[Guard] = field(default_factory=frozenset)  # under which it got its value


def is_zero(value: Value) -> bool:
    return isinstance(value, FloatZero) or (isinstance(value, Integer) and value.value == ZERO)


class Addend(NamedTuple):
    value: Value
    through: tuple[Scalar | None, ...]  # the types that it passes through, the last one first


def addends(value: Value, through: tuple[Scalar | None, ...] = ()) -> Iterator[Addend]:
    """The terms of a sum, without those that are zero."""
    if isinstance(value, Converted) or (isinstance(value, Sum) and not value.subtracts):
        for operand in value.operands:
            yield from addends(operand, (*through, value.type))
    elif not is_zero(value):
        yield Addend(value, through)
