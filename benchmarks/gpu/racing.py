"""Times shipped kernels by name, after checking them against numpy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from tensorcore_audit.bench.arena import Arena, open_arena
from tensorcore_audit.bench.contenders import Builder
from tensorcore_audit.bench.device import Run, open_gpu
from tensorcore_audit.bench.problem import Problem
from tensorcore_audit.policy.statistics import estimate


@contextmanager
def gpu_arena() -> Iterator[Arena]:
    with open_gpu() as gpu, open_arena(gpu) as arena:
        yield arena


@contextmanager
def checked_runs(
    arena: Arena, problem: Problem, *kernels: str, cublaslt: bool = False
) -> Iterator[dict[str, Run]]:
    """With `cublaslt`, its tensor-core algorithms join the kernels."""
    builder = Builder(arena.gpu.identity.target, use_cache=True)
    with arena.checked(problem, ([builder.shipped(name) for name in kernels], cublaslt or None)) as (runs,):
        yield runs


def medians_us(arena: Arena, runs: Mapping[str, Run]) -> dict[str, float]:
    """Each is a side of its own, so that the timer drops none for being slow."""
    sides = arena.timer.race(*({name: run} for name, run in runs.items()))
    return {name: estimate(samples).median for side in sides for name, samples in side.items()}
