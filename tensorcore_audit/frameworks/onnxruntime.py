"""ONNX Runtime's CUDA provider: what it leaves to the CPU, and how it runs packed weights.

Paths are below onnxruntime/ in its repository. A wheel is onnxruntime-gpu's.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.frameworks import Framework, Version, version_text
from tensorcore_audit.model.kinds import CONTRACTIONS

NEWEST = (1, 32)
Scales = Literal["blocks", "columns"]  # one for each block of k, or at most one for each output

# By weight bits: up to how many rows a fused CUDA-core GEMV runs, and since when. Before, it took one row.
# The limits are from contrib_ops/cuda/quantization, and each release is the first whose wheel has the kernel.
_BATCHED_GEMV = {
    2: (8, (1, 31)),  # matmul_2bits.cu
    4: (16, (1, 28)),  # matmul_4bits.cu
    8: (5, (1, 28)),  # matmul_8bits.cu
}
_BNB4_ROWS = 1  # CheckDims in matmul_bnb4.cu, at 21ddce3

# A kernel serves one revision of an op. For each op, the newest that 1.21 has, and the first release with
# each later one. From the registrations of core/providers/cuda/cuda_execution_provider.cc in the wheels of
# 1.21 to 1.32.
_REVISIONS: dict[str, tuple[int, dict[int, Version]]] = {
    "MatMul": (13, {}),
    "Gemm": (13, {}),
    "Einsum": (12, {28: (1, 32)}),
    "Conv": (11, {22: (1, 24)}),
    "ConvTranspose": (11, {22: (1, 27)}),
    "DeformConv": (0, {19: (1, 25), 22: (1, 25)}),
    "Attention": (0, {23: (1, 25), 24: (1, 25)}),
    "RNN": (14, {22: (1, 27)}),
    "GRU": (14, {22: (1, 25)}),
    "LSTM": (14, {22: (1, 27)}),
}
_FLOATS = (Dtype.F16, Dtype.F32, Dtype.F64)
# The types that each op's kernel is built for, in the wheel of 1.32.
_TYPES = {
    **dict.fromkeys(("MatMul", "Gemm", "Einsum", "Conv"), (*_FLOATS, Dtype.BF16)),
    **dict.fromkeys(("ConvTranspose", "RNN", "GRU", "LSTM"), _FLOATS),
    "com.microsoft::FusedConv": (Dtype.F32,),
}
# Those with no kernel there, and what to use.
_WITHOUT_KERNEL = {"com.microsoft::FusedGemm": "Gemm", "com.microsoft::GemmFastGelu": "MatMul"}
# All that cuDNN has, for one direction: GetCapability in cuda_execution_provider.cc, at 0018ddb.
_ACTIVATIONS = {"RNN": ("Tanh",), "GRU": ("Sigmoid", "Tanh"), "LSTM": ("Sigmoid", "Tanh", "Tanh")}
_PEEPHOLES = 7  # the index of that input

# DQMatMulToMatMulNBits, in core/optimizer/qdq_transformer/selectors_actions/qdq_selectors.cc. The CUDA
# provider joined it in 1.20; the rest is from what the optimiser of 1.24, 1.25 and 1.32 does with each form.
_FUSES_4_BIT_BLOCKS_SINCE = (1, 20)
_FUSES_THE_REST_SINCE = (1, 25)  # Gemm, 2 and 8 bits, and scales by column
_SMALLEST_BLOCK = 16


class Call(NamedTuple):
    """One node."""

    name: str  # with its domain, unless that is the standard's
    revision: int | None  # the opset that last changed the op, as of the model's
    dtype: Dtype | None
    attributes: Mapping[str, Any]
    inputs: tuple[str, ...]  # empty where one is left out


class _Obstacle(NamedTuple):
    lacking: str
    fix: str


def _packed_gemv_rows(weights: Dtype, version: Version) -> int:
    if weights is Dtype.NF4:
        return _BNB4_ROWS
    if weights.bits not in _BATCHED_GEMV:
        return 0
    rows, since = _BATCHED_GEMV[weights.bits]
    return rows if (version or NEWEST) >= since else 1


def _by_revision(call: Call, version: Version) -> _Obstacle | None:
    if call.name not in _REVISIONS or not call.revision:
        return None
    oldest, later = _REVISIONS[call.name]
    usable = [oldest, *(revision for revision, since in later.items() if version >= since)]
    if call.revision <= max(usable):
        return None
    fixes = [f"export at opset {call.revision - 1} or lower"] if max(usable) else []
    if since := later.get(call.revision):
        fixes.append(f"use ONNX Runtime {version_text(since)} or newer")
    fix = ", or ".join(fixes) or f"export at opset {max(later)}, for ONNX Runtime {version_text(NEWEST)}"
    return _Obstacle(f"of opset {call.revision}", fix[0].upper() + fix[1:])


def _by_type(call: Call) -> _Obstacle | None:
    if call.name in _WITHOUT_KERNEL:
        return _Obstacle(
            "in any type", f"Use {_WITHOUT_KERNEL[call.name]}, as in the model before optimisation"
        )
    if not call.dtype or call.dtype in (types := _TYPES.get(call.name, (call.dtype,))):
        return None
    return _Obstacle(f"in {call.dtype}", f"Cast its operands to {types[0]}")


def _conv_transpose(call: Call) -> _Obstacle | None:
    """ConvTransposeNeedFallbackToCPU in cuda_execution_provider.cc; the wheel of 1.32 has its messages."""
    pads, crop = call.attributes.get("pads", []), "Give equal pads, and crop the result with Slice"
    if call.attributes.get("auto_pad", b"").startswith(b"SAME"):
        return _Obstacle("with auto_pad SAME", crop)
    if pads[: len(pads) // 2] != pads[len(pads) // 2 :]:
        return _Obstacle("whose pads differ at the two ends of an axis", crop)
    return None


def _recurrence(call: Call) -> _Obstacle | None:
    """RNNNeedFallbackToCPU in cuda_execution_provider.cc, at 0018ddb. It sees defaults as if written."""
    given, usual = call.attributes, _ACTIVATIONS[call.name]
    or_unroll = ", or write the cell with MatMul"
    present = [name for name in ("clip", "activation_alpha", "activation_beta") if name in given]
    if present := present + ["input_forget"] * bool(given.get("input_forget")):
        return _Obstacle(f"with the attribute {' or '.join(present)}", f"Leave that out{or_unroll}")
    activations = zip(given.get("activations", ()), usual * 2, strict=False)
    if any(own.lower() != default.lower().encode() for own, default in activations):
        return _Obstacle(f"with other activations than {', '.join(usual)}", f"Use those{or_unroll}")
    if call.name == "GRU" and given.get("linear_before_reset", 0) != 1:
        fix = "Train it in the other form (reset_after=True in Keras)"
        return _Obstacle("whose attribute linear_before_reset is not 1", fix + or_unroll)
    if any(call.inputs[_PEEPHOLES:]):
        return _Obstacle("with peepholes", f"Leave the input P out{or_unroll}")
    if given.get("layout"):  # CudnnRnnBase in core/providers/cuda/rnn, in the wheel of 1.32
        return _Obstacle("with the attribute layout = 1", "Transpose its input, and use layout = 0")
    return None


_BY_ATTRIBUTES: dict[str, Callable[[Call], _Obstacle | None]] = {
    "ConvTranspose": _conv_transpose,
    **dict.fromkeys(_ACTIVATIONS, _recurrence),
}


def why_on_host(call: Call, version: Version) -> str | None:
    """With what to do about it. None where the provider takes the node."""
    version = version or NEWEST
    by_attributes = _BY_ATTRIBUTES[call.name](call) if call.name in _BY_ATTRIBUTES else None
    if obstacle := by_attributes or _by_type(call) or _by_revision(call, version):
        return (
            f"The CUDA provider of ONNX Runtime {version_text(version)} has no {call.name} "
            f"{obstacle.lacking}, so it runs on the CPU if at all. {obstacle.fix}."
        )
    return None


def scales_of(scale_rank: int, attributes: Mapping[str, Any]) -> Scales | None:
    """How a DequantizeLinear scales a k × n weight. None where MatMulNBits cannot do the same."""
    axis, block = attributes.get("axis", 1) % 2, attributes.get("block_size", 0)
    if block:
        return "blocks" if axis == 0 and block >= _SMALLEST_BLOCK and block.bit_count() == 1 else None
    return "columns" if scale_rank == 0 or axis == 1 else None


def fuses_dequantisation(call: Call, weights: Dtype, scales: Scales, version: Version) -> bool:
    """Whether a product with a freshly dequantised weight becomes a MatMulNBits."""
    given = call.attributes
    if call.name not in ("MatMul", "Gemm") or call.dtype not in (Dtype.F16, Dtype.F32):
        return False
    if given.get("transA") or given.get("transB") or given.get("alpha", 1) != 1:
        return False
    is_first_form = (call.name, weights.bits, scales) == ("MatMul", 4, "blocks")
    since = _FUSES_4_BIT_BLOCKS_SINCE if is_first_form else _FUSES_THE_REST_SINCE
    return weights.is_integer and weights.bits in _BATCHED_GEMV and (version or NEWEST) >= since


ONNX_RUNTIME = Framework(
    name="onnxruntime",
    aliases=("ort", "onnx", "onnx_runtime", "onnxruntime_gpu"),
    tf32_by_default=CONTRACTIONS,
    tf32_switch="the CUDA provider's use_tf32=1",
    packed_gemv_rows=_packed_gemv_rows,
)
