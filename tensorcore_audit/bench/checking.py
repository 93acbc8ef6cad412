"""Random operands, and the comparison of a kernel's result with numpy's."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorcore_audit.bench.elements import ELEMENTS, Array
from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype

_SLACK = 8


class WrongResult(Exception):
    """A contender cannot run this shape or computes something else, so the contest yields no evidence."""


class Reference(NamedTuple):
    """Operands, and what numpy makes of them."""

    operands: dict[str, Array]  # by buffer
    expected: Array
    terms: int  # in the sum behind each output
    is_exact: bool  # no sum is rounded before it is stored


@lru_cache(maxsize=4)  # the weights are the same for every row count of a sweep
def random_operand(dtype: Dtype, shape: tuple[int, ...], seed: int, *, signs_only: bool) -> Array:
    """`signs_only` draws -1 and 1. Such sums are exact in any precision, so one missing term shows."""
    generator, element = np.random.default_rng(seed), ELEMENTS[dtype]
    if signs_only:
        return np.asarray(generator.integers(0, 2, shape, np.int8) * 2 - 1, element.numpy_type)
    if bound := element.largest_operand:
        return generator.integers(-bound, bound, shape, np.int32, endpoint=True).astype(element.numpy_type)
    return (generator.random(shape, np.float32) * 2 - 1).astype(element.numpy_type)


def reference_type(dtype: Dtype, *, signs_only: bool) -> Any:
    """The fastest numpy type that is precise enough to judge a kernel by."""
    return np.float32 if signs_only or dtype in HALF_PRECISION else np.float64


def wrong_outputs(result: Array, reference: Reference, computed_in: Dtype, stored_as: Dtype) -> Array:
    """A mask of the outputs that rounding does not explain."""
    allowed = np.abs(reference.expected) * 2 * ELEMENTS[stored_as].rounding
    if not reference.is_exact:
        allowed += _SLACK * ELEMENTS[computed_in].rounding * math.sqrt(reference.terms)
    is_close: Array = np.abs(result.astype(np.float64) - reference.expected) <= allowed
    return ~is_close  # rather than `>`, which NaN would pass
