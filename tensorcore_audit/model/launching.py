"""Works out a kernel's launch for one shape."""

import re
from typing import NamedTuple

from tensorcore_audit.model.expressions import evaluate
from tensorcore_audit.model.graph import Launch

MATRICES = ("a", "b", "c")
_GRID_LIMITS = ((1 << 31) - 1, 65535, 65535)
_MOST_THREADS = 1024


class Geometry(NamedTuple):
    grid: tuple[int, ...]
    block: tuple[int, ...]
    shared_bytes: int
    args: tuple[str | int | float, ...]  # a matrix by name, or a scalar


def _argument(text: str, sizes: dict[str, int]) -> str | int | float:
    if text in MATRICES:
        return text
    return float(text) if re.fullmatch(r"-?\d+\.\d*(e[-+]?\d+)?", text) else evaluate(text, sizes)


def _geometry(launch: Launch, sizes: dict[str, int]) -> Geometry:
    grid, block = (
        (*(evaluate(text, sizes) for text in axes), 1, 1)[:3] for axes in (launch.grid, launch.block)
    )
    return Geometry(
        grid,
        block,
        evaluate(launch.shared_bytes, sizes),
        tuple(_argument(text, sizes) for text in launch.args),
    )


def check_launch(launch: Launch) -> Launch:
    """Raises ValueError."""
    _geometry(launch, dict.fromkeys(("m", "n", "k", "batch"), 4096))
    if missing := [name for name in MATRICES if name not in launch.args]:
        raise ValueError(f'args must pass the matrices a, b and c; "{missing[0]}" is missing')
    return launch


def geometry(launch: Launch, m: int, n: int, k: int, batch: int) -> Geometry:
    """Raises ValueError for a launch that the driver would refuse."""
    found = _geometry(launch, {"m": m, "n": n, "k": k, "batch": batch})
    if not all(0 < size <= most for size, most in zip(found.grid, _GRID_LIMITS, strict=True)):
        raise ValueError(f"the grid {found.grid} is outside CUDA's limits")
    if (
        min(found.block) < 1
        or found.block[0] * found.block[1] * found.block[2] > _MOST_THREADS
        or found.shared_bytes < 0
    ):
        raise ValueError(f"the block {found.block} is outside CUDA's limits")
    return found
