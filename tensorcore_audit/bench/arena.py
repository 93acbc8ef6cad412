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
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.launching import geometry
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.policy.evidence import Contest, Setup, Timing
from tensorcore_audit.version import __version__

_SPARE_ROWS = 256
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
            for value, size in zip(sizes.args, contender.parameters, strict=True):
                if isinstance(value, int) and value.bit_length() >= size * 8:
                    raise ValueError(f"the argument {value} does not fit {size} bytes")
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
                        Code.GPU_FAULT, f"{name} failed at {problem.m}×{problem.n}×{problem.k}: {error}"
                    ) from error
                if wrong := mismatch(result, given, computes_in, out):
                    raise WrongResult(f"{name} is wrong: {wrong}")

    @contextmanager
    def checked(
        self, problem: Problem, *sides: tuple[Sequence[Contender], bool | None]
    ) -> Iterator[list[dict[str, Run]]]:
        """A side is its kernels, and which of cuBLASLt's join them: tensor-core, FMA, or None."""
        dtype, m, n, k, batch = problem
        contenders = [each for side, _ in sides for each in side]
        widest = max(
            np.dtype(STORAGE[out]).itemsize
            for out in (problem.out, *filter(None, (each.launch.out for each in contenders)))
        )
        item = np.dtype(STORAGE[dtype]).itemsize
        layouts = {"nk", *(each.launch.b_layout for each in contenders)}
        # A rival written for whole tiles may touch rows beyond m.
        rows = m + _SPARE_ROWS * any(each.may_fail_at(m) for each in contenders)
        sizes = {"a": rows * k * item, "c": rows * n * widest} | dict.fromkeys(layouts, n * k * item)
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
            yield [{each.name: each.run for each in side} for side in entrants]

    def _is_unfit(self, rival: Contender, problem: Problem) -> bool:
        try:
            with self.checked(problem, ([rival], None)):
                return False
        except WrongResult:
            return True

    def contest(self, fixture: Fixture, m: int) -> Contest:
        subject = fixture.subject
        problem = Problem(subject.dtype, m, subject.n, subject.k, subject.batch)
        unfit = [
            each for each in fixture.tensor_core if each.may_fail_at(m) and self._is_unfit(each, problem)
        ]
        ours, theirs = (
            _named_apart([each for each in side if m <= (each.max_rows or m) and each not in unfit])
            for side in (fixture.cuda_core, fixture.tensor_core)
        )
        with self.checked(problem, (ours, False if fixture.stand_in else None), (theirs, True)) as sides:
            scalar, tensor = self.timer.race(*sides)
        digests = {each.name: each.digest for each in theirs}
        return Contest(
            fixture.site,
            subject,
            m,
            fixture.stand_in,
            [Timing(name, samples) for name, samples in scalar.items()],
            [Timing(name, samples, digests.get(name)) for name, samples in tensor.items()],
            self._setup,
            [each.digest or each.name for each in unfit],
        )


def _named_apart(contenders: list[Contender]) -> list[Contender]:
    """A plan may give its kernel the name of one of ours."""
    named: dict[str, Contender] = {}
    for each in contenders:
        name = f"{each.name} ({(each.digest or '')[:8]})" if each.name in named else each.name
        named[name] = each._replace(name=name)
    return list(named.values())


@contextmanager
def open_arena(gpu: Gpu, *, use_cache: bool = True) -> Iterator[Arena]:
    with open_timer(gpu, use_cache=use_cache) as timer, open_cublaslt(gpu) as blas:
        yield Arena(gpu, timer, blas)
