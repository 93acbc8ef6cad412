"""Integer expressions from users' files. They are parsed and walked, never executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import Any

from tensorcore_audit.model import limits


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) > 16 or exponent != int(exponent):
        raise ValueError("the exponent is too large or not whole")
    return Fraction(base) ** int(exponent)


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
# The capitalised names are sympy's and torch's, as torch.export writes them.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("min", "Min"), min),
    **dict.fromkeys(("max", "Max"), max),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("floor", "FloorToInt"), math.floor),
    **dict.fromkeys(("ceiling", "CeilToInt"), math.ceil),
    **dict.fromkeys(("Rational", "IntTrueDiv"), Fraction),
    **dict.fromkeys(("Pow", "PowByNatural"), _power),
    "CeilDiv": lambda top, bottom: -(-top // bottom),
    "Integer": int,
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: math.prod(factors),
}


@cache
def _parse(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f'"{text}" is not an integer expression') from error


def _value(node: ast.expr, names: Mapping[str, int]) -> Any:
    match node:
        case ast.Constant(int(number)):
            result: Any = number
        case ast.Name(name) | ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
            if name not in names:
                raise ValueError(f'unknown name "{name}"')
            result = names[name]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            result = _OPERATORS[type(op)](_value(left, names), _value(right, names))
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            result = _OPERATORS[type(sign)](_value(operand, names))
        case ast.Call(ast.Name(function), args) if function in _FUNCTIONS:
            result = _FUNCTIONS[function](*(_value(arg, names) for arg in args))
        case _:
            raise ValueError(f'"{ast.unparse(node)}" is not allowed: use + - * // % min and max')
    if abs(result) > limits.SIZE**2:
        raise ValueError("the value is too large")
    return result


def evaluate(text: str, names: Mapping[str, int]) -> int:
    """Raises ValueError for anything but integer arithmetic over the given names."""
    try:
        return int(_value(_parse(text), names))
    except (ZeroDivisionError, TypeError, RecursionError) as error:
        raise ValueError(f'cannot evaluate "{text}": {error}') from error
