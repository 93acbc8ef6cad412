"""Checks the timer: against a second run of itself, and against Triton's."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

from benchmarks.corpus import Unavailable
from benchmarks.gpu.job import Job
from benchmarks.gpu.pytorch import cuda_torch
from benchmarks.gpu.racing import gpu_runner, medians_us, shipped_launchers
from benchmarks.table import Finding, judged, not_run
from tensorcore_audit.bench.kinds.matmul import Matmul
from tensorcore_audit.model.dtypes import Dtype

_SHORTEST_US = 50  # Triton does not hide the launch latency, which would dominate below this
# One bound by memory, one by tensor cores and one by CUDA cores; each over 50 µs on Hopper.
_WORKLOADS = {
    "gemv_f16": (Dtype.F16, 1, 16384, 8192),
    "wmma_gemm_f16": (Dtype.F16, 2048, 4096, 2048),
    "tiled_gemm_s8": (Dtype.S8, 2048, 2048, 2048),
}


def _workloads(job: Job) -> dict[str, Matmul]:
    return {name: Matmul(dtype, *map(job.size, sizes)) for name, (dtype, *sizes) in _WORKLOADS.items()}


def agreement(name: str, first: float, second: float, limit: float) -> Finding:
    gap = abs(first - second) / min(first, second)
    return judged(name, f"{first:.1f} and {second:.1f} µs: {gap:.1%}", f"<= {limit:.0%}", gap <= limit)


def _one_run(job: Job) -> dict[str, float]:
    times: dict[str, float] = {}
    with gpu_runner() as runner:
        for name, workload in _workloads(job).items():
            with shipped_launchers(runner, workload, name) as launchers:
                times |= medians_us(runner, launchers)
    return times


def two_runs(job: Job) -> Iterator[Finding]:
    # Two processes in turn, so that the runs share no context, allocation or module.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        first, second = (pool.submit(_one_run, job).result() for _ in range(2))
    for name in first:
        yield agreement(f"two runs of {name}", first[name], second[name], 0.03)


def against_triton(job: Job) -> Iterator[Finding]:
    torch = cuda_torch()
    try:
        do_bench = import_module("triton.testing").do_bench
    except ImportError as error:
        raise Unavailable("Triton is not installed") from error
    # do_bench flushes and records its events on torch's current stream, so that has to be ours.
    with gpu_runner() as runner, torch.cuda.stream(torch.cuda.ExternalStream(runner.gpu.stream.handle)):
        for name, workload in _workloads(job).items():
            with shipped_launchers(runner, workload, name) as launchers:
                ours = medians_us(runner, launchers)[name]
                theirs = 1000 * do_bench(launchers[name], return_mode="median")
            label = f"{name} against do_bench"
            if ours > _SHORTEST_US:
                yield agreement(label, ours, theirs, 0.05)
            else:
                yield not_run(label, f"{ours:.1f} µs is too short to compare")
