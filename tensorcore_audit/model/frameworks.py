"""What differs between the frameworks that dispatch library calls. The `frameworks` package has the rows."""

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from msgspec import Struct

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.kinds import Kind

if TYPE_CHECKING:
    from tensorcore_audit.model.graph import Op

Version = tuple[int, ...]


def minor_release(text: str) -> Version:
    """The first two numbers of a version such as 2.13.0+cpu."""
    return tuple(map(int, re.findall(r"\d{1,4}", text)[:2]))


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
    # Where the framework chooses between fused attention and plain matmuls: by op, sm and version.
    why_unfused: "Callable[[Op, int, Version], str | None] | None" = None
    takes_scalar_kernel: "Callable[[Op], bool] | None" = None  # its own, in place of a library's
    slow_paths: "Callable[[Op, int, Version], Iterable[tuple[Code, str]]] | None" = None
