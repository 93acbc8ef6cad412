"""What scanning a compiled kernel finds."""

from msgspec import Struct

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.units import UnitName


class MachineCode(Struct, frozen=True):
    file: str
    symbol: str
    name: str
    arch: str | None
    unit: UnitName
    atom: str | None = None
    atoms: tuple[str, ...] = ()  # the most frequent first
    built_for: int | None = None  # the SM number that the source was compiled for
    emulated: tuple[str, ...] = ()  # atoms that the PTX asks for and the SASS does not run
    mixed_paths: bool = False  # repeats one of `findings`, for readers of the JSON
    cause: Cause | None = None  # why the unit is unknown
    evidence: tuple[str, ...] = ()  # the deciding instructions, or what stopped the scan
    digest: str = ""
    is_empty: bool = False  # it touches no memory, as when all of its body was compiled out
    findings: tuple[str, ...] = ()  # codes
    notes: tuple[str, ...] = ()  # one for each finding, reading on from the kernel's name

    @property
    def noted_findings(self) -> list[tuple[Code, str]]:
        return list(zip(map(Code, self.findings), self.notes, strict=True))


class Scan(Struct, frozen=True):
    schema: int
    kernels: list[MachineCode]
