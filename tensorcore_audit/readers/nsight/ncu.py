"""Nsight Compute CSV, with a row for each metric or a column for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorcore_audit.model.graph import Counters, Graph, Kernel
from tensorcore_audit.model.targets import Target, device_target
from tensorcore_audit.readers.nsight.csv_table import Table, kernel_op
from tensorcore_audit.readers.torch.kineto import weakest

COLUMN = "Kernel Name"
_DURATIONS = ("gpu__time_duration.sum", "duration")
_DEVICE_NAME = "device__attribute_display_name"
_HALF_FMAS = re.compile(r"sm(?:sp)?__sass_thread_inst_executed_op_hfma_pred_on\.sum")
_ACTIVITY = (
    r"\.(?:sum|avg|max)(?:\.(?:pct_of_peak|per_cycle|per_second)\w*)?"  # not .peak_sustained, a constant
)
_PIPE_INSTRUCTIONS = re.compile(r"sm(?:sp)?__inst_executed_pipe_tensor\.sum")
_WHOLE_PIPE = re.compile(rf"sm(?:sp)?__(?:inst_executed_)?pipe_tensor(?:_cycles_active\w*)?{_ACTIVITY}")
_FIFTH_GENERATION = re.compile(rf"sm(?:sp)?__(?:inst_executed_)?pipe_tc(?:_cycles_active\w*)?{_ACTIVITY}")
_ANY_TENSOR = re.compile(rf"sm(?:sp)?__\w*(?:pipe_tensor|pipe_tc|ops_path_tensor)\w*{_ACTIVITY}")
_ONLY_MATRICES = re.compile(r"ops_path_tensor|_[idg]mma|pipe_tc[._]")
# Here HFMA2.MMA, which is scalar, also issues to the tensor pipe.
_SHARED_PIPE = (80, 87, 90)
_WITH_TCGEN05 = (100, 101, 103, 110)
_WARP = 32


@dataclass
class _Launch:
    name: str
    capability: str
    device: str | None = None
    time_us: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)

    @property
    def target(self) -> Target | None:
        match = re.fullmatch(r"(\d{1,2})(?:\.(\d)0*)?", self.capability)
        return match and device_target(self.device, int(match[1]), int(match[2] or 0))


def decisive(metrics: dict[str, float], sm: int | None) -> Counters | None:
    """What the counters prove, if anything."""
    tensor = {name: value for name, value in metrics.items() if _ANY_TENSOR.fullmatch(name)}
    busy = {name: value for name, value in tensor.items() if value > 0}
    is_shared = sm is None or sm in _SHARED_PIPE
    for name, value in busy.items():
        if not is_shared or _ONLY_MATRICES.search(name):
            return Counters(True, f"{name} = {value:,g}")
    issued = next((value for name, value in busy.items() if _PIPE_INSTRUCTIONS.fullmatch(name)), None)
    half_fmas = next((value for name, value in metrics.items() if _HALF_FMAS.fullmatch(name)), None)
    if issued is not None and half_fmas is not None:
        if issued > half_fmas:
            return Counters(
                True, f"{issued:,.0f} tensor-pipe instructions, more than HFMA2.MMA can account for"
            )
        if issued * _WARP == half_fmas:
            return Counters(False, f"all {issued:,.0f} tensor-pipe instructions are the scalar HFMA2.MMA")
    needed = (_WHOLE_PIPE, _FIFTH_GENERATION) if sm is None or sm in _WITH_TCGEN05 else (_WHOLE_PIPE,)
    if not busy and all(any(map(pattern.fullmatch, tensor)) for pattern in needed):
        return Counters(False, "the tensor pipes were idle")
    return None


def _readings(table: Table) -> Iterator[tuple[dict[str, str], list[tuple[str, str, str]]]]:
    """Each row with its (metric, unit, value) triples."""
    if "metric name" in table.columns:
        for row in table.rows("id", "kernel name", "metric name", "metric unit", "metric value"):
            yield row, [(row["metric name"].lower(), row["metric unit"], row["metric value"])]
        return
    units: dict[str, str] = {}
    for row in table.rows("id", "kernel name", table.columns[-1]):
        if not row["id"] and not row["kernel name"]:
            units = row
        else:
            yield row, [(column, units.get(column, "ns"), value) for column, value in row.items()]


def read_report(table: Table) -> Graph:
    launches: dict[tuple[str, ...], _Launch] = {}
    for row, readings in _readings(table):
        if not row["kernel name"]:
            raise table.error("the row names no kernel")
        key = (row["id"], row.get("process id", ""), row["kernel name"])
        launch = launches.setdefault(key, _Launch(row["kernel name"], row.get("cc", "")))
        for metric, unit, value in readings:
            if value.lower() in ("", "n/a", "nan"):
                continue
            if metric == _DEVICE_NAME:
                launch.device = value
            elif metric in _DURATIONS:
                launch.time_us = table.microseconds(value, unit)
            elif _ANY_TENSOR.fullmatch(metric) or _HALF_FMAS.fullmatch(metric):
                launch.metrics[metric] = table.number(value)
    # Launches of one kernel fold only if the counters agree about them.
    groups: dict[tuple[str, bool | None], list[tuple[float | None, Counters | None]]] = defaultdict(list)
    for launch in launches.values():
        counters = decisive(launch.metrics, launch.target.sm if launch.target else None)
        groups[launch.name, counters.used_tensor_cores if counters else None].append(
            (launch.time_us, counters)
        )
    ops = []
    for (name, _), members in groups.items():
        times = [time for time, _ in members if time is not None]
        ops.append(
            kernel_op(Kernel(name, len(members), sum(times) if times else None, counters=members[0][1]))
        )
    target, problems = weakest([each.target for each in launches.values() if each.target], table.label)
    return Graph(table.label, "ncu", tuple(ops), target, recorded=True, problems=problems)
