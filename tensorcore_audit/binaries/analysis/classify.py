"""The unit of every kernel in a set of device images, with calls followed."""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.binaries.analysis.sass import Summary, summarise
from tensorcore_audit.binaries.compiling import compiler
from tensorcore_audit.binaries.containers.cubin import OLDEST_DECODED, RUNTIME, Cubin, Function, read_cubin
from tensorcore_audit.binaries.containers.loading import Choice
from tensorcore_audit.binaries.decoding import atoms
from tensorcore_audit.binaries.decoding.vocabulary import Role, Vocabulary
from tensorcore_audit.model import limits
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.symbols import demangle

_BATCH_BYTES = 96 * limits.MIB  # of cubins in memory at once

_vocabulary = cache(Vocabulary)


class _Loaded(NamedTuple):
    arch: str
    cubin: Cubin
    requested: dict[str, set[str]]


class _Function(NamedTuple):
    summary: Summary
    callees: frozenset[str]
    subroutines: tuple[str, ...]
    is_debug_build: bool
    calls_pointer: bool


def _function(function: Function, summary: Summary, cubin: Cubin) -> _Function:
    # In a linked program, whatever a pointer may call is placed behind the kernel.
    calls_pointer = (summary.has(Role.POINTER_CALL) and not function.subroutines) or (
        summary.has(Role.ABSOLUTE_POINTER_CALL) and not cubin.points_only_to_runtime
    )
    return _Function(summary, function.callees, function.subroutines, cubin.is_debug_build, calls_pointer)


def sm_of(arch: str) -> int:
    return int(arch.removeprefix("sm_").rstrip("af"))


def _load(choice: Choice) -> _Loaded:
    ptx = bytes(choice.ptx.load()).rstrip(b"\0") if choice.ptx else b""
    is_ptx = choice.image.kind == "ptx"
    cubin = read_cubin(
        memoryview(compiler.assemble(ptx, choice.arch)) if is_ptx else choice.image.load(), sm_of(choice.arch)
    )
    built_for = choice.image.sm if is_ptx else cubin.built_for or choice.image.sm
    return _Loaded(
        choice.arch, cubin._replace(built_for=built_for), atoms.requested_atoms(ptx.decode(errors="replace"))
    )


def _batches(choices: list[Choice]) -> Iterator[list[Choice]]:
    by_sm = defaultdict(list)
    for choice in choices:
        by_sm[sm_of(choice.arch)].append(choice)
    for _, same in sorted(by_sm.items()):
        batch, size = [], 0
        for choice in same:
            batch.append(choice)
            size += choice.image.size
            if size > _BATCH_BYTES or choice is same[-1]:
                yield batch
                batch, size = [], 0


def _obstacle(names: list[str], parts: dict[str, _Function]) -> tuple[Cause, str] | None:
    """Why multiply-accumulate work could have been missed: a cause and its evidence."""
    functions = parts.values()
    called = [name for name in names[1:] if not RUNTIME.fullmatch(name)]
    if any(each.is_debug_build for each in functions):
        return Cause.DEBUG_BUILD, "it was built with -G, which hides where values come from"
    if missing := [name for name in called if name not in parts]:
        return Cause.OPAQUE_CALL, f"it calls {demangle(missing[0])}, which is not in this file"
    if any(each.calls_pointer for each in functions):
        return Cause.OPAQUE_CALL, "it calls a function through a pointer"
    called += [name for each in functions for name in each.subroutines]
    repeats = any(each.summary.calls_repeatedly for each in functions)
    if called and repeats and any(each.summary.multiplies for each in functions):
        return (
            Cause.OPAQUE_CALL,
            f"values are not followed through {demangle(called[0])}, which is not inlined",
        )
    return None


def _decide(
    code: MachineCode, own: dict[str, _Function], linked: dict[str, _Function], asked: set[str]
) -> MachineCode:
    names = [code.symbol]
    for name in names:
        function = own.get(name) or linked.get(name)
        names += sorted(function.callees.difference(names)) if function else []
    parts = {name: function for name in names if (function := own.get(name) or linked.get(name))}
    summaries = [part.summary for part in parts.values()]
    opcodes = sum((each.opcodes for each in summaries), Counter[str]())
    counts = Counter[str]()
    for opcode, count in sorted(opcodes.items()):
        counts[str(atoms.sass_atom(opcode))] += count
    found = tuple(atom for atom, _ in counts.most_common())
    scalar = [
        summary.accumulation + ("" if name == code.symbol else f", in {demangle(name)}")
        for name, summary in zip(parts, summaries, strict=True)
        if summary.accumulation
    ]
    evidence = [*(f"{count} × {opcode}" for opcode, count in opcodes.most_common()), *scalar]
    emulated = atoms.emulated(asked, list(opcodes))
    if found:
        code = structs.replace(code, unit="tensor_core", atom=found[0], atoms=found, mixed_paths=bool(scalar))
    elif scalar or emulated:
        code = structs.replace(code, unit="cuda_core")
    elif obstacle := _obstacle(names, parts):
        code, evidence = structs.replace(code, cause=obstacle[0]), [obstacle[1]]
    else:
        is_empty = not any(each.has(Role.LOAD, Role.STORE, Role.ATOMIC) for each in summaries)
        code = structs.replace(code, unit="memory", is_empty=is_empty)
        evidence = ["no matrix instruction, and no sum of products of loaded values"]
    digest = hashlib.sha256("".join(each.digest for each in summaries).encode()).hexdigest()
    return structs.replace(code, emulated=emulated, evidence=tuple(evidence), digest=digest)


def classify(choices: list[Choice], progress: Callable[[float], None]) -> list[MachineCode]:
    """Raises DamagedBinary. A kernel that several cubins repeat is listed once for each verdict."""
    kernels: list[tuple[MachineCode, dict[str, _Function], set[str]]] = []
    linked: dict[str | None, dict[str, _Function]] = defaultdict(dict)
    done = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for batch in _batches(choices):
            images, sm = list(pool.map(_load, batch)), sm_of(batch[0].arch)
            functions = [function for image in images for function in image.cubin.functions]
            summaries = iter(summarise(functions, _vocabulary(sm), pool) if sm >= OLDEST_DECODED else ())
            for arch, cubin, requested in images:
                pairs = zip(cubin.functions, summaries, strict=False)
                own = {function.symbol: _function(function, summary, cubin) for function, summary in pairs}
                linked[arch] |= own
                for symbol in (function.symbol for function in cubin.functions if function.is_kernel):
                    code = MachineCode(
                        "", symbol, demangle(symbol), arch, "unknown", built_for=cubin.built_for
                    )
                    kernels.append((code, own, requested.get(symbol, set())))
            done += len(batch)
            progress(done / len(choices))
    too_old = f"code older than sm_{OLDEST_DECODED} has no tensor cores, and is not decoded"
    decided = (
        _decide(code, own, linked[code.arch], asked)
        if own
        else structs.replace(code, cause=Cause.NO_TENSOR_CORES, evidence=(too_old,))
        for code, own, asked in kernels
    )
    return list({(code.symbol, code.arch, code.unit, code.atoms): code for code in decided}.values())
