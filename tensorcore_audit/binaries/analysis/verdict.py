"""The unit of one kernel, with its calls followed."""

import hashlib
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.binaries.analysis.facts import ScannedKernel, with_findings
from tensorcore_audit.binaries.analysis.sass import Summary
from tensorcore_audit.binaries.containers.cubin import RUNTIME, Cubin, Function
from tensorcore_audit.binaries.decoding import atoms
from tensorcore_audit.binaries.decoding.vocabulary import Role
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.symbols import demangle


class ScannedFunction(NamedTuple):
    summary: Summary
    callees: frozenset[str]
    subroutines: tuple[str, ...]
    is_debug_build: bool
    calls_pointer: bool


def scanned_function(function: Function, summary: Summary, cubin: Cubin) -> ScannedFunction:
    # In a linked program, whatever a pointer may call is placed behind the kernel.
    calls_pointer = (summary.has(Role.POINTER_CALL) and not function.subroutines) or (
        summary.has(Role.ABSOLUTE_POINTER_CALL) and not cubin.points_only_to_runtime
    )
    return ScannedFunction(
        summary, function.callees, function.subroutines, cubin.is_debug_build, calls_pointer
    )


class _Reach(NamedTuple):
    """What a kernel may run."""

    callees: list[str]
    functions: dict[str, ScannedFunction]  # the kernel, and those of its callees that are at hand


def _reach(symbol: str, own: dict[str, ScannedFunction], linked: dict[str, ScannedFunction]) -> _Reach:
    names, functions = [symbol], {}
    for name in names:
        if function := own.get(name) or linked.get(name):
            functions[name] = function
            names += sorted(function.callees.difference(names))
    return _Reach(names[1:], functions)


def _may_sum_across_calls(functions: Collection[ScannedFunction]) -> bool:
    repeats = any(each.summary.calls_repeatedly for each in functions)
    return repeats and any(each.summary.multiplies for each in functions)


def _obstacle(reach: _Reach) -> tuple[Cause, str] | None:
    """Why multiply-accumulate work could have been missed: a cause and its evidence."""
    functions = reach.functions.values()
    called = [name for name in reach.callees if not RUNTIME.fullmatch(name)]
    if any(each.is_debug_build for each in functions):
        return Cause.DEBUG_BUILD, "it was built with -G, which hides where values come from"
    if missing := [name for name in called if name not in reach.functions]:
        return Cause.OPAQUE_CALL, f"it calls {demangle(missing[0])}, which is not in this file"
    if any(each.calls_pointer for each in functions):
        return Cause.OPAQUE_CALL, "it calls a function through a pointer"
    called += [name for each in functions for name in each.subroutines]
    if called and _may_sum_across_calls(functions):
        why = f"values are not followed through {demangle(called[0])}, which is not inlined"
        return Cause.OPAQUE_CALL, why
    return None


def _atoms_by_frequency(opcodes: Counter[str]) -> tuple[str, ...]:
    counts = Counter[str]()
    for opcode, count in sorted(opcodes.items()):
        counts[str(atoms.sass_atom(opcode))] += count
    return tuple(atom for atom, _ in counts.most_common())


def _scalar_evidence(symbol: str, reach: _Reach) -> list[str]:
    evidence = []
    for name, function in reach.functions.items():
        if accumulation := function.summary.accumulation:
            where = "" if name == symbol else f", in {demangle(name)}"
            evidence.append(accumulation + where)
    return evidence


def _with_unit(code: MachineCode, reach: _Reach, opcodes: Counter[str]) -> MachineCode:
    scalar = _scalar_evidence(code.symbol, reach)
    if opcodes:
        found = _atoms_by_frequency(opcodes)
        matrix = [f"{count} × {opcode}" for opcode, count in opcodes.most_common()]
        return structs.replace(
            code, unit="tensor_core", atom=found[0], atoms=found, evidence=(*matrix, *scalar)
        )
    if scalar or code.emulated:
        return structs.replace(code, unit="cuda_core", evidence=tuple(scalar))
    if obstacle := _obstacle(reach):
        cause, why = obstacle
        return structs.replace(code, cause=cause, evidence=(why,))
    is_empty = not any(
        each.summary.has(Role.LOAD, Role.STORE, Role.ATOMIC) for each in reach.functions.values()
    )
    why = "no matrix instruction, and no sum of products of loaded values"
    return structs.replace(code, unit="memory", is_empty=is_empty, evidence=(why,))


def decide(
    code: MachineCode, own: dict[str, ScannedFunction], linked: dict[str, ScannedFunction], asked: set[str]
) -> MachineCode:
    """`own` is the kernel's cubin, `linked` every cubin of its architecture, `asked` its PTX's atoms."""
    reach = _reach(code.symbol, own, linked)
    summaries = [function.summary for function in reach.functions.values()]
    opcodes = sum((each.opcodes for each in summaries), Counter[str]())
    digest = hashlib.sha256("".join(each.digest for each in summaries).encode()).hexdigest()
    code = structs.replace(code, emulated=atoms.emulated(asked, list(opcodes)), digest=digest)
    return with_findings(ScannedKernel(_with_unit(code, reach, opcodes), summaries))
