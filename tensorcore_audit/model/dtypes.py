"""Element types: their widths and the many ways that frameworks spell them."""

from tensorcore_audit.model.problems import did_you_mean

# Canonical name: (bits, aliases).
_DTYPES = {
    "f64": (64, "fp64 float64 double"),
    "f32": (32, "fp32 float32 float single"),
    "tf32": (32, "tfloat32 tensorfloat32"),
    "f16": (16, "fp16 float16 half"),
    "bf16": (16, "bfloat16"),
    "e4m3": (8, "fp8 f8 float8 fp8_e4m3 float8_e4m3 float8_e4m3fn float8e4m3fn f8e4m3"),
    "e5m2": (8, "fp8_e5m2 float8_e5m2 float8e5m2 f8e5m2"),
    "e3m2": (6, "float6_e3m2fn"),
    "e2m3": (6, "float6_e2m3fn"),
    "e2m1": (4, "fp4 f4 float4 nvfp4 mxfp4 float4e2m1 float4_e2m1fn_x2"),
    "nf4": (4, ""),
    "s64": (64, "int64 i64 long long_int"),
    "s32": (32, "int32 i32 int"),
    "s16": (16, "int16 i16 short short_int"),
    "s8": (8, "int8 i8 signed_char qint8"),
    "s4": (4, "int4 i4"),
    "s2": (2, "int2"),
    "u64": (64, "uint64"),
    "u32": (32, "uint32"),
    "u16": (16, "uint16"),
    "u8": (8, "uint8 unsigned_char quint8"),
    "u4": (4, "uint4"),
    "u2": (2, "uint2"),
    "b1": (1, "binary"),
    "bool": (8, ""),
    "c64": (64, "complex64 complex<float>"),
    "c128": (128, "complex128 complex<double>"),
}
BITS = {name: bits for name, (bits, _) in _DTYPES.items()}
_CANONICAL = {alias: name for name, (_, aliases) in _DTYPES.items() for alias in (name, *aliases.split())}

HALF_PRECISION = frozenset({"f16", "bf16"})


def find_dtype(spelling: str) -> str | None:
    plain = spelling.strip().lower().removeprefix("torch.").removeprefix("c10::")
    return _CANONICAL.get(plain.replace(" ", "_").replace("-", "_"))


def parse_dtype(spelling: str) -> str:
    if dtype := find_dtype(spelling):
        return dtype
    raise ValueError(f'unknown dtype "{spelling}"{did_you_mean(spelling, _CANONICAL)}')
