"""Nsight Compute CSV, with a row for each metric or a column for each."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Counters, Graph, Kernel, Op
from tensorcore_audit.model.problems import Problem
from tensorcore_audit.model.targets import Target, device_target
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.nsight import COMPUTE_COLUMN, COMPUTE_REPORT
from tensorcore_audit.readers.nsight.counters import decisive, is_telling
from tensorcore_audit.readers.nsight.csv_table import Table, kernel_op, open_table
from tensorcore_audit.readers.recordings.devices import weakest

_DURATIONS = ("gpu__time_duration.sum", "duration")
# Rows that stand for many kernels, of which one MMA anywhere would clear all.
_ONE_BY_ONE = "Its counters cover all of its kernels together. Profile them one by one, with `ncu {}`."
_WORKLOADS = {
    "graph": _ONE_BY_ONE.format("--graph-profiling node"),
    "range": _ONE_BY_ONE.format("--replay-mode kernel"),
    "cmdlist": _ONE_BY_ONE.format("--replay-mode kernel"),
}
_ERROR = re.compile(r"^==ERROR== *([^\r\n]*)", re.MULTILINE)
_FAILED = re.compile(r'Failed to profile (?:kernel )?"([^"]+)"')
_DEVICE_NAME = "device__attribute_display_name"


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


def _launches(table: Table) -> list[_Launch]:
    launches: dict[tuple[str, ...], _Launch] = {}
    for row, readings in _readings(table):
        if not row["kernel name"]:
            raise table.error("the row names no kernel")
        key = (str(table.part), row["id"], row.get("process id", ""), row["kernel name"])
        launch = launches.setdefault(key, _Launch(row["kernel name"], row.get("cc", "")))
        for metric, unit, value in readings:
            if value.lower() in ("", "n/a", "nan"):
                continue
            if metric == _DEVICE_NAME:
                launch.device = value
            elif metric in _DURATIONS:
                launch.time_us = table.microseconds(value, unit)
            elif is_telling(metric):
                launch.metrics[metric] = table.number(value)
    return list(launches.values())


def _ops(launches: list[_Launch]) -> Iterator[Op]:
    """Launches of one kernel fold only if the counters agree about them."""
    groups: dict[tuple[str, bool | None], list[tuple[float | None, Counters | None]]] = defaultdict(list)
    for launch in launches:
        counters = decisive(launch.metrics, launch.target.sm if launch.target else None)
        groups[launch.name, counters.used_tensor_cores if counters else None].append(
            (launch.time_us, counters)
        )
    for (name, _), members in groups.items():
        times = [time for time, _ in members if time is not None]
        time_us = sum(times) if times else None
        if remedy := _WORKLOADS.get(re.sub(r"^.*/| *\(\d+\)$", "", name.lower())):
            yield Op(name, None, "unknown", count=len(members), kernels=(), time_us=time_us, gap=remedy)
        else:
            yield kernel_op(Kernel(name, len(members), time_us, counters=members[0][1]))


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    launches = _launches(open_table(file, COMPUTE_COLUMN))
    target, problems = weakest(filter(None, (each.target for each in launches)), file.label)
    ops, errors = list(_ops(launches)), list(dict.fromkeys(_ERROR.findall(file.text)))
    for name in dict.fromkeys(name for error in errors for name in _FAILED.findall(error)):
        ops.append(
            Op(
                name,
                None,
                "unknown",
                kernels=(),
                gap="Nsight Compute failed to profile it. Profile it again.",
            )
        )
    problems += tuple(
        Problem.of(Code.PARTIAL_RECORDING, f"Nsight Compute says: {each}", file.path) for each in errors[:1]
    )
    return [Graph(file.label, COMPUTE_REPORT.format, PYTORCH, tuple(ops), target, problems=problems)]
