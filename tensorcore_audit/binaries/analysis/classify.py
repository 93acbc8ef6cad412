"""Loads and decodes device images in batches, and gives each kernel its verdict."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.binaries.analysis.sass import summarise
from tensorcore_audit.binaries.analysis.verdict import ScannedFunction, decide, scanned_function
from tensorcore_audit.binaries.compiling import compiler
from tensorcore_audit.binaries.containers.cubin import OLDEST_DECODED, Cubin, read_cubin
from tensorcore_audit.binaries.containers.loading import Choice
from tensorcore_audit.binaries.decoding import atoms
from tensorcore_audit.binaries.decoding.vocabulary import Vocabulary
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


def classify(choices: list[Choice], progress: Callable[[float], None]) -> list[MachineCode]:
    """Raises DamagedBinary. A kernel that several cubins repeat is listed once for each verdict."""
    kernels: list[tuple[MachineCode, dict[str, ScannedFunction], set[str]]] = []
    linked: dict[str | None, dict[str, ScannedFunction]] = defaultdict(dict)
    done = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for batch in _batches(choices):
            images, sm = list(pool.map(_load, batch)), sm_of(batch[0].arch)
            functions = [function for image in images for function in image.cubin.functions]
            summaries = iter(summarise(functions, _vocabulary(sm), pool) if sm >= OLDEST_DECODED else ())
            for arch, cubin, requested in images:
                pairs = zip(cubin.functions, summaries, strict=False)
                own = {
                    function.symbol: scanned_function(function, summary, cubin) for function, summary in pairs
                }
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
        decide(code, own, linked[code.arch], asked)
        if own
        else structs.replace(code, cause=Cause.NO_TENSOR_CORES, evidence=(too_old,))
        for code, own, asked in kernels
    )
    return list({(code.symbol, code.arch, code.unit, code.atoms): code for code in decided}.values())
