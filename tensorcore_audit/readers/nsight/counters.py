"""What Nsight Compute's hardware counters prove about tensor cores."""

import re

from tensorcore_audit.model.graph import Counters

_HALF_FMAS = re.compile(r"sm(?:sp)?__sass_thread_inst_executed_op_hfma_pred_on\.sum")
_ACTIVITY = (
    r"\.(?:sum|avg|max)(?:\.(?:pct_of_peak|per_cycle|per_second)\w*)?"  # not .peak_sustained, a constant
)
_PIPE_INSTRUCTIONS = re.compile(r"sm(?:sp)?__inst_executed_pipe_tensor\.sum")
_WHOLE_PIPE = re.compile(rf"sm(?:sp)?__(?:inst_executed_)?pipe_tensor(?:_cycles_active\w*)?{_ACTIVITY}")
# The tc pipe is left out: it also runs copies and barriers, and its MMAs count in the tensor pipe too.
_ANY_TENSOR = re.compile(rf"sm(?:sp)?__\w*(?:pipe_tensor|ops_path_tensor)\w*{_ACTIVITY}")
_ONLY_MATRICES = re.compile(r"ops_path_tensor|_[idg]mma")
# Here HFMA2.MMA, which is scalar, also issues to the tensor pipe.
_SHARED_PIPE = (80, 87, 90)
_WARP = 32


def is_telling(metric: str) -> bool:
    return bool(_ANY_TENSOR.fullmatch(metric) or _HALF_FMAS.fullmatch(metric))


def _first(metrics: dict[str, float], pattern: re.Pattern[str]) -> float | None:
    return next((value for name, value in metrics.items() if pattern.fullmatch(name)), None)


def _by_instruction_count(issued: float | None, half_fmas: float | None) -> Counters | None:
    """Settles a busy pipe that HFMA2.MMA shares."""
    if issued is None or half_fmas is None:
        return None
    if issued > half_fmas:
        return Counters(True, f"{issued:,.0f} tensor-pipe instructions, more than HFMA2.MMA can account for")
    if issued * _WARP == half_fmas:
        return Counters(False, f"all {issued:,.0f} tensor-pipe instructions are the scalar HFMA2.MMA")
    return None


def decisive(metrics: dict[str, float], sm: int | None) -> Counters | None:
    """What the counters prove, if anything."""
    busy = {name: value for name, value in metrics.items() if value > 0 and _ANY_TENSOR.fullmatch(name)}
    if not busy:
        is_measured = _first(metrics, _WHOLE_PIPE) is not None
        return Counters(False, "the tensor pipes were idle") if is_measured else None
    is_shared = sm is None or sm in _SHARED_PIPE
    for name, value in busy.items():
        if not is_shared or _ONLY_MATRICES.search(name):
            return Counters(True, f"{name} = {value:,g}")
    return _by_instruction_count(_first(busy, _PIPE_INSTRUCTIONS), _first(metrics, _HALF_FMAS))
