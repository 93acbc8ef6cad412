"""A roofline estimate of what moving an op to tensor cores would save."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import BITS
from tensorcore_audit.model.graph import Shape
from tensorcore_audit.model.placed import PlacedOp


class Peaks(NamedTuple):
    """Dense TFLOP/s with fp32 accumulation, and GB/s."""

    fp32: float
    tf32: float | None
    f16: float
    s8: float | None
    bandwidth: float


# Published figures for the largest edition of each GPU. They are good for ranking, not for promises.
PEAKS = {
    "V100": Peaks(15.7, None, 125, None, 900),
    "T4": Peaks(8.1, None, 65, 130, 320),
    "A100": Peaks(19.5, 156, 312, 624, 2039),
    "A10": Peaks(31.2, 62.5, 125, 250, 600),
    "RTX 3090": Peaks(35.6, 35.6, 71.2, 284, 936),
    "L4": Peaks(30.3, 60, 121, 242, 300),
    "L40S": Peaks(91.6, 183, 362, 733, 864),
    "RTX 4090": Peaks(82.6, 82.6, 165.2, 660.6, 1008),
    "H100": Peaks(66.9, 494.7, 989.4, 1978.9, 3350),
    "H200": Peaks(67, 494.5, 989, 1979, 4800),
    "B200": Peaks(75, 1100, 2250, 4500, 7700),
    "RTX 5090": Peaks(104.8, 104.8, 209.5, 838, 1792),
}
_NOTHING_TO_GAIN = ("no-tile", "gemv", "dequant-gemv")


def estimate_gain_us(
    placed: PlacedOp, cause: str | None, shape: Shape, flops: int | None, time_us: float | None
) -> float | None:
    """Over all the op's calls. fp32 is taken to move to TF32, or to f16 on a GPU without it."""
    op, target = placed.op, placed.graph.target
    peaks = PEAKS.get(target.model or "") if target else None
    bits = BITS.get(op.dtype or "")
    if not peaks or not bits or bits > 32:
        return None
    scalar = peaks.fp32 * (4 if bits <= 8 else 1)  # DP4A
    tensor = (peaks.tf32 if bits == 32 else peaks.s8 if bits <= 8 else None) or peaks.f16
    if not (flops and shape.m and shape.n and shape.k):
        # With no shape, a recorded GEMM is taken to be bound by arithmetic.
        return time_us and (0.0 if cause in _NOTHING_TO_GAIN else time_us * max(1 - scalar / tensor, 0))
    elements = shape.m * (shape.k + shape.n) + shape.n * shape.k * BITS.get(op.weights or "", bits) / bits
    transfer = elements * bits / 8 * (shape.batch or 1) * op.count / peaks.bandwidth / 1e3
    before, after = (max(flops / peak / 1e6, transfer) for peak in (scalar, tensor))
    return (time_us or before) * max(1 - after / before, 0)
