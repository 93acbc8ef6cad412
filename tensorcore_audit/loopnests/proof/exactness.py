"""Checks that no conversion on the way from the operands to C changes the product."""

from collections.abc import Iterable

from tensorcore_audit.loopnests.frontend.scalars import INT, Scalar, sum_range
from tensorcore_audit.loopnests.verdict import Matmul
from tensorcore_audit.model.dtypes import Dtype

_DP4A_TYPES = (Dtype.S8, Dtype.S8, Dtype.S32, Dtype.S32)


def fits(matmul: Matmul, scalar: Scalar, terms: int | str | None = None) -> bool:
    """Whether a sum of this many integer products, by default all k, provably fits."""
    terms = terms or matmul.k
    return isinstance(terms, int) and scalar.spans(*sum_range(matmul.a.element, matmul.b.element, terms))


def _wraps_as_output(scalar: Scalar, output: Scalar) -> bool:
    """Integers wrap the same way whether they are cut to C's width at each step or only at the end."""
    return not scalar.is_float and not output.is_float and scalar.bits >= max(output.bits, INT.bits)


def changes_operand(matmul: Matmul, element: Scalar, through: Iterable[Scalar]) -> Scalar | None:
    def keeps(scalar: Scalar) -> bool:
        congruent = not element.is_float and scalar.bits >= element.bits
        return scalar.holds(element) or (congruent and _wraps_as_output(scalar, matmul.c.element))

    return next((scalar for scalar in through if not keeps(scalar)), None)


def changes_sum(matmul: Matmul, through: Iterable[Scalar], terms: int | None = None) -> Scalar | None:
    """`terms` is 1 for the types of a single product."""
    operands, output = (matmul.a.element, matmul.b.element), matmul.c.element

    def keeps(scalar: Scalar) -> bool:
        if scalar.is_float:
            return output.is_float and all(map(scalar.holds, operands))
        if any(each.is_float for each in operands):
            return False
        as_dp4a = tuple(each.dtype for each in (*operands, scalar, matmul.accumulator)) == _DP4A_TYPES
        return as_dp4a or _wraps_as_output(scalar, output) or fits(matmul, scalar, terms)

    return next((scalar for scalar in through if not keeps(scalar)), None)
