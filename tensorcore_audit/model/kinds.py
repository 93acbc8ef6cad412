"""The kinds of op, and the ways in which a library chooses a kernel for one."""

from enum import Enum, auto
from typing import Literal

Kind = Literal["matmul", "conv", "attention", "recurrence", "memory", "unknown"]
Phase = Literal["forward", "backward"]
CONTRACTIONS: tuple[Kind, ...] = ("matmul", "conv", "attention", "recurrence")


class Dispatch(Enum):
    BY_SHAPE = auto()  # tensor cores, unless the dtype or the sizes rule them out
    AS_MATMULS = auto()  # the same for a recurrent cell or any op that follows the matmul's TF32 setting
    ALWAYS_MMA = auto()  # the library's only kernel is an MMA one, even for one row
    BEST_BACKEND = auto()  # attention, fused if the framework has a backend for it
    MATH_BACKEND = auto()  # attention as plain matmuls, widened to fp32
    ELEMENTWISE = auto()  # no dense matrix in it: a scan, a depthwise convolution or, as a matmul, an FFT
    MULTIPLY_AND_SUM = auto()  # a matmul written as a broadcast product and a sum
    EITHER_UNIT = auto()
    ON_HOST = auto()
