"""PyTorch profiler traces, in the spellings of 2020 to today."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from tensorcore_audit.files.text import decode_json
from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import find_dtype
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import AuditError, refusal
from tensorcore_audit.model.targets import Target, device_target
from tensorcore_audit.readers.aten.call import recorded_argument
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.recordings.devices import weakest
from tensorcore_audit.readers.recordings.folding import fold
from tensorcore_audit.readers.recordings.timeline import HostLaunch, KernelRun, Span, Timeline, is_launch
from tensorcore_audit.readers.torch import TRACE

_NO_ARGS = Raw(b"{}")
_MODULE = "nn.Module: "
_RANGE_MODE = "cuda_profiler_range"  # its durations are not kernel times
_NOT_DURATIONS = frozenset("stfiM")  # the phases of flows, instants and metadata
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

    @property
    def thread(self) -> tuple[str, str]:
        return str(self.pid), str(self.tid)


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
    strides: list[Any] = field(name="Input Strides", default_factory=list)


_decode_link = msgspec.json.Decoder(_Link, strict=False).decode
_decode_arguments = msgspec.json.Decoder(_Arguments).decode


def _positional(args: Raw) -> list[Any]:
    recorded = _decode_arguments(args)
    dtypes = dict(enumerate(map(find_dtype, recorded.types)))
    values, strides = dict(enumerate(recorded.values)), dict(enumerate(recorded.strides))
    return [
        recorded_argument(dims, dtypes.get(index), values.get(index, ""), strides.get(index))
        for index, dims in enumerate(recorded.dims or recorded.old_dims)
    ]


def _not_nvidia(sign: str | None, label: str) -> AuditError:
    return refusal(
        Code.NOT_NVIDIA, f"this is an AMD ROCm trace ({sign}); only NVIDIA GPUs are audited", label
    )


class _Events:
    """Sorts events into a timeline."""

    def __init__(self, events: list[_Event], label: str) -> None:
        self._label = label
        self.timeline, self.devices = Timeline(), set[object]()
        for event in events:
            role = _ROLES.get((event.cat or "").lower())
            if not role or event.ph in _NOT_DURATIONS:
                continue
            if role == "kernel":
                self._add_kernel(event)
            elif role == "launch":
                self._add_launch(event)
            else:
                self._add_span(event, role)

    def _add_kernel(self, event: _Event) -> None:
        if not event.name or event.dur is None or not 0 <= event.dur < 1e15:
            message = f"the kernel event at ts {event.ts} has no name or duration"
            raise refusal(Code.BAD_INPUT, message, self._label)
        link = _decode_link(event.args)
        self.devices.add(link.device)
        time_us = None if event.cat == _RANGE_MODE else event.dur
        self.timeline.kernels.append(KernelRun(str(event.name), event.ts or 0.0, time_us, link.correlation))

    def _add_launch(self, event: _Event) -> None:
        name = str(event.name)
        if name.startswith("hip"):
            raise _not_nvidia(name, self._label)
        self.timeline.note_capture(name, event.ts or 0.0)
        if is_launch(name) and (correlation := _decode_link(event.args).correlation) is not None:
            middle = (event.ts or 0.0) + (event.dur or 0.0) / 2
            self.timeline.launches[event.thread].append(HostLaunch(middle, correlation, "Graph" in name))

    def _add_span(self, event: _Event, role: str) -> None:
        name, start = str(event.name), event.ts or 0.0
        end, spans = start + (event.dur or 0.0), self.timeline.spans
        if name.startswith("ProfilerStep#"):
            self.timeline.step_starts.append(start)
        elif role == "op":
            spans[event.thread].append(Span(start, end, name, "op", event.args))
        elif name.startswith(_MODULE):
            spans[event.thread].append(Span(start, end, name.removeprefix(_MODULE), "module"))
        elif role == "annotation" and not name.startswith("## Call CompiledFxGraph"):
            spans[event.thread].append(Span(start, end, name, "annotation"))


def _decoded(file: InputFile) -> _Trace:
    what = "a PyTorch profiler trace"
    if file.head.startswith(b"["):
        return _Trace(decode_json(file.data, list[_Event], file.label, what, strict=False))
    return decode_json(file.data, _Trace, file.label, what, strict=False)


def _targets(devices: list[_Device], used: set[object]) -> Iterator[Target]:
    for device in [each for each in devices if each.id in used] or devices:
        if major := device.compute_major or device.major:
            yield device_target(device.name, major, device.compute_minor or device.minor)


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    trace, label = _decoded(file), file.label
    devices = trace.device_properties or trace.compute_properties
    for device in devices:
        if device.warp_size == 64 or (device.name or "").startswith("AMD"):
            raise _not_nvidia(device.name, label)
    try:
        events = _Events(trace.trace_events, label)
        ops, steps, _ = fold(events.timeline, _positional)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        message = f"an event's args are not as the profiler writes them: {error}"
        raise refusal(Code.BAD_INPUT, message, label) from error
    if not events.timeline.kernels:
        message = "no GPU kernel events: this trace is CPU-only. Profile with ProfilerActivity.CUDA on a GPU"
        raise refusal(Code.NO_KERNEL_EVENTS, message, label)
    target, problems = weakest(_targets(devices, events.devices), label)
    return [
        Graph(
            label,
            TRACE.format,
            PYTORCH,
            ops,
            target,
            problems=problems,
            steps=steps,
            lacks_modules=events.timeline.lacks_modules,
        )
    ]
