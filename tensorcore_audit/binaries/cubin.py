"""The functions of a cubin."""

from typing import NamedTuple

from tensorcore_audit.binaries.elf import DamagedBinary, Elf

INSTRUCTION_BYTES = 16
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
