"""C's operators and conversions, on symbolic values."""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

from tensorcore_audit.loopnests.frontend.conditions import Condition, both, compared, either
from tensorcore_audit.loopnests.frontend.polynomial import ONE, Polynomial
from tensorcore_audit.loopnests.frontend.scalars import INT, SCALARS, Scalar, common_type
from tensorcore_audit.loopnests.frontend.threads import varies, with_global_indices
from tensorcore_audit.loopnests.frontend.values import (
    Converted,
    FloatZero,
    Integer,
    Opaque,
    Pointer,
    Product,
    Sum,
    Unresolved,
    Value,
    addends,
    is_zero,
)
from tensorcore_audit.model.dtypes import Dtype

_MOST_TERMS = 16  # far above any matmul; it keeps `x = x * x + x`, repeated, from growing without end
_RING: dict[str, Callable[[Polynomial, Polynomial], Polynomial]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_SHIFTS = ("<<", ">>")
_LOGIC = {**dict.fromkeys(("&&", "&", "and"), both), **dict.fromkeys(("||", "|", "or"), either)}


def _quotient(x: int, y: int) -> int:
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


_ON_CONSTANTS: dict[str, Callable[[int, int], int]] = {
    "/": _quotient,
    "%": lambda x, y: x - y * _quotient(x, y),
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_TESTS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda x, y: bool(x and y),
    "||": lambda x, y: bool(x or y),
}


def number(value: int, scalar: Scalar = INT) -> Integer:
    return Integer(scalar, value=Polynomial.of(scalar.wrapped(value)))


def constant_of(value: Value) -> int | None:
    return value.value.constant if isinstance(value, Integer) else None


def _float_literal(plain: str) -> Value:
    dtype = Dtype.F32 if plain.endswith("f") else Dtype.F64
    if re.fullmatch(r"[-+]?[0.]+(e[-+]?\d+)?f?", plain):
        return FloatZero(SCALARS[dtype])
    return Opaque(SCALARS[dtype])


def _literal_types(digits: str, suffix: str) -> list[Scalar]:
    """The types that an integer literal may have. It takes the first that holds it."""
    types = [SCALARS[each] for each in (Dtype.S32, Dtype.U32, Dtype.S64, Dtype.U64)]
    if "l" in suffix:
        types = [each for each in types if each.bits > INT.bits]
    if "u" in suffix:
        return [each for each in types if each.is_unsigned]
    is_decimal = digits[0] != "0"
    return [each for each in types if not (is_decimal and each.is_unsigned)]


def literal(text: str) -> Value:
    plain = text.lower().replace("'", "")
    whole = re.fullmatch(
        r"([-+]?)(0x[\da-f]{1,16}|0b[01]{1,64}|0[0-7]{0,22}|[1-9]\d{0,19})([ul]{0,3})", plain
    )
    if not whole:
        return _float_literal(plain)
    sign, digits, suffix = whole.groups()
    base = 8 if digits[0] == "0" and digits.isdigit() else 0
    magnitude = int(digits, base)
    value = -magnitude if sign == "-" else magnitude
    for scalar in _literal_types(digits, suffix):
        if scalar.spans(magnitude, magnitude):
            return number(value, scalar)
    return Opaque()


def convert(value: Value, scalar: Scalar | None) -> Value:
    if not scalar or isinstance(value, Pointer):
        return Opaque(scalar, (value,))
    if value.type and value.type.dtype == scalar.dtype:
        return value
    if is_zero(value):
        return FloatZero(scalar) if scalar.is_float else number(0, scalar)
    if not isinstance(value, Integer):
        return Converted(scalar, (value,))
    if scalar.is_float:
        return Opaque(scalar, (value,))
    if value.value.constant is not None:
        return number(value.value.constant, scalar)
    return _integer(value.value, scalar)


def _integer(value: Polynomial, scalar: Scalar) -> Value:
    if value.constant is not None:
        return number(value.constant, scalar)
    may_wrap = scalar.bits < INT.bits or any(
        not scalar.spans(factor, factor) or len(monomial) > _MOST_TERMS for monomial, factor in value.terms
    )
    if may_wrap or len(value.terms) > _MOST_TERMS:
        return Unresolved(scalar)
    return Integer(scalar, value=with_global_indices(value))


def _is_undefined(sign: str, right: int | None, scalar: Scalar) -> bool:
    """Or may be: a shift by an unknown distance."""
    if sign in _SHIFTS:
        return right is None or not 0 <= right < scalar.bits
    return sign in "/%" and right == 0


def _unknown_integer(sign: str, left: Polynomial, right: Polynomial, scalar: Scalar) -> Value:
    """Such as N / 2, which is a symbol of its own if it is the same on every trip."""
    name = f"({left} {sign} {right}){scalar.dtype}"
    if any(map(varies, left.symbols | right.symbols)) or len(name) > 200:
        return Opaque(scalar)
    return Integer(scalar, value=Polynomial.of(name))


def _on_integers(sign: str, left: Polynomial, right: Polynomial, scalar: Scalar) -> Value:
    x, y = left.constant, right.constant
    if sign in _RING:
        return _integer(_RING[sign](left, right), scalar)
    if _is_undefined(sign, y, scalar):
        return Opaque(scalar)
    if sign == "<<" and y is not None:
        return _integer(left * Polynomial.of(1 << y), scalar)
    if x is not None and y is not None:
        if sign in _TESTS:
            return number(_TESTS[sign](x, y))
        if sign in _ON_CONSTANTS:
            return number(_ON_CONSTANTS[sign](x, y), scalar)
    if sign == "/" and right == ONE:
        return Integer(scalar, value=left)
    if sign in _TESTS:
        return compared(sign, left, right)
    return _unknown_integer(sign, left, right, scalar)


def advanced(pointer: Pointer, steps: Value, sign: str = "+") -> Pointer:
    wide = SCALARS[Dtype.S64]
    distance = convert(steps, wide)
    for size in pointer.dims:
        distance = binary("*", distance, convert(size, wide))
    return replace(pointer, offset=binary(sign, pointer.offset, distance))


def _operand_type(sign: str, left: Value, right: Value) -> Scalar | None:
    if not left.type or not right.type:
        return None
    if sign in _SHIFTS:
        return common_type(left.type, left.type)
    return common_type(left.type, right.type)


def _sum(sign: str, left: Value, right: Value, scalar: Scalar | None) -> Value:
    if is_zero(left) and is_zero(right):
        return left
    total = Sum(scalar, (left, right), subtracts=sign == "-")
    if any(islice(addends(total), _MOST_TERMS, None)):
        return Unresolved(scalar, (total,))
    return total


def _arithmetic(sign: str, left: Value, right: Value) -> Value:
    scalar = _operand_type(sign, left, right)
    if scalar:
        left, right = convert(left, scalar), convert(right, scalar)
        if isinstance(left, Integer) and isinstance(right, Integer):
            return _on_integers(sign, left.value, right.value, scalar)
    if sign == "*":
        return Product(scalar, (left, right))
    if sign in ("+", "-"):
        return _sum(sign, left, right, scalar)
    if sign in _TESTS:
        return Opaque(INT, (left, right))
    return Opaque(scalar, (left, right))


def binary(sign: str, left: Value, right: Value) -> Value:
    if isinstance(left, Condition) and isinstance(right, Condition) and sign in _LOGIC:
        return _LOGIC[sign](left, right)
    if sign == "+" and isinstance(right, Pointer):
        left, right = right, left
    if isinstance(left, Pointer) and sign in ("+", "-"):
        return advanced(left, right, sign)
    return _arithmetic(sign, left, right)
