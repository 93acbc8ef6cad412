"""The matrix time of one input in two reports, on one footing."""

import re
from collections.abc import Iterable
from functools import cache
from math import fsum
from statistics import median
from typing import NamedTuple

from tensorcore_audit.cost.calls import Call, slowdown_of, time_call
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.dtypes import find_dtype
from tensorcore_audit.model.gpus import Gpu
from tensorcore_audit.model.kinds import CONTRACTIONS
from tensorcore_audit.model.report import OpRecord
from tensorcore_audit.model.targets import device_target
from tensorcore_audit.model.work import Gemm
from tensorcore_audit.pipeline.diffing.pairing import Pair


@cache
def _gpu(target: str | None) -> Gpu | None:
    """A report gives its target as `H100 (sm_90)` or `sm_90`."""
    found = re.fullmatch(r"(?:(.*) \()?sm_(\d+)(\d)[af]?\)?", target or "", re.DOTALL)
    return device_target(found[1], int(found[2]), int(found[3])).gpu if found else None


def _estimated_us(op: OpRecord, *, by_gemm: bool) -> float | None:
    """Worked out afresh, since a saved report may hold no estimate, or one by other constants.

    A range is taken at its most rows, whichever of its routes the report shows.
    """
    gpu, dtype, weights = _gpu(op.target), find_dtype(op.dtype or ""), find_dtype(op.weights or "")
    unit = op.routes[-1].unit if op.routes else op.unit
    work = Gemm(op.m, op.n, op.k, op.batch, weights=weights) if by_gemm else op.work
    if not gpu or not dtype or not work or work.flops is None or unit == "unknown":
        return None
    call = Call(
        work.with_rows(op.rows[1]) if op.rows else work,
        dtype,
        gpu,
        on_tensor_cores=unit == "tensor_core",
        is_unfused=op.is_unfused,
        lacks_tile=op.cause == Cause.NO_TILE,
        slowdown=1.0 if by_gemm else slowdown_of(each.code for each in op.advice),
    )
    return time_call(call).estimated_us * op.count


def _length_ratio(pairs: list[Pair]) -> float:
    """How many times longer the new recording ran, by the calls of the ops that both have."""
    ratios = [sum(op.count for op in new) / sum(op.count for op in old) for old, new in pairs if old and new]
    return median(ratios) if ratios else 1.0


class Clock(NamedTuple):
    """Times the ops of either side for one step."""

    is_measured: bool
    by_gemm: bool  # one side is from a release that gave no typed work
    steps: tuple[float, float]

    @classmethod
    def for_inputs(cls, inputs: Pair, pairs: list[Pair], steps: tuple[int | None, int | None]) -> "Clock":
        is_measured = all(any(op.time_us for op in ops) for ops in inputs)
        by_gemm = any(op.flops and op.kind in CONTRACTIONS and not op.work for ops in inputs for op in ops)
        old_steps, new_steps = steps
        if old_steps and new_steps:
            return cls(is_measured, by_gemm, (old_steps, new_steps))
        if not is_measured:
            return cls(is_measured, by_gemm, (old_steps or 1, new_steps or 1))
        return cls(is_measured, by_gemm, (old_steps or 1, (old_steps or 1) * _length_ratio(pairs)))

    def _of(self, op: OpRecord) -> float | None:
        if op.unit == "memory":
            return 0.0
        return op.time_us if self.is_measured else _estimated_us(op, by_gemm=self.by_gemm)

    def times(self, pair: Pair) -> tuple[float | None, float | None]:
        """None for a side with an op that cannot be timed."""
        old, new = (_total(map(self._of, ops), steps) for ops, steps in zip(pair, self.steps, strict=True))
        return old, new

    def known_times(self, pair: Pair) -> tuple[float, float]:
        old, new = (
            fsum(self._of(op) or 0 for op in ops) / steps for ops, steps in zip(pair, self.steps, strict=True)
        )
        return old, new

    def more_untimed_calls(self, pair: Pair) -> int:
        sides = zip(pair, self.steps, strict=True)
        old, new = (sum(op.count for op in ops if self._of(op) is None) / steps for ops, steps in sides)
        return max(round(new - old), 0)


def _total(times: Iterable[float | None], steps: float) -> float | None:
    listed = list(times)
    return None if None in listed else fsum(each or 0 for each in listed) / steps
