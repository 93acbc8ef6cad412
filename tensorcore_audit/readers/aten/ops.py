"""PyTorch's contraction ops, and the one builder that turns a call of one into work."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch, Kind
from tensorcore_audit.model.work import UNSIZED, Work
from tensorcore_audit.readers.aten import sizing
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.aten.memory import is_memory_op
from tensorcore_audit.readers.common.operands import Tensor


class AtenOp(NamedTuple):
    kind: Kind
    names: str
    parameters: str  # in schema order, with `_` for one that is not needed
    size: sizing.Sizing
    dispatch: Dispatch | Callable[[Call], Dispatch] = Dispatch.BY_SHAPE


def _sdpa_backend(call: Call) -> Dispatch:
    """The fused backends take four dimensions, dense rows, and no broadcasting."""
    operands = [call.tensor(name) for name in ("a", "b", "value")]
    is_dense = all(each.rank in (0, 4) and not each.is_strided for each in operands)
    alike = (0,) if call.get("enable_gqa") is True else (0, 1)
    is_broadcast = any(len({each.dim(axis) for each in operands} - {None}) > 1 for axis in alike)
    return Dispatch.BEST_BACKEND if is_dense and not is_broadcast else Dispatch.MATH_BACKEND


def _sdpa_backend_from_cpu(call: Call) -> Dispatch:
    return _sdpa_backend(Call(call, enable_gqa=True))  # the flag is dropped once the CPU's backend is chosen


def _fused(names: str, parameters: str, size: sizing.Sizing = sizing.attention) -> AtenOp:
    return AtenOp("attention", names, parameters, size, Dispatch.ALWAYS_MMA)


def _uncertain(kind: Kind, names: str) -> AtenOp:
    return AtenOp(kind, names, "a", sizing.unsized, Dispatch.EITHER_UNIT)


_CONV, _CUDNN_CONV = "stride padding dilation", "padding stride dilation groups"
_SDPA, _QKV = "_scaled_dot_product", "a b value"
_ROWS = (
    AtenOp("matmul", "mm bmm matmul linalg_matmul mv dot vdot", "a b", sizing.matmul),
    AtenOp("matmul", "_int_mm _scaled_mm _scaled_mm_v2", "a b", sizing.matmul),
    AtenOp("matmul", "addmm baddbmm addbmm addmv _addmm_activation", "_ a b", sizing.matmul),
    AtenOp("matmul", "linear inner", "a b", sizing.linear),
    AtenOp("matmul", "_weight_int4pack_mm", "a b _ scales", sizing.int4_linear, Dispatch.ALWAYS_MMA),
    AtenOp("matmul", "_weight_int8pack_mm", "a b", sizing.int8_linear, Dispatch.EITHER_UNIT),
    AtenOp("matmul", "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2", "a b", sizing.grouped_matmul),
    AtenOp("matmul", "bilinear", "a b weight", sizing.bilinear),
    AtenOp("matmul", "einsum", "equation a", sizing.einsum),
    AtenOp("matmul", "tensordot", "a b a_axes", sizing.tensordot),
    _uncertain("matmul", "_trilinear _cslt_sparse_mm _sparse_semi_structured_mm _mixed_dtypes_linear"),
    _uncertain("matmul", "linalg_multi_dot chain_matmul"),
    AtenOp("conv", "conv1d conv2d conv3d", f"a b _ {_CONV} groups", sizing.convolution),
    AtenOp("conv", "convolution _convolution", f"a b _ {_CONV} transposed _ groups", sizing.convolution),
    AtenOp("conv", "cudnn_convolution", f"a b {_CUDNN_CONV}", sizing.convolution),
    AtenOp("conv", "cudnn_convolution_relu", f"a b _ {_CONV} groups", sizing.convolution),
    AtenOp("conv", "cudnn_convolution_add_relu", f"a b _ _ _ {_CONV} groups", sizing.convolution),
    AtenOp(
        "conv",
        "_conv_depthwise2d conv_depthwise3d slow_conv_dilated2d",
        f"a b _ _ {_CONV}",
        sizing.convolution,
    ),
    AtenOp(
        "conv",
        "_slow_conv2d_forward thnn_conv_depthwise2d_forward",
        "a b _ _ stride padding",
        sizing.undilated_convolution,
    ),
    AtenOp(
        "conv",
        "conv_transpose1d conv_transpose2d conv_transpose3d",
        "a b _ stride padding _ groups dilation",
        sizing.transposed_convolution,
    ),
    AtenOp(
        "conv",
        "cudnn_convolution_transpose",
        "a b padding _ stride dilation groups",
        sizing.transposed_convolution,
    ),
    AtenOp(
        "conv",
        "convolution_backward",
        f"out a b _ {_CONV} transposed _ groups output_mask",
        sizing.convolution,
    ),
    AtenOp("conv", "cudnn_convolution_backward_input", f"_ out b {_CUDNN_CONV}", sizing.convolution),
    AtenOp(
        "conv",
        "cudnn_convolution_backward_weight",
        f"weight_size out a {_CUDNN_CONV}",
        sizing.weight_gradient,
    ),
    AtenOp(
        "attention",
        "scaled_dot_product_attention",
        f"{_QKV} attn_mask _ is_causal _ enable_gqa",
        sizing.attention,
        _sdpa_backend,
    ),
    AtenOp(
        "attention",
        f"{_SDPA}_attention_math",
        f"{_QKV} attn_mask _ is_causal",
        sizing.attention,
        Dispatch.MATH_BACKEND,
    ),
    AtenOp(
        "attention",
        f"{_SDPA}_flash_attention_for_cpu",
        f"{_QKV} _ is_causal attn_mask",
        sizing.attention,
        _sdpa_backend_from_cpu,
    ),
    _fused(f"{_SDPA}_flash_attention", f"{_QKV} _ is_causal"),
    _fused(f"{_SDPA}_efficient_attention {_SDPA}_cudnn_attention", f"{_QKV} attn_bias _ _ is_causal"),
    _fused("_cudnn_attention_forward", f"{_QKV} attn_bias _ _ _ _ _ _ is_causal"),
    _fused(
        f"{_SDPA}_cudnn_attention_backward _cudnn_attention_backward",
        f"_ {_QKV} _ _ _ _ attn_bias _ _ _ _ _ is_causal",
    ),
    _fused("_flash_attention_forward", f"{_QKV} _ _ _ _ _ is_causal", sizing.sequence_first_attention),
    _fused("_flash_attention_backward", f"_ {_QKV} _ _ _ _ _ _ _ is_causal", sizing.sequence_first_attention),
    # In place of is_causal these take custom_mask_type, which is 0 for none.
    _fused(
        "_efficient_attention_forward",
        f"{_QKV} attn_bias _ _ _ _ _ is_causal",
        sizing.sequence_first_attention,
    ),
    _fused(
        "_efficient_attention_backward",
        f"_ {_QKV} attn_bias _ _ _ _ _ _ _ _ _ is_causal",
        sizing.sequence_first_attention,
    ),
    _uncertain("attention", "_native_multi_head_attention _transformer_encoder_layer_fwd"),
    AtenOp("recurrence", "lstm gru rnn_tanh rnn_relu", "a _ params _ _ _ _ _ batch_first", sizing.recurrence),
    AtenOp("recurrence", "_cudnn_rnn", f"a params {'_ ' * 8}batch_first", sizing.recurrence),
    AtenOp("recurrence", "_cudnn_rnn_backward", f"a params {'_ ' * 12}batch_first", sizing.recurrence),
    AtenOp(
        "recurrence",
        "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
        "a _ b state_weight",
        sizing.cell,
        Dispatch.AS_MATMULS,
    ),
)
CONTRACTION_OPS = {f"aten::{name}": row for row in _ROWS for name in row.names.split()}
_BACKWARD_PASSES: dict[Kind, float] = {"attention": 2.5}  # it computes the scores again
_NEVER_NARROWED = ("dot", "vdot", "inner", "tensordot", "bilinear", "_addmm_activation", "_grouped_mm")
# An export omits an argument that is left at its default, so these are found by name, not by position.
_DEFAULTS: dict[str, Any] = {
    "stride": [1],
    "padding": [0],
    "dilation": [1],
    "groups": None,  # which the channels then tell
    "batch_first": False,
    "attn_mask": None,
    "is_causal": False,
    "enable_gqa": False,
}


def find_contraction(name: str) -> AtenOp | None:
    return CONTRACTION_OPS.get(name) or CONTRACTION_OPS.get(name.removesuffix("_"))


def kind_of(name: str) -> Kind:
    if known := find_contraction(name):
        return known.kind
    return "memory" if is_memory_op(name) else "unknown"


def is_autocast(name: str) -> bool:
    """In-place ops keep their dtype, and a few others take the widest among their operands."""
    return not name.endswith("_") and name.removeprefix("aten::") not in _NEVER_NARROWED


def bind(known: AtenOp, positional: Sequence[Any], out: Tensor | None = None) -> Call:
    """For a call with every argument in its place, as a profiler records it."""
    return Call({"out": out} | dict(zip(known.parameters.split(), positional, strict=False)))


def bind_named(known: AtenOp, arguments: Mapping[str, Any], out: Tensor | None) -> Call:
    """For a call with its schema's names, in order, and perhaps without its defaults."""
    call = bind(known, list(arguments.values()), out)
    call.update({name: arguments.get(name, default) for name, default in _DEFAULTS.items()})
    if "custom_mask_type" in arguments:
        call["is_causal"] = arguments["custom_mask_type"]
    return call


def _if_known(work: Work | None) -> Work | None:
    return work if work and (work.gemm != UNSIZED or work.weights) else None


def _passes(name: str, known: AtenOp, call: Call) -> float:
    """A backward op has its forward's sizes, and makes a gradient for each operand."""
    if not name.endswith("_backward"):
        return 1.0
    wanted = call.integers("output_mask")
    return float(sum(wanted[:2]) or 1) if wanted else _BACKWARD_PASSES.get(known.kind, 2.0)


def build_ops(site: str, name: str, known: AtenOp, call: Call) -> list[Op]:
    """An op for each step of the call. An einsum that sums over no shared index is memory work."""
    dispatch = known.dispatch if isinstance(known.dispatch, Dispatch) else known.dispatch(call)
    steps = [
        Op(site, name, known.kind, call.dtype, _if_known(work), dispatch, passes=_passes(name, known, call))
        for work in known.size(call)
    ]
    return steps or [Op(site, name, "memory", call.dtype)]
