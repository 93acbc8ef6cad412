"""Times kernels as nvbench does: cold L2, launch latency hidden, contenders interleaved."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from tensorcore_audit.bench.contenders import load_kernel
from tensorcore_audit.bench.device import Gpu, Launcher
from tensorcore_audit.binaries.scan import ScanOptions
from tensorcore_audit.binaries.shipped import KERNELS
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.launching import Geometry
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy import statistics

METHOD = (
    "events around one launch; L2 overwritten and stream held first; interleaved; median with 95% interval"
)
_HOLD_CYCLES = 2_000_000_000  # about a second, so that a dead host cannot hang the GPU
_ATTEMPTS = 3
_EVENT_RESOLUTION_US = 0.001


class Timer:
    def __init__(self, gpu: Gpu, flush: int, flush_bytes: int, options: ScanOptions) -> None:
        self._gpu, self._flush = gpu, (flush, 0, flush_bytes)
        self._events = gpu.driver.Event(), gpu.driver.Event()
        self._flags = gpu.driver.pagelocked_zeros(
            2, np.int32, mem_flags=gpu.driver.host_alloc_flags.DEVICEMAP
        )
        code, cubin, sizes = load_kernel(KERNELS / "timing.cu", "hold_stream", options)
        geometry = Geometry((1, 1, 1), (1, 1, 1), 0, ("flags", _HOLD_CYCLES))
        self._hold = gpu.prepare(
            cubin, code.symbol, sizes, geometry, {"flags": self._flags.base.get_device_pointer()}
        )

    def sample_us(self, launch: Launcher) -> float:
        """`launch` must have run before: loading a module would wait for the held stream."""
        (start, end), stream = self._events, self._gpu.stream
        for _ in range(_ATTEMPTS):
            self._gpu.fill(*self._flush)
            self._flags[:] = 0
            try:
                self._hold()
                start.record(stream)
                launch()
                end.record(stream)
            finally:
                self._flags[0] = 1
            end.synchronize()
            if not self._flags[1]:
                return max(round(float(end.time_since(start)) * 1000, 3), _EVENT_RESOLUTION_US)
        raise refusal(
            Code.GPU_FAULT,
            "launches block, so their latency cannot be hidden; "
            "unset CUDA_LAUNCH_BLOCKING and run no profiler",
        )

    def race(self, *sides: Mapping[str, Launcher]) -> list[dict[str, list[float]]]:
        """Samples for each contender of each side. The order rotates, so that drift falls on all alike."""
        samples: list[dict[str, list[float]]] = [{name: [] for name in side} for side in sides]
        running = [(index, name) for index, side in enumerate(sides) for name in side]
        began = time.monotonic()
        while True:
            for index, name in running:
                samples[index][name].append(self.sample_us(sides[index][name]))
            estimates = {(index, name): statistics.estimate(samples[index][name]) for index, name in running}
            if statistics.should_stop(list(estimates.values()), time.monotonic() - began):
                return samples
            running = [
                key
                for key in (*running[1:], running[0])
                if not statistics.is_outclassed(
                    estimates[key], [each for other, each in estimates.items() if other[0] == key[0]]
                )
            ]


@contextmanager
def open_timer(gpu: Gpu, *, use_cache: bool = True) -> Iterator[Timer]:
    size = max(gpu.attribute("L2_CACHE_SIZE"), 1)
    with gpu.buffer(size) as flush:
        yield Timer(gpu, flush, size, ScanOptions(gpu.identity.target, cache=use_cache))
