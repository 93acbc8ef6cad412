"""Predicts where a library call will run, from op, dtype, shape, target and framework."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import BITS, HALF_PRECISION
from tensorcore_audit.model.graph import Graph, Kind, Op, Rows, Trait
from tensorcore_audit.model.placed import Placement, Route
from tensorcore_audit.model.targets import Target

# The kinds of op for which each framework allows TF32 unless told otherwise.
TF32_BY_DEFAULT: dict[str, tuple[Kind, ...]] = {
    "pytorch": ("conv", "recurrence"),
    **dict.fromkeys(
        ("onnxruntime", "tensorrt", "tensorflow", "triton"), ("matmul", "conv", "attention", "recurrence")
    ),
    "cublas": (),
}
# By weight bits: up to how many rows ONNX Runtime runs its fused CUDA-core GEMV.
_DEQUANT_GEMV_ROWS = {2: 16, 4: 16, 8: 1}
# What `n` and `k` must be multiples of, for the library to have a tensor-core kernel at all.
REQUIRED_MULTIPLE = {"s8": 4, "u8": 4, "e4m3": 16, "e5m2": 16, "e2m1": 32}
_GROUPED_HEADS_SINCE = (2, 11)  # in PyTorch's memory-efficient attention
_LARGEST_FLASH_HEAD = 256


class Setting(NamedTuple):
    graph: Graph
    target: Target | None
    tf32: bool | None  # the user's word

    def allows_tf32(self, kind: Kind) -> bool:
        kinds = self.graph.tf32_kinds
        kinds = TF32_BY_DEFAULT[self.graph.framework] if kinds is None else kinds
        by_default = self.target is not None and kind in kinds
        return by_default if self.tf32 is None else self.tf32


def _dequant_rows(op: Op) -> int:
    is_packed = op.weights is not None and op.dtype in (*HALF_PRECISION, "f32")
    return _DEQUANT_GEMV_ROWS.get(BITS.get(op.weights or "", 0), 0) if is_packed else 0


def _has_fused_backend(op: Op, setting: Setting, sm: int) -> bool:
    head, traits = op.shape.k or 1, op.traits
    if op.dtype in HALF_PRECISION and sm >= 80 and head <= _LARGEST_FLASH_HEAD:
        flash = not traits & {Trait.MASKED, Trait.UNEQUAL_HEAD_SIZES}
        if flash or (sm >= 90 and head % 8 == 0):  # cuDNN's, which ranks above math only from sm_90
            return True
    if Trait.GROUPED_HEADS in traits and setting.graph.framework_version < _GROUPED_HEADS_SINCE:
        return False
    return (
        head % 4 == 0
        if op.dtype == "f32"
        else head % 8 == 0 and (op.dtype == "f16" or (op.dtype == "bf16" and sm >= 80))
    )


def _dtype_cause(dtype: str | None, kind: Kind, setting: Setting) -> str | None:
    target = setting.target
    if dtype is None:
        return None
    if target and not target.multiplies("tf32" if dtype == "f32" else dtype):
        return "dtype-unsupported"
    return "tf32-off" if dtype == "f32" and not setting.allows_tf32(kind) else None


def known_cause(
    op: Op, rows: Rows | None, setting: Setting, hint: str | None = None, *, own: bool = False
) -> str | None:
    """The first reason that keeps this op off tensor cores. `own` kernels ignore library settings."""
    target, traits = setting.target, op.traits
    if target and not target.tensor_cores:
        return "no-tensor-cores"
    fused = (
        Trait.CHOOSES_BACKEND in traits and target is not None and _has_fused_backend(op, setting, target.sm)
    )
    if fused or Trait.PADS_ROWS in traits:
        return _dtype_cause(
            "tf32" if op.dtype == "f32" and op.kind == "attention" and fused else op.dtype, op.kind, setting
        )
    if op.shape.lacks_tile or Trait.ELEMENTWISE in traits or (hint == "no-tile" and op.shape.n is None):
        return "no-tile"
    if hint == "dequant-gemv" or (rows and rows.last <= _dequant_rows(op)):
        return "dequant-gemv"
    if hint == "gemv" or (rows and rows.last == 1):
        return "gemv"
    if traits & {Trait.CHOOSES_BACKEND, Trait.MATH_BACKEND}:  # the math backend widens to fp32
        widened = "f32" if op.dtype in (*HALF_PRECISION, None) else op.dtype
        return "attention-math" if _dtype_cause(widened, "matmul", setting) else None
    cause = _dtype_cause(op.dtype, "matmul" if Trait.MADE_OF_MATMULS in traits else op.kind, setting)
    return None if own and cause == "tf32-off" else cause


def _predict(op: Op, rows: Rows | None, setting: Setting) -> Placement:
    shape = op.shape
    if Trait.HOST_FALLBACK in op.traits:
        return Placement("unknown", cause="host-fallback")
    cause = known_cause(op, rows, setting)
    if Trait.UNCERTAIN_PATH in op.traits and cause != "no-tensor-cores":
        return Placement("unknown", cause="uncertain-path")
    if cause:
        return Placement("cuda_core", "rule", cause=cause)
    needs_n = not op.traits & {Trait.CHOOSES_BACKEND, Trait.PADS_ROWS}
    if op.dtype is None or shape.k is None or (shape.n is None and needs_n):
        return Placement("unknown", cause="unknown-shape")
    multiple = REQUIRED_MULTIPLE.get(op.dtype, 1) if op.kind == "matmul" else 1
    if (shape.n or 0) % multiple or shape.k % multiple:
        # int8 falls back to DP4A; for the narrower types the library has no kernel at all.
        return (
            Placement("cuda_core", "rule", cause="unaligned")
            if multiple == 4
            else Placement("unknown", cause="unaligned")
        )
    return Placement(
        "tensor_core", "rule", evidence=(f"libraries run {op.dtype} at this shape on tensor cores",)
    )


def predict(op: Op, setting: Setting) -> tuple[Route, ...]:
    """A range of rows is cut at every threshold, so that none hides between sampled sizes."""
    if op.kind == "memory":
        return (Route(op.rows, Placement("memory", "rule", evidence=("the op multiplies no matrices",))),)
    if op.kind == "unknown":
        return (Route(op.rows, Placement("unknown", cause="unknown-op")),)
    if not op.row_range:
        return (Route(op.rows, _predict(op, op.rows, setting)),)
    first, last = op.row_range
    ends = sorted({end for end in (1, _dequant_rows(op)) if first <= end < last} | {last})
    pieces = map(Rows, (first, *(end + 1 for end in ends)), ends)
    return tuple(Route(rows, _predict(op, rows, setting)) for rows in pieces)
