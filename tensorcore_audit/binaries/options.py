"""How to scan."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.model.targets import Target


@dataclass(frozen=True)
class ScanOptions:
    target: Target | None = None
    flags: Flags = field(default_factory=Flags)
    cache: bool = True
    progress: Callable[[str, float], None] | None = None
