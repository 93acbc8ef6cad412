"""PyTorch profiler traces, in the spellings of 2020 to today."""

import json
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from tensorcore_audit.files.text import decode_json
from tensorcore_audit.model.dtypes import find_dtype
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import Problem, refusal
from tensorcore_audit.model.targets import Target, device_target
from tensorcore_audit.readers.common.contractions import Tensor
from tensorcore_audit.readers.common.timeline import HostLaunch, KernelRun, Span, Timeline, fold

_NO_ARGS = Raw(b"{}")
_MODULE = "nn.Module: "
_RANGE_MODE = "cuda_profiler_range"  # its durations are not kernel times
_ROLES = {
    "kernel": "kernel",
    _RANGE_MODE: "kernel",
    "runtime": "launch",
    "cuda_runtime": "launch",
    "cuda_driver": "launch",
    "operator": "op",
    "cpu_op": "op",
    "user_annotation": "annotation",
    "python_function": "module",
}


class _Event(Struct, gc=False):
    ph: str = ""
    cat: str | None = None
    name: str | int | None = None
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float | None = None
    dur: float | None = None
    args: Raw = _NO_ARGS


class _Device(Struct, rename="camel"):
    id: int | None = None
    name: str | None = None
    compute_major: int | None = None
    compute_minor: int = 0
    major: int | None = None
    minor: int = 0
    warp_size: int | None = None


class _Trace(Struct, rename="camel"):
    trace_events: list[_Event]
    device_properties: list[_Device] = []
    compute_properties: list[_Device] = []


class _Link(Struct, gc=False):
    correlation: int | None = None
    device: int | str | None = None


class _Arguments(Struct):
    dims: list[Any] = field(name="Input Dims", default_factory=list)
    old_dims: list[Any] = field(name="Input dims", default_factory=list)
    types: list[str] = field(name="Input type", default_factory=list)
    values: list[str] = field(name="Concrete Inputs", default_factory=list)


_decode_link = msgspec.json.Decoder(_Link, strict=False).decode
_decode_arguments = msgspec.json.Decoder(_Arguments).decode


def argument(dims: object, dtype: str | None = None, value: str = "") -> Any:
    """One recorded argument: a tensor, a list of tensors, a literal or None."""
    if isinstance(dims, list) and dims:
        if all(isinstance(size, int) and size >= 0 for size in dims):
            return Tensor(tuple(dims), dtype)
        return [argument(each, dtype) for each in dims]
    try:
        return json.loads(value.lower()) if value else None
    except ValueError:
        return None


def _positional(args: Raw) -> list[Any]:
    recorded = _decode_arguments(args)
    dtypes, values = dict(enumerate(map(find_dtype, recorded.types))), dict(enumerate(recorded.values))
    all_dims = recorded.dims or recorded.old_dims
    return [argument(dims, dtypes.get(index), values.get(index, "")) for index, dims in enumerate(all_dims)]


def _timeline(events: list[_Event], label: str) -> tuple[Timeline, set[object]]:
    timeline, devices = Timeline(), set[object]()
    for event in events:
        role = _ROLES.get((event.cat or "").lower())
        if not role or event.ph in ("s", "t", "f", "i", "M"):
            continue
        name, start, duration = str(event.name), event.ts or 0.0, event.dur or 0.0
        thread = (str(event.pid), str(event.tid))
        if role == "kernel":
            if not event.name or event.dur is None or not 0 <= duration < 1e15:
                raise refusal(
                    "bad-input", f"the kernel event at ts {event.ts} has no name or duration", label
                )
            link = _decode_link(event.args)
            devices.add(link.device)
            time_us = None if event.cat == _RANGE_MODE else duration
            timeline.kernels.append(KernelRun(name, start, time_us, link.correlation))
        elif role == "launch":
            if name.startswith("hip"):
                raise refusal(
                    "not-nvidia", f"this is an AMD ROCm trace ({name}); only NVIDIA GPUs are audited", label
                )
            if "Launch" in name and "HostFunc" not in name:
                correlation = _decode_link(event.args).correlation
                if correlation is not None:
                    timeline.launches[thread].append(
                        HostLaunch(start + duration / 2, correlation, "Graph" in name)
                    )
        elif name.startswith("ProfilerStep#"):
            timeline.step_starts.append(start)
        elif role == "op":
            timeline.spans[thread].append(Span(start, start + duration, name, "op", event.args))
        elif name.startswith(_MODULE):
            timeline.spans[thread].append(Span(start, start + duration, name.removeprefix(_MODULE), "module"))
        elif role == "annotation" and not name.startswith("## Call CompiledFxGraph"):
            timeline.spans[thread].append(Span(start, start + duration, name, "annotation"))
    return timeline, devices


def weakest(targets: list[Target], label: str) -> tuple[Target | None, tuple[Problem, ...]]:
    """The one target that a recording is judged on."""
    distinct = sorted(set(targets), key=lambda target: (target.tensor_cores, target.sm, str(target)))
    if len(distinct) < 2:
        return next(iter(distinct), None), ()
    message = f"kernels ran on {' and '.join(map(str, distinct))}; all are judged as if on the first"
    return distinct[0], (Problem("advice", "mixed-devices", message, label),)


def read_trace(data: memoryview, label: str, *, bare_list: bool) -> Graph:
    what = "a PyTorch profiler trace"
    trace = (
        _Trace(decode_json(data, list[_Event], label, what, strict=False))
        if bare_list
        else decode_json(data, _Trace, label, what, strict=False)
    )
    devices = trace.device_properties or trace.compute_properties
    if amd := [each for each in devices if each.warp_size == 64 or (each.name or "").startswith("AMD")]:
        raise refusal(
            "not-nvidia", f"this is an AMD ROCm trace ({amd[0].name}); only NVIDIA GPUs are audited", label
        )
    try:
        timeline, used = _timeline(trace.trace_events, label)
        ops = fold(timeline, _positional)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise refusal(
            "bad-input", f"an event's args are not as the profiler writes them: {error}", label
        ) from error
    if not timeline.kernels:
        message = "no GPU kernel events: this trace is CPU-only. Profile with ProfilerActivity.CUDA on a GPU"
        raise refusal("no-kernel-events", message, label)
    target, problems = weakest(
        [
            device_target(each.name, major, each.compute_minor or each.minor)
            for each in [each for each in devices if each.id in used] or devices
            if (major := each.compute_major or each.major)
        ],
        label,
    )
    return Graph(label, "kineto", ops, target, recorded=True, problems=problems)
