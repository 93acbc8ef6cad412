"""A policy, once read."""

from datetime import date
from enum import Enum
from pathlib import Path

from msgspec import Struct

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Claim
from tensorcore_audit.model.problems import counted
from tensorcore_audit.policy.matching.selectors import Selectors

FILE_NAME = "exemptions.toml"
LIKENESSES = ("linear", "matmul", "attention", "memory")


class ExemptKind(Enum):
    """Why work may stay off tensor cores. Each kind has something that the gate verifies."""

    Measured = "measured"
    Shape = "shape"
    Backlog = "backlog"


class Requirement(Struct, frozen=True):
    selectors: Selectors
    atoms: tuple[str, ...]
    line: int | None
    operands: tuple[str, ...] = ()
    deny: tuple[Code, ...] = ()
    is_site_unknown: bool = False  # its `sites` were set aside, for an input that has none


class Exemption(Struct, frozen=True):
    position: int  # among the file's [[exempt]] entries
    kind: ExemptKind
    selectors: Selectors
    reason: str
    line: int | None = None
    max_count: int | None = None
    evidence: tuple[Path, ...] = ()
    tolerance: float = 0.0
    expires: date | None = None
    ticket: str | None = None
    max_flops: float | None = None

    @property
    def caps(self) -> str:
        calls = [counted(self.max_count, "call")] if self.max_count else []
        return " and ".join(calls + ([f"{self.max_flops:.3g} FLOPs"] if self.max_flops else []))

    @property
    def is_capped(self) -> bool:
        return self.max_count is not None or self.max_flops is not None


class Declaration(Struct, frozen=True):
    patterns: tuple[str, ...]
    claim: Claim


class CustomOp(Struct, frozen=True):
    patterns: tuple[str, ...]
    like: str


class Budget(Struct, frozen=True):
    tolerate_pct: float | None = None
    max_lost_pct: float | None = None
    line: int | None = None


class Policy(Struct, frozen=True):
    path: Path | None = None
    requirements: tuple[Requirement, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    budget: Budget = Budget()
    stored: bytes | None = None  # the file as it was read; None where it does not exist yet
    customs: tuple[CustomOp, ...] = ()

    @property
    def file(self) -> str | None:
        return str(self.path) if self.path else None

    @property
    def folder(self) -> Path:
        return self.path.parent if self.path else Path()
