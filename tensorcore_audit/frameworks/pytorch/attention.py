"""Which backend scaled_dot_product_attention takes. An unknown version is taken for 2.13."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype
from tensorcore_audit.model.frameworks import Version
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.sdpa import Backend, Form, Sdpa
from tensorcore_audit.model.work import Attention

# torch 2.14.0, ATen/native/transformers/sdp_utils_cpp.h: the memory-efficient backend takes grouped heads,
# and three dimensions and a single key head are normalised first.
_FUSES_MORE_SINCE = (2, 14)
_LATELY_FUSED: tuple[Form, ...] = ("three-dimensions", "one-key-head")
# torch 2.13, aten/src/ATen/native/transformers/cuda/sdp_utils.cpp, for all that follow.
_FLASH_AND_CUDNN_FROM_SM = 80
_LARGEST_FLASH_HEAD = 256
_LARGEST_CUDNN_HEAD, _LARGEST_CUDNN_HEAD_BY_SM = 128, {90: 256}
_LATENT_HEADS, _LATENT_HEADS_ON_MAJOR = (192, 128), 10  # which cuDNN also takes there
_HEAD_MULTIPLE = {Dtype.F16: 8, Dtype.BF16: 8, Dtype.F32: 4}  # of the memory-efficient backend and cuDNN
_CUDNN_FIRST_ON = (90, 100, 103)  # elsewhere it ranks below the math backend
_CUDNN_FIRST_SINCE = (2, 9)  # torch 2.9.0, the same file, adds check_prefer_cudnn_attention

_REMEDY_BY_FORM: dict[Form, str] = {
    "three-dimensions": "Give the inputs a batch axis, or use torch 2.14.",
    "one-key-head": "Expand the single key and value head to every head, or use torch 2.14.",
    "irregular": "Give it four-dimensional inputs of one batch size, each contiguous along its last axis.",
    "strided-mask": "The mask's last axis must have a stride of 1: call .contiguous() on it.",
}
_GROUPED = (
    "Up to torch 2.13 only flash attention and cuDNN take grouped heads, and neither takes this call. "
    "Repeat the keys and values to every head in place of enable_gqa, or use torch 2.14."
)
_SWITCHED_OFF = "A fused backend would take it, but sdpa_kernel or torch.backends.cuda turns that one off."


class _Call(NamedTuple):
    work: Attention
    dtype: Dtype | None
    sm: int
    version: Version

    @property
    def widest_head(self) -> int:
        return max(self.work.head_dim or 1, self.work.value_dim or 1)

    @property
    def has_aligned_heads(self) -> bool:
        multiple = _HEAD_MULTIPLE.get(self.dtype) if self.dtype else None
        head, value = self.work.head_dim or 1, self.work.value_dim or 0
        return multiple is not None and head % multiple == value % multiple == 0

    @property
    def has_half_kernels(self) -> bool:
        return self.dtype in HALF_PRECISION and self.sm >= _FLASH_AND_CUDNN_FROM_SM


def _suits_flash(call: _Call) -> bool:
    work = call.work
    is_oblong_causal = work.causal and work.query != work.key
    has_one_head_size = work.head_dim == work.value_dim and call.widest_head <= _LARGEST_FLASH_HEAD
    return call.has_half_kernels and has_one_head_size and not work.mask and not is_oblong_causal


def _suits_cudnn(call: _Call) -> bool:
    heads = call.work.head_dim, call.work.value_dim
    is_latent = heads == _LATENT_HEADS and call.sm // 10 == _LATENT_HEADS_ON_MAJOR
    fits = is_latent or call.widest_head <= _LARGEST_CUDNN_HEAD_BY_SM.get(call.sm, _LARGEST_CUDNN_HEAD)
    return call.has_half_kernels and call.has_aligned_heads and fits and call.work.key != 1


def _suits_efficient(call: _Call) -> bool:
    if call.work.heads != call.work.kv_heads and call.version < _FUSES_MORE_SINCE:
        return False
    return call.has_aligned_heads and (call.dtype is not Dtype.BF16 or call.has_half_kernels)


def _ranks_cudnn_first(call: _Call) -> bool:
    is_too_old = bool(call.version) and call.version < _CUDNN_FIRST_SINCE
    return call.sm in _CUDNN_FIRST_ON and not is_too_old


def _is_fused(call: _Call, allowed: tuple[Backend, ...]) -> bool:
    reaches_cudnn = _ranks_cudnn_first(call) or "math" not in allowed
    return (
        ("flash" in allowed and _suits_flash(call))
        or ("efficient" in allowed and _suits_efficient(call))
        or ("cudnn" in allowed and reaches_cudnn and _suits_cudnn(call))
    )


def why_unfused(op: Op, sm: int, version: Version) -> str | None:
    """The remedy, or nothing but the empty text where the general one serves. None: it runs fused."""
    sdpa, default = op.sdpa or Sdpa(), Sdpa().backends
    call = _Call(op.work if isinstance(op.work, Attention) else Attention(), op.dtype, sm, version)
    if sdpa.form and not (sdpa.form in _LATELY_FUSED and version >= _FUSES_MORE_SINCE):
        return _REMEDY_BY_FORM[sdpa.form]
    if _is_fused(call, sdpa.backends):
        return None
    if _is_fused(call, default):
        return _SWITCHED_OFF
    if _is_fused(call._replace(version=_FUSES_MORE_SINCE), default):
        return _GROUPED
    lacks_both = (
        call.work.heads != call.work.kv_heads and version < _FUSES_MORE_SINCE and not call.has_half_kernels
    )
    return f"Use f16, with a head size that is a multiple of 8. {_GROUPED}" if lacks_both else ""
