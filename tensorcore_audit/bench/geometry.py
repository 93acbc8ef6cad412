"""Works out a kernel's launch from the sizes and buffers that its kind of contest names."""

import math
import re
from collections.abc import Collection, Mapping

from tensorcore_audit.model.expressions import evaluate
from tensorcore_audit.model.graph import Launch
from tensorcore_audit.model.launching import Geometry

_GRID_LIMITS = ((1 << 31) - 1, 65535, 65535)
_MOST_THREADS = 1024
_FLOAT = re.compile(r"-?\d+\.\d*(e[-+]?\d+)?")


def _three_axes(expressions: tuple[str, ...], sizes: Mapping[str, int]) -> tuple[int, ...]:
    return (*(evaluate(text, sizes) for text in expressions), 1, 1)[:3]


def _argument(text: str, sizes: Mapping[str, int], buffers: Collection[str]) -> str | int | float:
    if text in buffers:
        return text
    return float(text) if _FLOAT.fullmatch(text) else evaluate(text, sizes)


def launch_geometry(
    launch: Launch, parameter_bytes: list[int], sizes: Mapping[str, int], buffers: Collection[str]
) -> Geometry:
    """Raises ValueError for a launch that the driver would refuse, or whose arguments would overflow."""
    grid, block = _three_axes(launch.grid, sizes), _three_axes(launch.block, sizes)
    shared_bytes = evaluate(launch.shared_bytes, sizes)
    args = tuple(_argument(text, sizes, buffers) for text in launch.args)
    if not all(0 < size <= most for size, most in zip(grid, _GRID_LIMITS, strict=True)):
        raise ValueError(f"the grid {grid} is outside CUDA's limits")
    if min(block) < 1 or math.prod(block) > _MOST_THREADS or shared_bytes < 0:
        raise ValueError(f"the block {block} is outside CUDA's limits")
    for value, size in zip(args, parameter_bytes, strict=True):
        if isinstance(value, int) and value.bit_length() >= size * 8:
            raise ValueError(f"the argument {value} does not fit {size} bytes")
    return Geometry(grid, block, shared_bytes, args)
