"""Predicts where a library call will run, from its work, its dtype, the target and the framework."""

from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.frameworks import packed_gemv_rows
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.dtypes import AUTOCAST_INPUTS, HALF_PRECISION, Dtype
from tensorcore_audit.model.graph import Graph, Op
from tensorcore_audit.model.kinds import Dispatch, Kind
from tensorcore_audit.model.placed import Placement, Route
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.targets import Target

_BACKENDS = (Dispatch.BEST_BACKEND, Dispatch.MATH_BACKEND)


class Setting(NamedTuple):
    graph: Graph
    target: Target | None
    tf32: bool | None  # the user's word

    def allows_tf32(self, kind: Kind) -> bool:
        if self.tf32 is not None:
            return self.tf32
        return self.target is not None and kind in self.graph.framework.tf32_by_default


def _dequant_rows(op: Op, graph: Graph) -> int:
    if not op.weights or op.dtype not in AUTOCAST_INPUTS:
        return 0
    return packed_gemv_rows(graph.framework, graph.framework_version, op.weights)


def _is_fused_attention(op: Op, setting: Setting) -> bool:
    graph, target = setting.graph, setting.target
    why_unfused = graph.framework.why_unfused
    if op.dispatch is not Dispatch.BEST_BACKEND or not why_unfused or not target:
        return False
    return why_unfused(op, target.sm, graph.framework_version) is None


def _dtype_cause(dtype: Dtype | None, kind: Kind, setting: Setting) -> Cause | None:
    if dtype is None:
        return None
    if setting.target and not setting.target.multiplies(dtype.on_tensor_cores):
        return Cause.DTYPE_UNSUPPORTED
    needs_switch = dtype.on_tensor_cores is not dtype
    return Cause.TF32_OFF if needs_switch and not setting.allows_tf32(kind) else None


def _shape_cause(op: Op, rows: Rows | None, hint: Cause | None, graph: Graph) -> Cause | None:
    if op.kind == "matmul" and op.dispatch is Dispatch.ELEMENTWISE:
        return Cause.NO_TENSOR_PATH
    if op.lacks_tile or (hint is Cause.NO_TILE and op.gemm.n is None):
        return Cause.NO_TILE
    if hint is Cause.DEQUANT_GEMV or (rows and rows.last <= _dequant_rows(op, graph)):
        return Cause.DEQUANT_GEMV
    if hint is Cause.GEMV or (rows and rows.last == 1):
        return Cause.GEMV
    return None


def _precision_cause(op: Op, setting: Setting) -> Cause | None:
    if op.dispatch in _BACKENDS:  # the math backend widens to fp32
        widened = Dtype.F32 if op.dtype is None or op.dtype in HALF_PRECISION else op.dtype
        return Cause.ATTENTION_MATH if _dtype_cause(widened, "matmul", setting) else None
    return _dtype_cause(op.dtype, "matmul" if op.dispatch is Dispatch.AS_MATMULS else op.kind, setting)


def _framework_cause(op: Op, setting: Setting) -> Cause | None:
    takes_scalar_kernel = setting.graph.framework.takes_scalar_kernel
    return Cause.LIBRARY_CHOICE if takes_scalar_kernel and takes_scalar_kernel(op) else None


def known_cause(op: Op, rows: Rows | None, setting: Setting, hint: Cause | None = None) -> Cause | None:
    """The first reason that keeps this op off tensor cores. `hint` is what its kernel's name suggests."""
    if setting.target and not setting.target.tensor_cores:
        return Cause.NO_TENSOR_CORES
    if _is_fused_attention(op, setting):  # in f32 it takes TF32, whatever the setting
        return _dtype_cause(op.dtype and op.dtype.on_tensor_cores, op.kind, setting)
    if op.dispatch is Dispatch.MULTIPLY_AND_SUM:
        return Cause.NO_TILE if op.lacks_tile else Cause.MULTIPLY_SUM
    if op.dispatch is Dispatch.ALWAYS_MMA:
        return _dtype_cause(op.dtype, op.kind, setting)
    if setting.tf32 is None and op.tf32 is not None:
        setting = setting._replace(tf32=op.tf32)
    cause = _shape_cause(op, rows, hint, setting.graph)
    return cause or _framework_cause(op, setting) or _precision_cause(op, setting)


def _by_alignment(op: Op, dtype: Dtype) -> Placement:
    gemm, multiple = op.gemm, dtype.facts.multiple if op.kind == "matmul" else 1
    if not any((size or 0) % multiple for size in (gemm.n, gemm.k)):
        evidence = f"libraries run {dtype} at this shape on tensor cores"
        return Placement("tensor_core", "rule", evidence=(evidence,))
    if dtype.is_integer:  # it falls back to DP4A; for the narrow floats the library has no kernel at all
        return Placement("cuda_core", "rule", cause=Cause.UNALIGNED)
    return Placement("unknown", cause=Cause.UNALIGNED)


def _predict(op: Op, rows: Rows | None, setting: Setting) -> Placement:
    if op.dispatch is Dispatch.ON_HOST:
        return Placement("unknown", cause=Cause.HOST_FALLBACK)
    cause = known_cause(op, rows, setting)
    # No backend takes attention in a quantised type.
    is_uncertain = op.dispatch is Dispatch.EITHER_UNIT or (
        op.dispatch in _BACKENDS and op.dtype is not None and op.dtype.bits < 16
    )
    if is_uncertain and cause is not Cause.NO_TENSOR_CORES:
        return Placement("unknown", cause=Cause.UNCERTAIN_PATH)
    if cause:
        return Placement("cuda_core", "rule", cause=cause)
    needs_n = op.dispatch not in (Dispatch.BEST_BACKEND, Dispatch.ALWAYS_MMA)
    if op.dtype is None or op.gemm.k is None or (op.gemm.n is None and needs_n):
        return Placement("unknown", cause=Cause.UNKNOWN_SHAPE)
    return _by_alignment(op, op.dtype)


def _route(op: Op, rows: Rows | None, setting: Setting) -> Route:
    found = _predict(op, rows, setting)
    if op.dispatch in _BACKENDS and not _is_fused_attention(op, setting):
        found = structs.replace(found, is_unfused=True)
    return Route(rows, found)


def predict(op: Op, setting: Setting) -> tuple[Route, ...]:
    """A range of rows is cut at every threshold, so that none hides between sampled sizes."""
    if op.kind == "memory":
        return (Route(op.rows, Placement("memory", "rule", evidence=("the op multiplies no matrices",))),)
    if op.kind == "unknown":
        return (Route(op.rows, Placement("unknown", cause=Cause.UNKNOWN_OP)),)
    if not op.row_range:
        return (_route(op, op.rows, setting),)
    first, last = op.row_range
    ends = sorted({end for end in (1, _dequant_rows(op, setting.graph)) if first <= end < last} | {last})
    pieces = map(Rows, (first, *(end + 1 for end in ends)), ends)
    return tuple(_route(op, rows, setting) for rows in pieces)
