"""What placement gives the policy to judge."""

from math import fsum
from typing import Literal, NamedTuple

from msgspec import Struct

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.units import Atom, UnitName

Basis = Literal["counter", "sass", "declared", "name", "rule"]
STRONGEST_FIRST: tuple[Basis, ...] = ("counter", "sass", "declared", "name", "rule")
OFF_TENSOR_CORES: tuple[UnitName, ...] = ("cuda_core", "unknown")


class Placement(Struct, frozen=True):
    unit: UnitName
    basis: Basis | None = None
    atoms: tuple[str, ...] = ()
    cause: Cause | Code | None = None  # a code is advice that a requirement denies
    evidence: tuple[str, ...] = ()
    is_unfused: bool = False  # attention that is predicted to run as plain matmuls


class Advice(NamedTuple):
    code: Code
    message: str


class Price(Struct, frozen=True):
    """Over all of an op's calls."""

    estimated_us: float | None = None
    healthy_us: float | None = None
    lost_us: float | None = None  # None: nothing bounds it
    error_pct: tuple[float, float] | None = None  # of the estimate: the median and the 90th percentile
    fitted_on: str | None = None


class PlacedKernel(Struct, frozen=True):
    kernel: Kernel
    placement: Placement


class Route(Struct, frozen=True):
    """An op's placement over some of its rows; None where the rows are not known."""

    rows: Rows | None
    placement: Placement


class PlacedOp(Struct, frozen=True):
    graph: Graph
    op: Op
    kernels: tuple[PlacedKernel, ...]
    routes: tuple[Route, ...]
    advice: tuple[Advice, ...] = ()

    @property
    def time_us(self) -> float | None:
        times = [each.kernel.time_us for each in self.kernels if each.kernel.time_us is not None]
        return fsum(times) if times else self.op.time_us

    @property
    def all_advice(self) -> list[tuple[str, str]]:
        """Its own codes and messages, and those of its whole input."""
        return [*self.advice, *((each.code, each.message) for each in self.graph.problems)]

    def operands(self, placement: Placement) -> set[str] | None:
        """What is multiplied there; None where that is not known."""
        own = self.op.dtype and self.op.dtype.on_tensor_cores
        if placement.is_unfused and own in HALF_PRECISION:
            own = Dtype.TF32
        kernels = [each.placement for each in self.kernels if each.placement.unit == "tensor_core"]
        by_kernel = [{name for atom in each.atoms for name in Atom.parse(atom).dtypes} for each in kernels]
        if by_kernel and all(by_kernel):
            return set().union(*by_kernel)
        return {str(own)}.union(*by_kernel) if own and not self.op.is_dtype_guessed else None

    @property
    def offending_kernels(self) -> list[Kernel]:
        """The kernels to blame: those off tensor cores, else the matrix kernels, else all."""
        for units in (OFF_TENSOR_CORES, ("tensor_core",)):
            if found := [each.kernel for each in self.kernels if each.placement.unit in units]:
                return found
        return [each.kernel for each in self.kernels]
