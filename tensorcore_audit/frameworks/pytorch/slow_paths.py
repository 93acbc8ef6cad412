"""Calls that PyTorch keeps from its libraries' best kernels."""

from collections.abc import Iterator

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype
from tensorcore_audit.model.frameworks import Version
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.sizes import product
from tensorcore_audit.model.work import Conv

_GROUPED_KERNEL_MAJORS = (9, 10)  # torch 2.13, aten/src/ATen/native/cuda/GroupedBlas.cpp: bf16 only
_AMPERE_INT8_KERNELS_ON = (103,)  # from PyTorch users' timings of _int_mm on a GB300
_CONV3D_SKIPS_CUDNN_IN = (2, 9)  # torch 2.9.0, aten/src/ATen/native/Convolution.cpp, use_cudnn

_Found = Iterator[tuple[Code, str]]


def takes_scalar_kernel(op: Op) -> bool:
    """torch 2.13, aten/src/ATen/native/Convolution.cpp: is_depthwise allows any outputs for each channel."""
    work = op.work
    if not isinstance(work, Conv) or work.transposed or work.layout == "channels_last":
        return False
    return (work.groups or 1) > 1 and work.groups == work.in_channels


def _matmul_paths(op: Op, sm: int) -> _Found:
    if op.name == "aten::_int_mm" and op.b_layout == "kn":
        text = "a row-major second operand gets a slow int8 kernel; store the weight as (n, k) and pass .t()"
        yield Code.SLOW_LAYOUT, text
    if op.name == "aten::_int_mm" and sm in _AMPERE_INT8_KERNELS_ON:
        yield Code.OLD_GENERATION, f"on sm_{sm} _int_mm runs slow Ampere kernels; fp8 or bf16 is faster"
    has_grouped_kernel = op.dtype is Dtype.BF16 and sm // 10 in _GROUPED_KERNEL_MAJORS
    if op.name == "aten::_grouped_mm" and not has_grouped_kernel:
        text = (
            "_grouped_mm waits for its offsets on the host and loops one matmul for each group; "
            "its single kernel needs bf16 on sm_90 or sm_100"
        )
        yield Code.SLOW_FALLBACK, text


def _conv_paths(op: Op, work: Conv, version: Version) -> _Found:
    taps = work.filter or ()
    is_channels_first = work.layout == "channels_first" and op.dtype in HALF_PRECISION
    if op.dispatch is Dispatch.AS_MATMULS:
        yield Code.SLOW_FALLBACK, "without cuDNN a convolution is unfolded into one matmul for each sample"
    elif is_channels_first and len(taps) == 3 and version[:2] == _CONV3D_SKIPS_CUDNN_IN:
        text = (
            "torch 2.9 skips cuDNN for this conv3d and runs vol2col for each sample; use torch 2.10 or later"
        )
        yield Code.SLOW_FALLBACK, text
    elif is_channels_first and len(taps) > 1 and product(taps) != 1:
        text = "tensor cores want channels last, so each call is wrapped in transposes; use channels_last"
        yield Code.SLOW_LAYOUT, text


def slow_paths(op: Op, sm: int, version: Version) -> _Found:
    return _conv_paths(op, op.work, version) if isinstance(op.work, Conv) else _matmul_paths(op, sm)
