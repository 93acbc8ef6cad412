"""C's arithmetic types on the 64-bit platforms that CUDA runs on, and the conversions between them."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import Dtype

SIGNIFICAND_BITS = {Dtype.BF16: 8, Dtype.F16: 11, Dtype.F32: 24, Dtype.F64: 53}


class Scalar(NamedTuple):
    dtype: Dtype
    spelling: str

    @property
    def bits(self) -> int:
        return self.dtype.bits

    @property
    def is_float(self) -> bool:
        return self.dtype in SIGNIFICAND_BITS

    @property
    def is_unsigned(self) -> bool:
        return self.dtype.startswith("u")

    @property
    def limits(self) -> tuple[int, int]:
        """The integers that it holds without a gap."""
        if self.is_float:
            return -(1 << SIGNIFICAND_BITS[self.dtype]), 1 << SIGNIFICAND_BITS[self.dtype]
        low = 0 if self.is_unsigned else -(1 << self.bits - 1)
        return low, low + (1 << self.bits) - 1

    def spans(self, low: int, high: int) -> bool:
        return self.limits[0] <= low and high <= self.limits[1]

    def holds(self, other: "Scalar") -> bool:
        """Whether every value of `other` converts exactly."""
        if other.is_float:
            return self.is_float and (self.dtype == other.dtype or self.bits > other.bits)
        return self.spans(*other.limits)

    def wrapped(self, number: int) -> int:
        return (number - self.limits[0]) % (1 << self.bits) + self.limits[0]


_SPELLINGS = {
    Dtype.S8: "signed char, char, int8_t",
    Dtype.U8: "unsigned char, uint8_t",
    Dtype.S16: "short, int16_t",
    Dtype.U16: "unsigned short, uint16_t",
    Dtype.S32: "int, int32_t",
    Dtype.U32: "unsigned, uint32_t",
    Dtype.S64: "long long, long, int64_t, ptrdiff_t",
    Dtype.U64: "unsigned long long, unsigned long, uint64_t, size_t",
    Dtype.F16: "__half, half",
    Dtype.BF16: "__nv_bfloat16, nv_bfloat16",
    Dtype.F32: "float",
    Dtype.F64: "double",
}
SCALARS = {dtype: Scalar(dtype, spellings.split(", ")[0]) for dtype, spellings in _SPELLINGS.items()}
INT = SCALARS[Dtype.S32]
_POSIX_NAMES = {"uint": "unsigned", "ushort": "unsigned short", "ulong": "unsigned long"}


def _key(spelling: str) -> tuple[str, ...]:
    words = _POSIX_NAMES.get(spelling, spelling).replace("std::", "").split()
    implied = ("int",) if "char" in words else ("int", "signed")
    return tuple(sorted(word for word in words if word not in implied))


_BY_KEY = {
    _key(spelling): Scalar(dtype, spelling)
    for dtype, spellings in _SPELLINGS.items()
    for spelling in spellings.split(", ")
}


def find_scalar(spelling: str) -> Scalar | None:
    return _BY_KEY.get(_key(spelling))


def common_type(left: Scalar, right: Scalar) -> Scalar:
    """The usual arithmetic conversions."""
    floats = [each for each in (left, right) if each.is_float]
    if floats:
        return max(floats, key=lambda each: each.bits)
    promoted = (each for each in (left, right) if each.bits >= INT.bits)
    return max(promoted, key=lambda each: (each.bits, each.is_unsigned), default=INT)


def sum_range(a: Scalar, b: Scalar, terms: int) -> tuple[int, int]:
    """The extremes of a sum of products of integers."""
    corners = [x * y * terms for x in a.limits for y in b.limits]
    return min(corners), max(corners)
