"""Works out a kernel's launch for one shape."""

import re
from typing import NamedTuple

from tensorcore_audit.model.expressions import evaluate
from tensorcore_audit.model.graph import Launch

MATRICES = ("a", "b", "c")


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
