"""What one call should take where it is placed, and on its best tensor-core path."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from tensorcore_audit.cost.estimator import Estimate, Estimator
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.gpus import Gpu
from tensorcore_audit.model.work import Attention, Work

# How many times longer the busy part of a call takes. From traces, and thin: docs/cost.md says how thin.
SLOWDOWNS: dict[str, float] = {Code.SLOW_ALIGNMENT: 1.8, Code.OLD_GENERATION: 1.5}
_RESOLUTION = 0.02  # two estimates that are closer than this are the same


class Call(NamedTuple):
    work: Work
    dtype: Dtype
    gpu: Gpu
    on_tensor_cores: bool
    is_unfused: bool = False  # attention as plain matmuls
    lacks_tile: bool = False
    slowdown: float = 1.0
    is_profiled: bool = False
    keeps_products: bool = False  # a multiply and a sum


class CallTime(NamedTuple):
    estimated_us: float
    healthy_us: float
    error_pct: tuple[float, float]
    fitted_on: str


def slowdown_of(codes: Iterable[str]) -> float:
    """An unaligned kernel is an older one too, so the factors do not multiply."""
    given = set(codes)
    return max((factor for code, factor in SLOWDOWNS.items() if code in given), default=1.0)


def _as_placed(call: Call, best: Estimate) -> Estimate:
    own = Estimator(call.gpu, call.dtype, call.on_tensor_cores, call.is_profiled)
    if call.is_unfused and isinstance(call.work, Attention):
        return own.unfused_attention(call.work)
    if call.keeps_products:
        return own.multiply_and_sum(call.work.gemm)
    if not call.on_tensor_cores:
        # One row is bound by traffic on either unit, and the tensor-core fits were measured with such rows.
        return best if call.work.gemm.m == 1 else own.of(call.work)
    if call.slowdown == 1:
        return best
    return best._replace(time=best.time._replace(busy_us=best.time.busy_us * call.slowdown)).rough


@lru_cache(maxsize=1 << 16)
def time_call(call: Call) -> CallTime:
    has_tensor_path = call.gpu.f16 is not None and (call.on_tensor_cores or not call.lacks_tile)
    best = Estimator(call.gpu, call.dtype, has_tensor_path, call.is_profiled).of(call.work)
    placed = _as_placed(call, best)
    estimated_us, best_us = placed.time.total_us, best.time.total_us
    healthy_us = best_us if best_us < estimated_us * (1 - _RESOLUTION) else estimated_us
    return CallTime(estimated_us, healthy_us, placed.error_pct, placed.fitted_on)
