"""One matmul to race, its random operands, and the check of a result against numpy."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

STORAGE: dict[str, Any] = {
    "f32": np.float32,
    "tf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "s8": np.int8,
    "s32": np.int32,
    "s64": np.int64,
}
# The relative rounding of one operation. fp32 is given room for any order of summation.
_ROUNDING = {"f32": 2.0**-21, "tf32": 2.0**-10, "f16": 2.0**-10, "bf16": 2.0**-8}
_SLACK = 8
_LARGEST_INTEGER = {"s8": 127, "s64": 1 << 17}  # products pass 32 bits, and sums stay exact in a double


class Problem(NamedTuple):
    dtype: str
    m: int
    n: int
    k: int
    batch: int = 1

    @property
    def out(self) -> str:
        return {"s8": "s32", "tf32": "f32"}.get(self.dtype, self.dtype)

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def traffic(self) -> int:
        """Bytes, if each matrix moves once."""
        operands, result = (int(np.dtype(STORAGE[dtype]).itemsize) for dtype in (self.dtype, self.out))
        return self.batch * (operands * self.k * (self.m + self.n) + result * self.m * self.n)


class Operands(NamedTuple):
    a: Array
    b: Array  # batch × n × k
    expected: Array
    is_exact: bool


@lru_cache(maxsize=4)  # B is the same for every row count of a sweep
def _random(dtype: str, shape: tuple[int, ...], seed: int, *, small: bool) -> Array:
    generator = np.random.default_rng(seed)
    if small:
        return np.asarray(generator.integers(0, 2, shape, np.int8) * 2 - 1, STORAGE[dtype])
    if bound := _LARGEST_INTEGER.get(dtype):
        return generator.integers(-bound, bound, shape, np.int32, endpoint=True).astype(STORAGE[dtype])
    return (generator.random(shape, np.float32) * 2 - 1).astype(STORAGE[dtype])


def operands(problem: Problem, *, small: bool) -> Operands:
    """`small` draws -1 and 1. Such sums are exact in any precision, so one missing term shows."""
    dtype, m, n, k, batch = problem
    a, b = _random(dtype, (batch, m, k), 1, small=small), _random(dtype, (batch, n, k), 2, small=small)
    wide: Any = np.float32 if small or dtype in ("f16", "bf16") else np.float64
    return Operands(
        a, b, a.astype(wide) @ b.astype(wide).transpose(0, 2, 1), small or dtype in _LARGEST_INTEGER
    )


def mismatch(result: Array, given: Operands, computed_in: str, out: str) -> str | None:
    """What is wrong with the result, if anything."""
    allowed = np.abs(given.expected) * 2 * _ROUNDING.get(out, 0.0)
    if not given.is_exact:
        allowed += _SLACK * _ROUNDING[computed_in] * math.sqrt(given.a.shape[-1])
    wrong = ~(np.abs(result.astype(np.float64) - given.expected) <= allowed)
    if not wrong.any():
        return None
    at = tuple(int(index) for index in np.argwhere(wrong)[0])
    return (
        f"{int(wrong.sum()):,} of {wrong.size:,} outputs differ from numpy: "
        f"c[{at[1]}, {at[2]}] is {float(result[at]):g}, not {float(given.expected[at]):g}"
    )
