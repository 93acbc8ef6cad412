"""C's arithmetic types on the 64-bit platforms that CUDA runs on, and the conversions between them."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import Dtype

SIGNIFICAND_BITS = {"bf16": 8, "f16": 11, "f32": 24, "f64": 53}


class Scalar(NamedTuple):
    dtype: str
    spelling: str

    @property
    def bits(self) -> int:
        return Dtype(self.dtype).bits

    @property
    def is_float(self) -> bool:
        return self.dtype in SIGNIFICAND_BITS

    @property
    def is_unsigned(self) -> bool:
        return self.dtype[0] == "u"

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
    "s8": "signed char, char, int8_t",
    "u8": "unsigned char, uint8_t",
    "s16": "short, int16_t",
    "u16": "unsigned short, uint16_t",
    "s32": "int, int32_t",
    "u32": "unsigned, uint32_t",
    "s64": "long long, long, int64_t, ptrdiff_t",
    "u64": "unsigned long long, unsigned long, uint64_t, size_t",
    "f16": "__half, half",
    "bf16": "__nv_bfloat16, nv_bfloat16",
    "f32": "float",
    "f64": "double",
}
SCALARS = {dtype: Scalar(dtype, spellings.split(", ")[0]) for dtype, spellings in _SPELLINGS.items()}
INT = SCALARS["s32"]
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
