"""Element types: one row each, with its width, its spellings and the tensor cores that take it."""

from enum import IntEnum, StrEnum, auto
from typing import NamedTuple, Self

from tensorcore_audit.model.problems import did_you_mean


class TypeSet(IntEnum):
    """The types that tensor cores multiply. Each set holds those before it."""

    VOLTA = auto()
    XAVIER = auto()
    TURING = auto()
    AMPERE = auto()
    ADA = auto()
    BLACKWELL = auto()


class _Facts(NamedTuple):
    aliases: str = ""
    since: TypeSet | None = None  # None: no tensor core multiplies it. Each architecture says so of f64
    # Of `n` and `k`, without which libraries have no tensor-core kernel at all. From the cuBLAS 13 manual on
    # cublasLtMatmul: 4 for int8, and 16 bytes for narrow floats (also torch 2.13, _meta_registrations.py).
    multiple: int = 1
    torch_code: int | None = None  # in torch.export's ScalarType


class Dtype(StrEnum):
    bits: int
    facts: _Facts

    def __new__(cls, name: str, bits: int = 0, facts: _Facts | None = None) -> Self:
        dtype = str.__new__(cls, name)
        dtype._value_, dtype.bits, dtype.facts = name, bits, facts or _Facts()
        return dtype

    F64 = "f64", 64, _Facts("fp64 float64 double", torch_code=8)
    F32 = "f32", 32, _Facts("fp32 float32 float single", torch_code=7)
    TF32 = "tf32", 32, _Facts("tfloat32 tensorfloat32", TypeSet.AMPERE)
    F16 = "f16", 16, _Facts("fp16 float16 half", TypeSet.VOLTA, torch_code=6)
    BF16 = "bf16", 16, _Facts("bfloat16", TypeSet.AMPERE, torch_code=13)
    E4M3 = (
        "e4m3",
        8,
        _Facts("fp8 f8 float8 fp8_e4m3 float8_e4m3 float8_e4m3fn float8e4m3fn f8e4m3", TypeSet.ADA, 16, 29),
    )
    E5M2 = "e5m2", 8, _Facts("fp8_e5m2 float8_e5m2 float8e5m2 f8e5m2", TypeSet.ADA, 16, 30)
    E3M2 = "e3m2", 6, _Facts("float6_e3m2fn", TypeSet.BLACKWELL)
    E2M3 = "e2m3", 6, _Facts("float6_e2m3fn", TypeSet.BLACKWELL)
    E2M1 = "e2m1", 4, _Facts("fp4 f4 float4 nvfp4 mxfp4 float4e2m1 float4_e2m1fn_x2", TypeSet.BLACKWELL, 32)
    NF4 = "nf4", 4
    S64 = "s64", 64, _Facts("int64 i64 long long_int", torch_code=5)
    S32 = "s32", 32, _Facts("int32 i32 int", torch_code=4)
    S16 = "s16", 16, _Facts("int16 i16 short short_int", torch_code=3)
    S8 = "s8", 8, _Facts("int8 i8 signed_char qint8", TypeSet.XAVIER, 4, 2)
    S4 = "s4", 4, _Facts("int4 i4", TypeSet.TURING)
    S2 = "s2", 2, _Facts("int2")
    U64 = "u64", 64, _Facts("uint64", torch_code=35)
    U32 = "u32", 32, _Facts("uint32", torch_code=34)
    U16 = "u16", 16, _Facts("uint16", torch_code=28)
    U8 = "u8", 8, _Facts("uint8 unsigned_char quint8", TypeSet.XAVIER, 4, 1)
    U4 = "u4", 4, _Facts("uint4", TypeSet.TURING)
    U2 = "u2", 2, _Facts("uint2")
    B1 = "b1", 1, _Facts("binary", TypeSet.TURING)
    BOOL = "bool", 8, _Facts(torch_code=12)
    C64 = "c64", 64, _Facts("complex64 complex<float>", torch_code=10)
    C128 = "c128", 128, _Facts("complex128 complex<double>", torch_code=11)
    # ONNX's, which no NVIDIA library multiplies.
    E4M3_FNUZ = "float8e4m3fnuz", 8
    E5M2_FNUZ = "float8e5m2fnuz", 8
    E8M0 = "float8e8m0", 8
    ONNX_E2M3 = "float6e2m3", 6
    ONNX_E3M2 = "float6e3m2", 6

    @property
    def is_integer(self) -> bool:
        return self[0] in "su"

    @property
    def on_tensor_cores(self) -> "Dtype":
        """What tensor cores would multiply in its place."""
        return Dtype.TF32 if self in (Dtype.F32, Dtype.C64) else self

    @property
    def as_stored(self) -> "Dtype":
        """TF32 is a way to multiply f32, not a way to store it."""
        return Dtype.F32 if self is Dtype.TF32 else self


HALF_PRECISION = frozenset({Dtype.F16, Dtype.BF16})
AUTOCAST_INPUTS = HALF_PRECISION | {Dtype.F32}
_BY_SPELLING = {alias: dtype for dtype in Dtype for alias in (dtype.value, *dtype.facts.aliases.split())}


def find_dtype(spelling: str) -> Dtype | None:
    plain = spelling.strip().lower().removeprefix("torch.").removeprefix("c10::")
    return _BY_SPELLING.get(plain.replace(" ", "_").replace("-", "_"))


def parse_dtype(spelling: str) -> Dtype:
    if dtype := find_dtype(spelling):
        return dtype
    raise ValueError(f'unknown dtype "{spelling}"{did_you_mean(spelling, _BY_SPELLING)}')


def parse_autocast(spelling: str) -> Dtype:
    dtype = parse_dtype(spelling)
    if dtype not in HALF_PRECISION:
        raise ValueError("autocast takes f16 or bf16")
    return dtype
