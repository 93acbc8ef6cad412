"""The keys of a plan file."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from tensorcore_audit.files.values import Positive, RowsValue, Text

_Sizes = Annotated[list[Text | Positive], Meta(min_length=1, max_length=3)]


class LaunchEntry(Struct, forbid_unknown_fields=True):
    """How `bench` calls the kernel. Sizes are numbers or expressions over m, n, k and batch."""

    grid: _Sizes
    block: _Sizes
    args: list[Text | int | float]
    b_layout: Literal["nk", "kn"] = "nk"
    shared_bytes: Text | int = 0
    out: Text | None = None


class PlanKernel(Struct, forbid_unknown_fields=True):
    source: Text | None = None
    entry: Text | None = None
    flags: list[Text] = []
    unit: Annotated[str, Meta(description="tensor_core[:atom], cuda_core or memory")] | None = None
    launch: LaunchEntry | None = None


class PlanOp(Struct, forbid_unknown_fields=True):
    site: Text
    op: Text
    dtype: Text | None = None
    weights: Text | None = None
    mode: Text | None = None
    rows: RowsValue | None = None
    n: Positive | None = None
    k: Positive | None = None
    batch: Positive = 1
    count: Positive = 1
    kernels: list[Text] | None = None


class PlanFile(Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    target: Text | None = None
    framework: Text = "pytorch"
    kernels: dict[str, PlanKernel] = {}
    op: list[PlanOp] = []
