"""A roofline estimate of what moving an op to tensor cores would save."""

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.gpus import Peaks
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.work import Work

_NOTHING_TO_GAIN = (Cause.NO_TILE, Cause.GEMV, Cause.DEQUANT_GEMV)


def _rates(peaks: Peaks, bits: int) -> tuple[float, float]:
    """On CUDA cores and on tensor cores. fp32 is taken to move to TF32, or to f16 on a GPU without it."""
    if bits <= 8:
        return peaks.fp32 * 4, peaks.s8 or peaks.f16  # DP4A
    return peaks.fp32, (peaks.tf32 if bits == 32 else None) or peaks.f16


def estimate_gain_us(
    placed: PlacedOp, cause: Cause | None, work: Work | None, time_us: float | None
) -> float | None:
    """Over all the op's calls."""
    op, target = placed.op, placed.graph.target
    peaks = target and target.gpu and target.gpu.peaks
    if not peaks or not op.dtype or op.dtype.bits > 32:
        return None
    scalar, tensor = _rates(peaks, op.dtype.bits)
    if not work or not work.flops:
        # With no shape, a recorded GEMM is taken to be bound by arithmetic.
        return time_us and (0.0 if cause in _NOTHING_TO_GAIN else time_us * max(1 - scalar / tensor, 0))
    m, n, k, batch = (size or 1 for size in (work.gemm.m, work.gemm.n, work.gemm.k, work.gemm.batch))
    bits = m * (k + n) * op.dtype.bits + n * k * (op.weights or op.dtype).bits
    transfer = bits / 8 * batch * op.count / peaks.bandwidth / 1e3
    before, after = (max(work.flops * op.count / peak / 1e6, transfer) for peak in (scalar, tensor))
    return (time_us or before) * max(1 - after / before, 0)
