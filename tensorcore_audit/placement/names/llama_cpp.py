"""llama.cpp."""

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.placement.names.rules import Library, NameRule

LIBRARIES = (
    Library(
        "llama.cpp",
        matrix=(
            NameRule("tensor_core", r"^flash_attn_ext_f16$", family="mma.sync"),
            NameRule(
                "cuda_core",
                r"^(?:mul_mat_vec_q|dequantize_mul_mat_vec\w*)$",
                kind="matmul",
                cause=Cause.DEQUANT_GEMV,
            ),
            NameRule("cuda_core", r"^mul_mat_vec(?:_f)?$", kind="matmul", cause=Cause.GEMV),
        ),
    ),
)
