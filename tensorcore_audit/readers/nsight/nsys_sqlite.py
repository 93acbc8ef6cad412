"""Nsight Systems SQLite exports, with NVTX ranges as ops."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.targets import device_target
from tensorcore_audit.readers.common.timeline import HostLaunch, KernelRun, Span, Timeline, fold
from tensorcore_audit.readers.torch.kineto import argument, weakest

_KERNELS, _LAUNCHES, _RANGES = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"
_THREAD_BITS = 24  # of a global id; the rest is the process, within which correlation ids are unique
# As torch.autograd.profiler.emit_nvtx writes them.
_TORCH_RANGE = re.compile(r"(.*?), (?:seq|op_id|sizes) = ")
_SIZES = re.compile(r"sizes = (\[[\[\]\d, ]*\])")


def _positional(text: str) -> list[Any]:
    sizes = _SIZES.search(text)
    return [argument(dims) for dims in json.loads(sizes[1])] if sizes else []


def _timeline(database: sqlite3.Connection, tables: set[str]) -> Timeline:
    timeline = Timeline()
    strings = {key: str(value) for key, value in database.execute("SELECT id, value FROM StringIds")}
    query = f"SELECT start, end, globalPid >> {_THREAD_BITS}, correlationId, demangledName FROM {_KERNELS}"
    for start, end, process, correlation, name in database.execute(query):
        if end < start:
            raise ValueError("a kernel ends before it starts")
        timeline.kernels.append(KernelRun(strings[name], start, (end - start) / 1000, (process, correlation)))
    ran = {run.correlation for run in timeline.kernels}
    query = f"SELECT start, end, globalTid, correlationId, nameId FROM {_LAUNCHES}"
    for start, end, thread, correlation, name in database.execute(query) if _LAUNCHES in tables else ():
        key, call = ((thread or 0) >> _THREAD_BITS, correlation), strings.get(name, "")
        if key in ran or ("Launch" in call and "HostFunc" not in call):
            timeline.launches[thread].append(HostLaunch((start + end) / 2, key, "Graph" in call))
    query = f"SELECT start, end, globalTid, text, textId FROM {_RANGES} WHERE end > start"
    for start, end, thread, text, text_id in database.execute(query) if _RANGES in tables else ():
        label = str(text or strings.get(text_id, ""))
        op = _TORCH_RANGE.match(label)
        if label.startswith("ProfilerStep#"):
            timeline.step_starts.append(start)
        elif op or label.startswith("aten::"):
            timeline.spans[thread].append(Span(start, end, op[1] if op else label, "op", label))
        elif label:
            timeline.spans[thread].append(Span(start, end, label, "annotation"))
    return timeline


def _devices(database: sqlite3.Connection) -> list[tuple[str, int, int]]:
    columns = {row[1] for row in database.execute("PRAGMA table_info(TARGET_INFO_GPU)")}
    major, minor = ("computeMajor", "computeMinor") if "computeMajor" in columns else ("smMajor", "smMinor")
    if not columns >= {"id", "name", major, minor}:
        return []
    query = f"SELECT name, {major}, {minor} FROM TARGET_INFO_GPU WHERE {major} > 0"
    used = database.execute(f"{query} AND id IN (SELECT deviceId FROM {_KERNELS})").fetchall()
    return [(str(name), int(high), int(low)) for name, high, low in used or database.execute(query)]


def read_export(path: Path) -> Graph:
    try:
        # `immutable` also keeps SQLite from creating lock files beside the input.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            if path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
                raise ValueError("it ends inside a page")  # which SQLite would pad with zeros
            tables = {
                name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }
            timeline = _timeline(database, tables) if {_KERNELS, "StringIds"} <= tables else Timeline()
            if not timeline.kernels:
                raise refusal(
                    "no-kernel-events", "no GPU kernels: record with `nsys profile --trace=cuda,nvtx`", path
                )
            ops = fold(timeline, _positional)
            devices = _devices(database) if "TARGET_INFO_GPU" in tables else []
    except (sqlite3.Error, TypeError, ValueError, KeyError) as error:
        raise refusal(
            "bad-input", f"a truncated or damaged Nsight Systems export: {error!r}", path
        ) from error
    target, problems = weakest([device_target(*device) for device in devices], str(path))
    return Graph(str(path), "nsys", ops, target, recorded=True, problems=problems)
