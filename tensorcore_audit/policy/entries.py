"""A policy, once read."""

from datetime import date
from enum import Enum
from pathlib import Path

from msgspec import Struct

from tensorcore_audit.model.graph import Claim, Kernel
from tensorcore_audit.policy.selectors import Selectors, kernel_matches


class ExemptKind(Enum):
    """Why work may stay off tensor cores. Each kind has something that the gate verifies."""

    Measured = "measured"
    Shape = "shape"
    Backlog = "backlog"


class Requirement(Struct, frozen=True):
    selectors: Selectors
    atoms: tuple[str, ...]
    line: int | None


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


class Declaration(Struct, frozen=True):
    patterns: tuple[str, ...]
    claim: Claim


class Policy(Struct, frozen=True):
    path: Path | None = None
    requirements: tuple[Requirement, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    declarations: tuple[Declaration, ...] = ()

    @property
    def file(self) -> str | None:
        return str(self.path) if self.path else None

    def declared(self, kernel: Kernel) -> Claim | None:
        return next((each.claim for each in self.declarations if kernel_matches(each.patterns, kernel)), None)
