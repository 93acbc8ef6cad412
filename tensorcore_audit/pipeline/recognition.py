"""The work of `recognize`. The Struct types are its JSON, field for field."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.binaries.containers.loading import OLDEST_ASSEMBLED
from tensorcore_audit.binaries.scan import SOURCE_SUFFIXES, ScanOptions
from tensorcore_audit.files.writing import write_atomically
from tensorcore_audit.loopnests.emit import Replacement
from tensorcore_audit.loopnests.precision import MatmulPrecision, Resolution, resolve
from tensorcore_audit.loopnests.recognize import recognize
from tensorcore_audit.loopnests.verdict import Matmul, Recognized, Rejection
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import did_you_mean, refusal
from tensorcore_audit.model.targets import Target

_NO_OVERLAP = "distinct parameters do not overlap"


class FunctionRecord(Struct, frozen=True):
    file: str
    name: str
    line: int | None  # of the function, or of the reason for its rejection
    verdict: str
    m: int | str | None = None
    n: int | str | None = None
    k: int | str | None = None
    precision: str | None = None
    primitive: str | None = None  # None also where the launcher chooses
    primitives: list[str] = []
    formula: str | None = None
    accumulates: bool | None = None
    dtypes: dict[str, str] | None = None
    notes: list[str] = []


class EmittedKernel(Struct, frozen=True):
    name: str
    unit: str
    atom: str | None
    instructions: list[str]


class Emitted(Struct, frozen=True):
    file: str
    call: str
    kernels: list[EmittedKernel]
    plan: str


class Recognition(Struct, frozen=True):
    schema: int
    functions: list[FunctionRecord]
    target: str
    emitted: Emitted | None


class Finding(NamedTuple):
    function: Recognized
    resolution: Resolution

    @property
    def record(self) -> FunctionRecord:
        (name, location, result, _), (precision, notes, primitives) = self.function, self.resolution
        if isinstance(result, Rejection):
            where, note = result.location, f"not proved to be a plain matmul: {result.detail}"
            return FunctionRecord(where.file, name, where.line, result.reason.name, notes=[note])
        matrices = {"a": result.a, "b": result.b, "c": result.c}
        given = ", and ".join((_NO_OVERLAP, *result.launch))
        return FunctionRecord(
            location.file,
            name,
            location.line,
            "matmul",
            result.m,
            result.n,
            result.k,
            precision.name if precision else None,
            primitives[0].name if len(primitives) == 1 else None,
            [each.name for each in primitives],
            result.formula,
            result.adds,
            {key: each.element.dtype for key, each in matrices.items()} | {"sum": result.accumulator.dtype},
            [*notes, f"Proved given that {given}."],
        )


def _label(function: Recognized) -> str:
    """Tells overloads apart."""
    return f"{function.name}:{function.location.line}"


def _is_named(function: Recognized, name: str) -> bool:
    return any(f"::{each}".endswith(f"::{name}") for each in (function.name, _label(function)))


def _finding(function: Recognized, precision: MatmulPrecision, target: Target) -> Finding:
    if isinstance(function.result, Rejection):
        return Finding(function, Resolution(None, []))
    return Finding(function, resolve(precision, function.result, target))


def survey(
    files: Sequence[Path], flags: Flags, target: Target, precision: MatmulPrecision, name: str | None
) -> list[Finding]:
    functions: list[Recognized] = []
    for path in dict.fromkeys(files):
        found = recognize(path, flags, target.sm)
        own = [each for each in found if name or each.location.file == str(path)]
        if not own:
            raise refusal(Code.NO_FUNCTIONS, "defines no C or CUDA function", path)
        functions += own
    chosen = [each for each in functions if not name or _is_named(each, name)]
    if not chosen:
        hint = did_you_mean(name or "", [each.name for each in functions])
        raise refusal(Code.BAD_VALUE, f'no function is called "{name}"{hint}')
    return [_finding(each, precision, target) for each in chosen]


def _only_replacement(findings: list[Finding]) -> Replacement:
    matmuls = [each for each in findings if isinstance(each.function.result, Matmul)]
    if len(matmuls) > 1:
        names = ", ".join(_label(each.function) for each in matmuls)
        raise refusal(Code.BAD_VALUE, f"--emit takes one matmul; choose among {names} with --function")
    furthest = max(findings, key=lambda each: each.record.verdict != "NoLoopNest")
    (name, location, result, _), resolution = next(iter(matmuls), furthest)
    if isinstance(result, Rejection):
        raise refusal(Code.NOTHING_TO_EMIT, f"{name} is {result}", result.location.file, result.location.line)
    if not resolution.precision:
        raise refusal(Code.NOTHING_TO_EMIT, "\n".join(resolution.notes), location.file, location.line)
    return Replacement(name, result, resolution)


def replace(findings: list[Finding], path: Path, options: ScanOptions, *, force: bool) -> Emitted:
    """The file is written only once its kernels have compiled and scanned as they should."""
    replacement = _only_replacement(findings)
    if options.target and options.target.sm < OLDEST_ASSEMBLED:
        raise refusal(
            Code.MISSING_TOOL, f"CUDA 13 cannot compile for {options.target}, so the kernel cannot be checked"
        )
    if path.suffix.lower() not in SOURCE_SUFFIXES:
        raise refusal(Code.BAD_VALUE, "--emit writes CUDA source; give a name that ends in .cu", path)
    if path.exists() and any(path.samefile(each.function.location.file) for each in findings):
        raise refusal(Code.UNWRITABLE, "this is the source being read; emit to another file", path)
    if (path.exists() or path.is_symlink()) and not force:
        raise refusal(Code.UNWRITABLE, "exists; pass --force to overwrite it", path)
    kernels = [
        EmittedKernel(code.symbol, code.unit, code.atom, list(code.evidence))
        for code in replacement.verified(options)
    ]
    write_atomically(path, replacement.source())
    return Emitted(str(path), replacement.call, kernels, replacement.plan_entry(path))
