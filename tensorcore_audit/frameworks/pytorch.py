"""PyTorch: its TF32 switches, and its choice of attention backend."""

from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype
from tensorcore_audit.model.frameworks import Framework, Version
from tensorcore_audit.model.work import Attention

_GROUPED_HEADS_SINCE = (2, 11)  # in the memory-efficient backend
_LARGEST_FLASH_HEAD = 256


def _suits_flash_or_cudnn(work: Attention, dtype: Dtype | None, sm: int) -> bool:
    head = work.head_dim or 1
    if dtype not in HALF_PRECISION or sm < 80 or head > _LARGEST_FLASH_HEAD:
        return False
    suits_flash = not work.mask and work.head_dim == work.value_dim
    suits_cudnn = sm >= 90 and head % 8 == 0  # before sm_90 it ranks below the math backend
    return suits_flash or suits_cudnn


def _suits_memory_efficient(work: Attention, dtype: Dtype | None, sm: int, version: Version) -> bool:
    head = work.head_dim or 1
    if work.heads != work.kv_heads and version < _GROUPED_HEADS_SINCE:
        return False
    if dtype is Dtype.F32:
        return head % 4 == 0
    return head % 8 == 0 and (dtype is Dtype.F16 or (dtype is Dtype.BF16 and sm >= 80))


def _fuses_attention(work: Attention, dtype: Dtype | None, sm: int, version: Version) -> bool:
    return _suits_flash_or_cudnn(work, dtype, sm) or _suits_memory_efficient(work, dtype, sm, version)


PYTORCH = Framework(
    name="pytorch",
    aliases=("torch",),
    tf32_by_default=("conv", "recurrence"),
    tf32_switch='torch.set_float32_matmul_precision("high")',
    cudnn_tf32_switch="torch.backends.cudnn.allow_tf32 = True",
    fuses_attention=_fuses_attention,
)
