"""Every shipped kernel against numpy."""

from collections.abc import Iterator, Sequence

from benchmarks.gpu.job import Job
from benchmarks.table import Finding, judged, not_run
from tensorcore_audit.bench.catalog import catalog
from tensorcore_audit.bench.checking import WrongResult
from tensorcore_audit.bench.contenders import ContenderBuilder
from tensorcore_audit.bench.device import open_gpu
from tensorcore_audit.bench.kinds.matmul import Matmul
from tensorcore_audit.bench.libraries import Libraries
from tensorcore_audit.bench.preparing import Side, checked_launchers

# m, n, k and batch: the smallest, ragged in every axis, whole tiles, and several tiles with a remainder.
_EDGES = ((1, 1, 1, 1), (3, 5, 7, 2), (17, 33, 70, 1), (16, 128, 256, 2), (130, 131, 136, 1))
_LARGE = ((1, 4096, 4096), (9, 1000, 4099), (512, 512, 1024))


def _compare(name: str, shapes: Sequence[tuple[int, ...]]) -> Iterator[Finding]:
    with open_gpu() as gpu:
        builder = ContenderBuilder(gpu.identity.target, use_cache=True)
        right = 0
        for kernel, entry in catalog().items():
            if entry.kind != Matmul.name:
                yield not_run(kernel, f"this check has no shapes for a {entry.kind}")
                continue
            if not entry.runs_on(builder.target):
                yield not_run(kernel, f"{builder.target} has no tensor cores for {entry.dtype}")
                continue
            side = Side([builder.shipped(kernel)])
            try:
                for shape in shapes:
                    with checked_launchers(gpu, Libraries({}), Matmul(entry.dtype, *shape), side):
                        pass
            except WrongResult as error:
                yield judged(f"{kernel} at {'×'.join(map(str, shape))}", str(error), "matches numpy", False)
            else:
                right += 1
        result = f"{right} of {len(catalog())} kernels, {len(shapes)} shapes each"
        yield judged(name, result, "all", right == len(catalog()))


def match_numpy(job: Job) -> Iterator[Finding]:
    return _compare("kernels match numpy", [*_EDGES, *(tuple(map(job.size, shape)) for shape in _LARGE)])


def edge_shapes(_: Job) -> Iterator[Finding]:
    """Small enough to run under the sanitizer."""
    return _compare("kernels match numpy at the edges", _EDGES)
