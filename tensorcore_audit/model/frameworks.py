"""What differs between the frameworks that dispatch library calls. The `frameworks` package has the rows."""

from collections.abc import Callable

from msgspec import Struct

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.kinds import Kind
from tensorcore_audit.model.work import Attention

Version = tuple[int, ...]


def version_text(version: Version) -> str:
    return ".".join(map(str, version))


class Framework(Struct, frozen=True, kw_only=True):
    name: str
    aliases: tuple[str, ...] = ()
    tf32_by_default: tuple[Kind, ...]
    tf32_switch: str
    cudnn_tf32_switch: str | None = None  # where convolutions and RNNs have one of their own
    # By weight format and version: up to how many rows a fused CUDA-core GEMV runs.
    packed_gemv_rows: Callable[[Dtype, Version], int] | None = None
    # Where the framework chooses between fused attention and plain matmuls: by work, dtype, sm and version.
    fuses_attention: Callable[[Attention, Dtype | None, int, Version], bool] | None = None
