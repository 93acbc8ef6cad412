"""What placement gives the policy to judge."""

from typing import Literal

from msgspec import Struct

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.units import UnitName

Basis = Literal["counter", "sass", "declared", "name", "rule"]
STRONGEST_FIRST: tuple[Basis, ...] = ("counter", "sass", "declared", "name", "rule")
OFF_TENSOR_CORES: tuple[UnitName, ...] = ("cuda_core", "unknown")


class Placement(Struct, frozen=True):
    unit: UnitName
    basis: Basis | None = None
    atoms: tuple[str, ...] = ()
    cause: Cause | None = None
    evidence: tuple[str, ...] = ()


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

    @property
    def offending_kernels(self) -> list[Kernel]:
        """The kernels to blame: those off tensor cores, else the matrix kernels, else all."""
        for units in (OFF_TENSOR_CORES, ("tensor_core",)):
            if found := [each.kernel for each in self.kernels if each.placement.unit in units]:
                return found
        return [each.kernel for each in self.kernels]
