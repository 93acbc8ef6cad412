"""What a reader gives: ops, with the kernels that ran them where those are known."""

from collections.abc import Iterable
from enum import Enum, auto
from math import prod
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.targets import Target
from tensorcore_audit.model.units import ComputeUnit

Kind = Literal["matmul", "conv", "attention", "recurrence", "memory", "unknown"]
CONTRACTIONS: tuple[Kind, ...] = ("matmul", "conv", "attention", "recurrence")
FRAMEWORKS = ("pytorch", "onnxruntime", "tensorrt", "tensorflow", "triton", "cublas")
Size = int | None

MIN_TILE = 8  # the narrowest side of a 16-bit MMA tile


def product(sizes: Iterable[Size]) -> Size:
    listed = list(sizes)
    known = [size for size in listed if size is not None]
    return prod(known) if len(known) == len(listed) else None


class Rows(NamedTuple):
    """An inclusive range of row counts."""

    first: int
    last: int

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"

    def shared_with(self, other: "Rows") -> "Rows | None":
        shared = Rows(max(self.first, other.first), min(self.last, other.last))
        return shared if shared.first <= shared.last else None

    def without(self, other: "Rows") -> list["Rows"]:
        below = Rows(self.first, min(self.last, other.first - 1))
        above = Rows(max(self.first, other.last + 1), self.last)
        return [rows for rows in (below, above) if rows.first <= rows.last]


def merge_rows(ranges: Iterable[Rows]) -> list[Rows]:
    merged: list[Rows] = []
    for rows in sorted(ranges):
        if merged and rows.first <= merged[-1].last + 1:
            merged[-1] = Rows(merged[-1].first, max(merged[-1].last, rows.last))
        else:
            merged.append(rows)
    return merged


class Shape(Struct, frozen=True):
    m: Size = None
    n: Size = None
    k: Size = None
    batch: Size = None

    @property
    def flops(self) -> Size:
        return product((2, self.m, self.n, self.k, self.batch))

    @property
    def lacks_tile(self) -> bool:
        return any(size is not None and size < MIN_TILE for size in (self.n, self.k))


class Trait(Enum):
    """Facts about an op, beyond dtype and shape, that decide its placement."""

    BARE_KERNEL = auto()  # no op is known, so one kernel stands as the op
    ELEMENTWISE = auto()  # a recurrence or a depthwise convolution, with no matrix in it
    GUESSED_KIND = auto()  # from a word in the name of a kernel of no known library
    MADE_OF_MATMULS = auto()  # a recurrent cell, which follows the matmul's TF32 setting
    HOST_FALLBACK = auto()
    UNCERTAIN_PATH = auto()  # the library may take either unit
    PADS_ROWS = auto()  # the library's only kernel is an MMA one, even for one row
    CHOOSES_BACKEND = auto()  # PyTorch's scaled_dot_product_attention
    MATH_BACKEND = auto()
    MASKED = auto()
    GROUPED_HEADS = auto()
    UNEQUAL_HEAD_SIZES = auto()


class Launch(Struct, frozen=True):
    """How `bench` calls a plan's kernel. Sizes are expressions over m, n, k and batch."""

    grid: tuple[str, ...]
    block: tuple[str, ...]
    args: tuple[str, ...]
    b_layout: Literal["nk", "kn"]
    shared_bytes: str = "0"
    out: str | None = None


class Supplied(Struct, frozen=True):
    """A kernel whose code the user gave us."""

    source: Path
    entry: str
    digest: str
    flags: tuple[str, ...] = ()  # as written: in a plan, paths are relative to it
    launch: Launch | None = None


class Counters(Struct, frozen=True):
    """A decisive reading of hardware counters."""

    used_tensor_cores: bool
    reading: str


class Location(Struct, frozen=True):
    file: str
    line: int | None = None


class Claim(Struct, frozen=True):
    unit: ComputeUnit
    location: Location


class Kernel(Struct, frozen=True):
    name: str
    launches: int | None = None
    time_us: float | None = None
    code: MachineCode | None = None
    supplied: Supplied | None = None
    claim: Claim | None = None
    counters: Counters | None = None


class Op(Struct, frozen=True):
    site: str
    name: str | None  # the framework's
    kind: Kind
    dtype: str | None = None
    shape: Shape = Shape()
    flops: Size = None  # of one call
    count: int = 1
    weights: str | None = None
    mode: str | None = None
    row_range: Rows | None = None  # where one route serves many row counts; `shape.m` is the last
    kernels: tuple[Kernel, ...] | None = None  # None: placed by rule. Empty: a gap
    time_us: float | None = None  # where the op was timed but its kernels have no names
    calls_by_step: tuple[tuple[int, int], ...] = ()
    traits: frozenset[Trait] = frozenset()
    location: Location | None = None

    @property
    def rows(self) -> Rows | None:
        return self.row_range or (None if self.shape.m is None else Rows(self.shape.m, self.shape.m))


class Graph(Struct, frozen=True):
    input: str
    format: str
    ops: tuple[Op, ...]
    target: Target | None = None
    recorded: bool = False  # the kernels ran, on whatever `target` says
    framework: str = "pytorch"
    framework_version: tuple[int, ...] = ()
    tf32_kinds: tuple[Kind, ...] | None = None  # where the process's own settings are known
    dims: tuple[tuple[str, int], ...] = ()
    dim_names: tuple[str, ...] = ()  # all that `--dim` can set
    unbound_dims: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
