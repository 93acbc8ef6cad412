"""The builds that a fatbin holds, found without decompressing them."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from tensorcore_audit.binaries.containers.elf import DamagedBinary, Elf, part
from tensorcore_audit.model import limits

FATBIN_MAGIC = struct.pack("<I", 0xBA55ED50)

# The layout is not documented. Anything that does not fit it is refused.
_FATBIN = struct.Struct("<4sHHQ")
_FATBIN_START = re.compile(re.escape(FATBIN_MAGIC + struct.pack("<HH", 1, _FATBIN.size)))  # version 1
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_KINDS = {1: "ptx", 2: "cubin"}
_LZ4, _ZSTD = 0x2000, 0x8000
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
_PTX_TARGET = re.compile(rb"^\s*\.target\s+sm_(\d{2,3})([af]?)", re.MULTILINE)


class Image(NamedTuple):
    """One build of a translation unit."""

    kind: str  # "cubin", "ptx", or "ir" for code that only the linker can finish
    sm: int
    suffix: str
    payload: memoryview
    compression: int = 0
    size: int = 0  # once decompressed

    @property
    def arch(self) -> str:
        return f"sm_{self.sm}{self.suffix}"

    def load(self) -> memoryview:
        if not self.compression:
            return self.payload
        if self.size > limits.DEVICE_CODE_BYTES:
            raise DamagedBinary(f"an entry claims {self.size:,} bytes, over the limit for one cubin")
        import lz4.block
        import zstandard

        try:
            if self.compression == _LZ4:
                return memoryview(lz4.block.decompress(self.payload, uncompressed_size=self.size))
            return memoryview(zstandard.ZstdDecompressor().stream_reader(self.payload).read(self.size))
        except (lz4.block.LZ4BlockError, zstandard.ZstdError) as error:
            raise DamagedBinary(f"a compressed {self.kind} for {self.arch} is corrupt: {error}") from error


Bundle = list[Image]  # the builds from which the driver picks one


def cubin_image(data: memoryview) -> Image:
    cubin = Elf(data)
    if cubin.abi_version < 8:
        return Image("cubin", cubin.flags & 0xFF, "a" if cubin.flags & 0x800 else "", data)
    # From ABI 8 the suffix stands only in the assembler's recorded command line.
    notes = b"".join(cubin.contents(index) for index in cubin.named(".note.nv.tkinfo"))
    suffix = re.search(rb"-arch sm_\d+([af])", notes)
    return Image("cubin", cubin.flags >> 8 & 0xFF, suffix[1].decode() if suffix else "", data)


def ptx_image(text: memoryview) -> Image:
    target = _PTX_TARGET.search(text)
    if not target:
        raise DamagedBinary("the PTX has no .target line")
    return Image("ptx", int(target[1]), target[2].decode(), text)


def _entries(data: memoryview) -> Iterator[Image]:
    offset = 0
    while offset < len(data):
        kind, header, padded, packed, sm, flags, size = _ENTRY.unpack(
            part(data, offset, _ENTRY.size, "an entry")
        )
        if header < _ENTRY.size or packed > padded:
            raise DamagedBinary("a fatbin entry has impossible sizes")
        payload = part(data, offset + header, padded, "a fatbin entry")
        compression = flags & (_LZ4 | _ZSTD)
        suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
        payload = payload[:packed] if compression else payload
        yield Image(_KINDS.get(kind, "ir"), sm, suffix, payload, compression, size if compression else padded)
        offset += header + padded


def _fatbin_at(data: memoryview, offset: int) -> tuple[Bundle, int]:
    """With the offset of its end."""
    magic, _, header, size = _FATBIN.unpack(part(data, offset, _FATBIN.size, "a fatbin header"))
    if magic != FATBIN_MAGIC or header < _FATBIN.size:
        raise DamagedBinary(f"no fatbin header at byte {offset:,} of the device code")
    return list(_entries(part(data, offset + header, size, "a fatbin"))), offset + header + size


def consecutive_fatbins(data: memoryview) -> Iterator[Bundle]:
    offset, content = 0, re.compile(rb"[^\0]")
    while start := content.search(data, offset):  # the linker pads between fatbins
        bundle, offset = _fatbin_at(data, start.start())
        if bundle:
            yield bundle


def embedded_fatbins(data: memoryview) -> Iterator[Bundle]:
    """Those that lie among other data, where the magic number may also occur by chance."""
    offset = 0
    while start := _FATBIN_START.search(data, offset):
        try:
            bundle, offset = _fatbin_at(data, start.start())
        except DamagedBinary:
            offset = start.end()
            continue
        if bundle:
            yield bundle
