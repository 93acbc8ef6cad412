"""Where each op stands under its GPU's roofs."""

from collections import defaultdict
from functools import lru_cache
from math import fsum
from typing import NamedTuple

from tensorcore_audit.cost import products
from tensorcore_audit.cost.estimator import tensor_dtype
from tensorcore_audit.model.dtypes import Dtype, find_dtype
from tensorcore_audit.model.gpus import GPUS, Gpu
from tensorcore_audit.model.kinds import CONTRACTIONS
from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.model.work import Attention, Conv, Gemm, Recurrence, Work
from tensorcore_audit.render.folding import Folded, fold

_MOST_TENSOR_ROOFS = 3


class Point(NamedTuple):
    row: Folded
    intensity: float  # FLOP/byte
    tflops: float
    time_us: float
    is_measured: bool


class Roof(NamedTuple):
    label: str
    tflops: float


class Roofline(NamedTuple):
    gpu: Gpu
    roofs: list[Roof]  # the highest first
    points: list[Point]  # the longest first


@lru_cache(maxsize=1 << 12)
def _bytes_moved(work: Work, dtype: Dtype) -> float:
    """By one call that reads and writes each element once."""
    match work:
        case Gemm():
            moved = products.of_gemm(work, dtype)
        case Conv():
            moved = products.of_conv(work, dtype, on_tensor_cores=False)
        case Attention():
            moved = products.of_attention(work, dtype)
        case Recurrence():
            return (work.steps or 0) * _bytes_moved(products.one_step(work), dtype)
    return moved.read + moved.written


def _flops_and_bytes(op: OpRecord) -> tuple[float, float]:
    dtype, work = find_dtype(op.dtype or ""), op.work
    if not dtype or not work or not work.flops:
        return 0, 0
    return work.flops * op.count, _bytes_moved(work, dtype) * op.count


def _point(row: Folded, *, is_measured: bool) -> Point:
    flops, moved = map(fsum, zip(*map(_flops_and_bytes, row.ops), strict=True))
    time_us = fsum(op.time_us or op.estimated_us or 0 for op in row.ops)
    return Point(row, flops / moved, flops / time_us / 1e6, time_us, is_measured)


def _roofs(gpu: Gpu, points: list[Point]) -> list[Roof]:
    """Of the types in use; those with the same peak share a roof."""
    dtypes = list(dict.fromkeys(filter(None, (find_dtype(each.row.first.dtype or "") for each in points))))
    names_by_peak = defaultdict(list)
    for multiplied in dict.fromkeys(filter(None, (tensor_dtype(gpu, each) for each in dtypes))):
        names_by_peak[gpu.tensor_peak(multiplied) or 0].append(str(multiplied))
    roofs = [Roof(f"tensor cores, {'/'.join(names)}", peak) for peak, names in names_by_peak.items()]
    scalar = [Dtype.F32, *([Dtype.F64] if Dtype.F64 in dtypes else [])]
    roofs[_MOST_TENSOR_ROOFS:] = [Roof(f"CUDA cores, {each}", gpu.scalar_peak(each)) for each in scalar]
    return sorted(roofs, key=lambda roof: -roof.tflops)


def _can_be_placed(op: OpRecord) -> bool:
    return op.kind in CONTRACTIONS and bool(op.time_us or op.estimated_us) and all(_flops_and_bytes(op))


def rooflines_of(report: Report) -> list[Roofline]:
    """One for each GPU that has an op with a shape and a time."""
    by_name = {str(gpu): gpu for gpu in GPUS}
    by_target = {each.target: by_name.get(each.estimated_for or "") for each in report.inputs}
    groups: dict[tuple[Gpu, bool], list[OpRecord]] = defaultdict(list)
    for op in report.ops:
        if (gpu := by_target.get(op.target)) and _can_be_placed(op):
            groups[gpu, bool(op.time_us)].append(op)
    points: dict[Gpu, list[Point]] = defaultdict(list)
    for (gpu, is_measured), ops in groups.items():
        points[gpu] += (_point(row, is_measured=is_measured) for row in fold(ops, "calls"))
    for own in points.values():
        own.sort(key=lambda point: -point.time_us)
    return [Roofline(gpu, _roofs(gpu, own), own) for gpu, own in points.items()]
