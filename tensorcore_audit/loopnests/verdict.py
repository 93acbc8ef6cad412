"""What the recognizer answers: a matmul, or a typed rejection."""

from enum import Enum
from typing import NamedTuple

from tensorcore_audit.loopnests.frontend.scalars import Scalar
from tensorcore_audit.model.graph import Location


class MatmulReject(Enum):
    """Why a function is not proved to be a plain matmul. The first that holds is given."""

    NoLoopNest = "NoLoopNest"
    NotTripleNested = "NotTripleNested"
    NoAccumulatingStore = "NoAccumulatingStore"
    NonAffineIndex = "NonAffineIndex"
    NotGemmLayout = "NotGemmLayout"
    OverlappingOperands = "OverlappingOperands"
    SideEffect = "SideEffect"
    NotPlainProduct = "NotPlainProduct"
    NarrowingConversion = "NarrowingConversion"
    Unsupported = "Unsupported"


class Rejected(Exception):
    def __init__(self, reason: MatmulReject, detail: str, row: int) -> None:
        """`row` counts lines of the preprocessed text."""
        super().__init__(detail)
        self.reason, self.detail, self.row = reason, detail, row


class Rejection(NamedTuple):
    reason: MatmulReject
    detail: str
    location: Location

    def __str__(self) -> str:
        return (
            f"not proved to be a plain matmul ({self.reason.name}, line {self.location.line}): {self.detail}"
        )


class Matrix(NamedTuple):
    name: str
    element: Scalar


class Matmul(NamedTuple):
    """Row-major C = A B or C += A B. A size is a number or a parameter's name."""

    a: Matrix
    b: Matrix
    c: Matrix
    m: int | str
    n: int | str
    k: int | str
    adds: bool
    accumulator: Scalar
    launch: tuple[str, ...]  # how a kernel is taken to be launched

    @property
    def sizes(self) -> dict[str, int | str]:
        return {"m": self.m, "n": self.n, "k": self.k}

    @property
    def shape(self) -> str:
        return f"{self.m}×{self.n}×{self.k}"

    @property
    def formula(self) -> str:
        return f"{self.c.name} {'+=' if self.adds else '='} {self.a.name}·{self.b.name}"


class Recognized(NamedTuple):
    name: str
    location: Location
    result: Matmul | Rejection
    runs_on_host: bool
