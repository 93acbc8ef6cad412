"""The contractions of neural networks. An op of the CPU's libraries stands for its CUDA twin."""

from msgspec import structs

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch, Kind
from tensorcore_audit.model.sdpa import Form, Sdpa
from tensorcore_audit.readers.aten import sizing
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.aten.row import AtenOp


def _form(call: Call) -> Form | None:
    """The fused backends take four dimensions, dense rows, and no broadcasting."""
    query, key, value = operands = [call.tensor(name) for name in ("a", "b", "value")]
    ranks = {each.rank for each in operands} - {0}
    batches, heads = ({each.dim(axis) for each in operands} - {None} for axis in (-4, -3))
    if ranks not in (set(), {3}, {4}) or len(batches) > 1 or any(each.is_strided for each in operands):
        return "irregular"
    if call.tensor("attn_mask").is_strided:
        return "strided-mask"
    if len(heads) > 1 and call.get("enable_gqa") is not True:
        return "one-key-head" if key.dim(-3) == value.dim(-3) == 1 else "irregular"
    return "three-dimensions" if query.rank == 3 else None


def _with_form(op: Op, call: Call) -> Op:
    form = _form(call)
    return structs.replace(op, sdpa=Sdpa(form)) if form else op


def _with_form_from_cpu(op: Op, call: Call) -> Op:
    return _with_form(op, Call(call, enable_gqa=True))  # the flag is dropped once the CPU's backend is chosen


def _with_layout(op: Op, call: Call) -> Op:
    b = call.tensor("b")
    return structs.replace(op, b_layout="nk" if b.is_strided else "kn") if b.strides else op


def _efficient_backend(call: Call) -> Dispatch:
    """Its f32 kernel takes TF32 whatever the setting, as the rule for the best backend knows."""
    return Dispatch.BEST_BACKEND if call.dtype is Dtype.F32 else Dispatch.ALWAYS_MMA


def _flex_backend(call: Call) -> Dispatch:
    """Triton's f32 dot follows the matmul's TF32 setting."""
    return Dispatch.AS_MATMULS if call.dtype is Dtype.F32 else Dispatch.ALWAYS_MMA


def _efficient(names: str, parameters: str, size: sizing.Sizing = sizing.attention) -> AtenOp:
    return AtenOp("attention", names, parameters, size, _efficient_backend)


def _stand_in(names: str, parameters: str) -> AtenOp:
    """Another device's fused attention, in whose place a GPU would choose its own."""
    return AtenOp(
        "attention", names, parameters, sizing.attention, Dispatch.BEST_BACKEND, annotate=_with_form_from_cpu
    )


def _mma_only(names: str, parameters: str, size: sizing.Sizing) -> AtenOp:
    return AtenOp("matmul", names, parameters, size, Dispatch.ALWAYS_MMA, narrows=False)


def _unfolded(names: str, parameters: str, size: sizing.Sizing) -> AtenOp:
    """A convolution that PyTorch runs through cuBLAS, and not cuDNN."""
    return AtenOp("conv", names, parameters, size, Dispatch.AS_MATMULS)


def _composite(kind: Kind, names: str, parameters: str = "a", size: sizing.Sizing = sizing.unsized) -> AtenOp:
    """Several kernels, whose types or sizes the arguments do not settle."""
    return AtenOp(kind, names, parameters, size, Dispatch.EITHER_UNIT, narrows=False, needs_arguments=True)


def _fused(names: str, parameters: str, size: sizing.Sizing = sizing.attention) -> AtenOp:
    return AtenOp("attention", names, parameters, size, Dispatch.ALWAYS_MMA)


def _uncertain(kind: Kind, names: str) -> AtenOp:
    return AtenOp(kind, names, "a", sizing.unsized, Dispatch.EITHER_UNIT)


_CONV, _CUDNN_CONV = "stride padding dilation", "padding stride dilation groups"
_SDPA, _QKV = "_scaled_dot_product", "a b value"
ROWS = (
    AtenOp("matmul", "mm bmm matmul linalg_matmul mv", "a b", sizing.matmul),
    AtenOp("matmul", "_int_mm", "a b", sizing.matmul, annotate=_with_layout),
    AtenOp("matmul", "dot vdot", "a b", sizing.matmul, narrows=False),
    AtenOp("matmul", "_scaled_mm _scaled_mm_v2", "a b", sizing.scaled_matmul),
    AtenOp("matmul", "addmm baddbmm addbmm addmv", "_ a b", sizing.matmul),
    AtenOp("matmul", "_addmm_activation", "_ a b", sizing.matmul, narrows=False),
    AtenOp("matmul", "matmul_backward", "_ a b output_mask", sizing.matmul),
    AtenOp("matmul", "_foreach_mm", "a b", sizing.each_matmul, narrows=False, needs_arguments=True),
    AtenOp("matmul", "inductor::_mm_plus_mm", "a b c d", sizing.two_matmuls, narrows=False),
    AtenOp("matmul", "linear mkldnn_linear", "a b", sizing.linear),
    AtenOp("matmul", "inner", "a b", sizing.linear, narrows=False),
    AtenOp("matmul", "mkl::_mkl_linear", "a _ b", sizing.linear),
    AtenOp("matmul", "linear_backward mkldnn_linear_backward", "a _ b output_mask", sizing.linear),
    AtenOp("matmul", "mkldnn_linear_backward_input", "_ a b", sizing.matmul),
    AtenOp("matmul", "mkldnn_linear_backward_weights", "_ a b", sizing.linear),
    _mma_only(
        "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros",
        "a b _ scales",
        sizing.int4_linear,
    ),
    AtenOp("matmul", "_weight_int8pack_mm", "a b", sizing.int8_linear, Dispatch.EITHER_UNIT),
    _mma_only("torchao::mx_fp8_bf16", "a b", sizing.matmul),
    _mma_only("torchao::rowwise_scaled_linear_sparse_cutlass_f8f8", "a", sizing.packed_linear),
    _mma_only(
        "torchao::rowwise_scaled_linear_cutlass_s8s4 torchao::da8w4_linear_cpu", "a", sizing.int4_linear
    ),
    _mma_only("torchao::marlin_24_gemm torchao::marlin_qqq_gemm", "a", sizing.int4_linear),
    AtenOp("matmul", "torchao::float8_linear_cpu", "a", sizing.packed_linear),
    # 2:4 sparsity exists only as a tensor-core instruction.
    _mma_only("_sparse_semi_structured_linear", "a", sizing.packed_linear),
    _mma_only("_cslt_sparse_mm", "_ a", sizing.packed_on_the_left),
    _mma_only("_sparse_semi_structured_mm", "_ _ a", sizing.packed_on_the_left),
    _mma_only("_sparse_semi_structured_addmm", "_ _ _ a", sizing.packed_on_the_left),
    AtenOp(
        "matmul",
        "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2",
        "a b",
        sizing.grouped_matmul,
        narrows=False,
    ),
    AtenOp("matmul", "bilinear", "a b weight", sizing.bilinear, narrows=False),
    AtenOp("matmul", "einsum", "equation a", sizing.einsum),
    AtenOp("matmul", "tensordot", "a b a_axes", sizing.tensordot, narrows=False),
    _uncertain("matmul", "_trilinear _mixed_dtypes_linear linalg_multi_dot chain_matmul"),
    _composite("matmul", "_cslt_sparse_mm_search symm_mem::_async_input_mm"),
    _composite("matmul", "symm_mem::fused_all_gather_matmul symm_mem::fused_all_gather_scaled_matmul"),
    _composite(
        "matmul", "symm_mem::fused_matmul_reduce_scatter symm_mem::fused_scaled_matmul_reduce_scatter"
    ),
    AtenOp("conv", "conv1d conv2d conv3d _convolution_mode", f"a b _ {_CONV} groups", sizing.convolution),
    AtenOp("conv", "mkldnn_convolution", f"a b _ {_CUDNN_CONV}", sizing.convolution),
    AtenOp("conv", "_nnpack_spatial_convolution", "a b _ padding stride", sizing.undilated_convolution),
    AtenOp(
        "conv",
        "convolution _convolution convolution_overrideable",
        f"a b _ {_CONV} transposed _ groups",
        sizing.convolution,
    ),
    AtenOp("conv", "cudnn_convolution", f"a b {_CUDNN_CONV}", sizing.convolution),
    AtenOp("conv", "cudnn_convolution_relu", f"a b _ {_CONV} groups", sizing.convolution),
    AtenOp("conv", "cudnn_convolution_add_relu", f"a b _ _ _ {_CONV} groups", sizing.convolution),
    AtenOp("conv", "_conv_depthwise2d conv_depthwise3d", f"a b _ _ {_CONV}", sizing.convolution),
    AtenOp("conv", "thnn_conv_depthwise2d_forward", "a b _ _ stride padding", sizing.undilated_convolution),
    _unfolded("slow_conv_dilated2d slow_conv_dilated3d", f"a b _ _ {_CONV}", sizing.convolution),
    _unfolded(
        "thnn_conv2d _slow_conv2d_forward slow_conv3d slow_conv3d_forward",
        "a b _ _ stride padding",
        sizing.undilated_convolution,
    ),
    _unfolded("_slow_conv2d_backward", "out a b _ stride padding output_mask", sizing.undilated_convolution),
    _unfolded(
        "slow_conv_transpose2d slow_conv_transpose3d",
        "a b _ _ stride padding _ dilation",
        sizing.transposed_convolution,
    ),
    _unfolded("conv_tbc", "a b _ pad", sizing.time_first_convolution),
    _unfolded("conv_tbc_backward", "_ a b _ pad", sizing.time_first_convolution),
    _composite("conv", "_convolution_double_backward", "_ _ _ _ b a"),
    # Autocast widens it to f32, and the arguments do not show that.
    _composite("conv", "torchvision::deform_conv2d", "a b", sizing.convolution),
    _composite("conv", "torchvision::_deform_conv2d_backward", "out a b", sizing.convolution),
    AtenOp(
        "conv",
        "convolution_backward_overrideable",
        f"out a b {_CONV} transposed _ groups output_mask",
        sizing.convolution,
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
        Dispatch.BEST_BACKEND,
        annotate=_with_form,
    ),
    AtenOp(
        "attention",
        f"{_SDPA}_attention_math",
        f"{_QKV} attn_mask _ is_causal",
        sizing.attention,
        Dispatch.MATH_BACKEND,
    ),
    _stand_in(f"{_SDPA}_flash_attention_for_cpu", f"{_QKV} _ is_causal attn_mask"),
    _stand_in(f"{_SDPA}_flash_attention_for_cpu_backward", f"_ {_QKV} _ _ _ is_causal attn_mask"),
    _stand_in(f"{_SDPA}_fused_attention_overrideable", f"{_QKV} attn_bias _ is_causal"),
    _stand_in(f"{_SDPA}_fused_attention_overrideable_backward", f"_ {_QKV} attn_bias {'_ ' * 8}is_causal"),
    AtenOp(
        "attention",
        "higher_order::flex_attention higher_order::flex_attention_backward",
        _QKV,
        sizing.attention,
        _flex_backend,
    ),
    _fused(f"{_SDPA}_flash_attention", f"{_QKV} _ is_causal"),
    _fused(f"{_SDPA}_flash_attention_backward", f"_ {_QKV} _ _ _ _ _ _ _ is_causal"),
    _efficient(f"{_SDPA}_efficient_attention", f"{_QKV} attn_bias _ _ is_causal"),
    _efficient(f"{_SDPA}_efficient_attention_backward", f"_ {_QKV} attn_bias _ _ _ _ _ _ is_causal"),
    _fused(f"{_SDPA}_cudnn_attention", f"{_QKV} attn_bias _ _ is_causal"),
    _fused("_cudnn_attention_forward", f"{_QKV} attn_bias _ _ _ _ _ _ is_causal"),
    _fused(
        f"{_SDPA}_cudnn_attention_backward _cudnn_attention_backward",
        f"_ {_QKV} _ _ _ _ attn_bias _ _ _ _ _ is_causal",
    ),
    _fused("_flash_attention_forward", f"{_QKV} _ _ _ _ _ is_causal", sizing.sequence_first_attention),
    _fused("_flash_attention_backward", f"_ {_QKV} _ _ _ _ _ _ _ is_causal", sizing.sequence_first_attention),
    _fused(
        "_flash_attention_forward_no_dropout_inplace",
        f"_ {_QKV} _ _ _ _ _ is_causal",
        sizing.sequence_first_attention,
    ),
    # In place of is_causal these take custom_mask_type, which is 0 for none.
    _efficient(
        "_efficient_attention_forward",
        f"{_QKV} attn_bias _ _ _ _ _ is_causal",
        sizing.sequence_first_attention,
    ),
    _efficient(
        "_efficient_attention_backward",
        f"_ {_QKV} attn_bias _ _ _ _ _ _ _ _ _ is_causal",
        sizing.sequence_first_attention,
    ),
    _uncertain("attention", "_native_multi_head_attention _transformer_encoder_layer_fwd"),
    _composite("attention", "_triton_multi_head_attention _triton_scaled_dot_attention"),
    AtenOp("recurrence", "lstm gru rnn_tanh rnn_relu", "a _ params _ _ _ _ _ batch_first", sizing.recurrence),
    AtenOp("recurrence", "mkldnn_rnn_layer mkldnn_rnn_layer_backward", "a b state_weight", sizing.layer),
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
