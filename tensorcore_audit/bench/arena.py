"""Runs one contest: checks every contender against numpy, then times them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import date
from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

import numpy as np

from tensorcore_audit.bench.contenders import Contender
from tensorcore_audit.bench.cublaslt import CublasLt, open_cublaslt
from tensorcore_audit.bench.device import Gpu, Run
from tensorcore_audit.bench.problem import STORAGE, Problem, mismatch, operands
from tensorcore_audit.bench.schedule import Fixture
from tensorcore_audit.bench.timer import METHOD, Timer, open_timer
from tensorcore_audit.model.launching import geometry
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy.evidence import Contest, Setup, Timing
from tensorcore_audit.version import __version__

_POISON = 0xFF  # NaN in every float type, so that an output that is never written shows


class WrongResult(Exception):
    """A contender cannot run this shape or computes something else, so the contest yields no evidence."""


class Entrant(NamedTuple):
    name: str
    run: Run
    computes_in: str
    out: str


def _installed(*distributions: str) -> dict[str, str]:
    found = {}
    for name in distributions:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


class Arena:
    def __init__(self, gpu: Gpu, timer: Timer, blas: CublasLt | None) -> None:
        self.gpu, self.timer, self.blas = gpu, timer, blas
        libraries = {"tensorcore-audit": __version__, **_installed("pycuda", "nvidia-cuda-nvrtc")}
        libraries["cublasLt"] = blas.version if blas else "not installed"
        self._setup = Setup(str(date.today()), gpu.driver_version, libraries, METHOD)

    def _entrant(self, contender: Contender, problem: Problem, pointers: dict[str, int]) -> Entrant:
        launch = contender.launch
        try:
            sizes = geometry(launch, *problem[1:])
        except ValueError as error:
            raise WrongResult(f"{contender.name} cannot be launched: {error}") from error
        matrices = pointers | {"b": pointers[launch.b_layout]}
        run = self.gpu.prepare(contender.cubin, contender.code.symbol, contender.parameters, sizes, matrices)
        return Entrant(
            contender.name, run, "tf32" if contender.uses_tf32 else problem.dtype, launch.out or problem.out
        )

    def _check(self, entrants: Sequence[Entrant], problem: Problem, pointers: dict[str, int]) -> None:
        """Leaves the ordinary random operands on the device, to be timed on."""
        shape = (problem.batch, problem.m, problem.n)
        for small in (True, False):
            given = operands(problem, small=small)
            for name, array in (("a", given.a), ("nk", given.b), ("kn", given.b.transpose(0, 2, 1))):
                if name in pointers:
                    self.gpu.upload(pointers[name], array)
            for name, run, computes_in, out in entrants:
                self.gpu.fill(pointers["c"], _POISON, int(np.prod(shape)) * np.dtype(STORAGE[out]).itemsize)
                try:
                    run()
                    result = self.gpu.download(pointers["c"], shape, STORAGE[out])
                except self.gpu.driver.Error as error:
                    raise refusal(
                        "gpu-fault", f"{name} failed at {problem.m}×{problem.n}×{problem.k}: {error}"
                    ) from error
                if wrong := mismatch(result, given, computes_in, out):
                    raise WrongResult(f"{name} is wrong: {wrong}")

    @contextmanager
    def checked(
        self, problem: Problem, *sides: tuple[Sequence[Contender], bool | None]
    ) -> Iterator[list[dict[str, Run]]]:
        """Each side is its kernels, and whether cuBLASLt's tensor-core or FMA algorithms or neither join them."""
        dtype, m, n, k, batch = problem
        contenders = [each for side, _ in sides for each in side]
        widest = max(
            np.dtype(STORAGE[out]).itemsize
            for out in (problem.out, *filter(None, (each.launch.out for each in contenders)))
        )
        item = np.dtype(STORAGE[dtype]).itemsize
        layouts = {"nk", *(each.launch.b_layout for each in contenders)}
        sizes = {"a": m * k * item, "c": m * n * widest} | dict.fromkeys(layouts, n * k * item)
        self.gpu.require_memory(sum(sizes.values()) * batch, f"{m}×{n}×{k}")
        with ExitStack() as stack:
            pointers = {
                name: stack.enter_context(self.gpu.buffer(size * batch)) for name, size in sizes.items()
            }
            pointers["b"], entrants = pointers["nk"], list[list[Entrant]]()
            for side, tensor in sides:
                entrants.append([self._entrant(each, problem, pointers) for each in side])
                runs = (
                    self.blas.algorithms(stack, problem, pointers, tensor=tensor)
                    if self.blas and tensor is not None
                    else []
                )
                label, precision = (
                    ("tensor", "tf32" if dtype == "f32" else dtype) if tensor else ("FMA", dtype)
                )
                entrants[-1] += [
                    Entrant(f"cuBLASLt {label} #{rank}", run, precision, problem.out)
                    for rank, run in enumerate(runs, 1)
                ]
            self._check([each for side in entrants for each in side], problem, pointers)
            yield [_by_name(side) for side in entrants]

    def contest(self, fixture: Fixture, m: int) -> Contest:
        subject = fixture.subject
        ours, theirs = (
            [each for each in side if m <= (each.max_rows or m)]
            for side in (fixture.cuda_core, fixture.tensor_core)
        )
        problem = Problem(subject.dtype, m, subject.n, subject.k, subject.batch)
        with self.checked(problem, (ours, False if fixture.stand_in else None), (theirs, True)) as sides:
            scalar, tensor = ([Timing(*each) for each in side.items()] for side in self.timer.race(*sides))
        return Contest(fixture.site, subject, m, fixture.stand_in, scalar, tensor, self._setup)


def _by_name(entrants: list[Entrant]) -> dict[str, Run]:
    """A plan may give its kernel the name of one of ours."""
    runs: dict[str, Run] = {}
    for entrant in entrants:
        runs[f"{entrant.name} (plan)" if entrant.name in runs else entrant.name] = entrant.run
    return runs


@contextmanager
def open_arena(gpu: Gpu, *, use_cache: bool = True) -> Iterator[Arena]:
    with open_timer(gpu, use_cache=use_cache) as timer, open_cublaslt(gpu) as blas:
        yield Arena(gpu, timer, blas)
