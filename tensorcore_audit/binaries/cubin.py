"""The functions of a cubin."""

import struct
from typing import NamedTuple

from tensorcore_audit.binaries.elf import DamagedBinary, Elf

INSTRUCTION_BYTES = 16
_SIZED_ATTRIBUTE, _PARAMETER_INFO = 4, 0x17
OLDEST_DECODED = 70  # earlier encodings differ, and have no tensor cores


class Function(NamedTuple):
    symbol: str
    is_kernel: bool
    code: memoryview  # with any subroutines that the assembler placed behind it
    callees: frozenset[str]


class Cubin(NamedTuple):
    functions: list[Function]
    built_for: int | None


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


def read_cubin(data: memoryview, sm: int) -> Cubin:
    cubin = Elf(data)
    texts = cubin.named(".text.")
    symbols = cubin.functions()
    kernels = {symbol.section for symbol in symbols.values() if symbol.is_kernel and symbol.section}
    if kernels - texts.keys() or (texts and not symbols):
        raise DamagedBinary("the kernels in the symbol table do not match the code sections")
    references = cubin.references(set(texts))
    functions = []
    for index, name in texts.items():
        code = cubin.contents(index)
        if not code or (sm >= OLDEST_DECODED and len(code) % INSTRUCTION_BYTES):
            raise DamagedBinary(f"{name} does not hold whole instructions")
        called = (symbols[each] for each in references.get(index, ()) if each in symbols)
        callees = frozenset(each.name for each in called if each.section != index and not each.is_kernel)
        functions.append(Function(name.removeprefix(".text."), index in kernels, code, callees))
    return Cubin(functions, _virtual_architecture(cubin))
