"""The functions of a cubin."""

import re
import struct
from collections import defaultdict
from typing import NamedTuple

from tensorcore_audit.binaries.containers.elf import DamagedBinary, Elf, FunctionSymbol

INSTRUCTION_BYTES = 16
_SIZED_ATTRIBUTE, _PARAMETER_INFO = 4, 0x17
OLDEST_DECODED = 70  # earlier encodings differ, and have no tensor cores
# Supplied by the compiler, the driver or the device runtime.
RUNTIME = re.compile(r"vprintf|__assert_?fail|malloc|free|_*cuda\w+|cnp\w+|__(nv|internal|syscall)\w+")
# Their many multiply-adds serve one division, root or sine.
_ARITHMETIC = re.compile(
    r"__cuda_sm\w+?_(?:d?(?:div|rem|r?sqrt)|(?:dbl)?rcp)_\w+|__internal_(?:trig|accurate|lgamma)\w+"
)


class Function(NamedTuple):
    symbol: str
    is_kernel: bool
    code: memoryview  # with any subroutines that the assembler placed behind it
    callees: frozenset[str]
    subroutines: tuple[str, ...]  # those of them that the user wrote


class Cubin(NamedTuple):
    functions: list[Function]
    built_for: int | None
    is_debug_build: bool
    points_only_to_runtime: bool  # so a call to an absolute address in a register is printf or the like


def _virtual_architecture(cubin: Elf) -> int | None:
    if cubin.abi_version < 8:
        return cubin.flags >> 16 & 0xFF or None
    notes = (cubin.contents(index) for index in cubin.named(".note.nv.cuinfo"))
    return next((int.from_bytes(note[26:28], "little") for note in notes), None) or None


def parameter_sizes(data: memoryview, symbol: str) -> list[int] | None:
    """The bytes of each parameter of a kernel; None if the cubin does not hold it."""
    cubin, sizes = Elf(data), {}
    found = [index for index, name in cubin.named(".nv.info.").items() if name == f".nv.info.{symbol}"]
    info, offset = bytes(cubin.contents(found[0])) if found else b"", 0
    while offset + 4 <= len(info):
        form, attribute, length = struct.unpack_from("<BBH", info, offset)
        if attribute == _PARAMETER_INFO:
            ordinal, packed = struct.unpack_from("<4xH2xI", info, offset + 4)
            sizes[ordinal] = packed >> 18
        offset += 4 + (length if form == _SIZED_ATTRIBUTE else 0)
    return [size for _, size in sorted(sizes.items())] if found else None


def _own_name(subroutine: FunctionSymbol) -> str:
    return subroutine.name.rpartition("$")[2]


def _without_arithmetic(code: memoryview, subroutines: list[FunctionSymbol]) -> memoryview:
    if not subroutines or any(each.offset % INSTRUCTION_BYTES for each in subroutines):
        return code
    starts = [each.offset for each in subroutines]
    pieces = zip(subroutines, starts, [*starts[1:], len(code)], strict=True)
    kept = [code[start:end] for each, start, end in pieces if not _ARITHMETIC.fullmatch(_own_name(each))]
    return memoryview(b"".join([code[: starts[0]], *kept])) if kept else code[: starts[0]]


def read_cubin(data: memoryview, sm: int) -> Cubin:
    cubin = Elf(data)
    texts = cubin.named(".text.")
    symbols = cubin.functions()
    kernels = {symbol.section for symbol in symbols.values() if symbol.is_kernel and symbol.section}
    if kernels - texts.keys() or (texts and not symbols):
        raise DamagedBinary("the kernels in the symbol table do not match the code sections")
    references, inner = cubin.references(set(texts)), defaultdict(list)
    for symbol in sorted((each for each in symbols.values() if each.offset), key=lambda each: each.offset):
        inner[symbol.section].append(symbol)
    functions = []
    for index, name in texts.items():
        code, name = cubin.contents(index), name.removeprefix(".text.")
        if not code or (sm >= OLDEST_DECODED and len(code) % INSTRUCTION_BYTES):
            raise DamagedBinary(f"{name} does not hold whole instructions")
        if index not in kernels and _ARITHMETIC.fullmatch(name):
            continue
        called = (symbols[each] for each in references.get(index, ()) if each in symbols)
        callees = frozenset(each.name for each in called if each.section != index and not each.is_kernel)
        own = tuple(each for each in map(_own_name, inner[index]) if not RUNTIME.fullmatch(each))
        functions.append(
            Function(name, index in kernels, _without_arithmetic(code, inner[index]), callees, own)
        )
    is_closed = not cubin.is_relocatable and all(
        each.is_kernel or RUNTIME.fullmatch(each.symbol) for each in functions
    )
    return Cubin(functions, _virtual_architecture(cubin), bool(cubin.named(".nv_debug_info_reg")), is_closed)
