"""Finds the fatbins and cubins in a binary: an object, a library, an executable or an archive."""

from collections.abc import Iterator

from tensorcore_audit.binaries.containers import elf
from tensorcore_audit.binaries.containers.elf import DamagedBinary, Elf, part
from tensorcore_audit.binaries.containers.fatbin import (
    FATBIN_MAGIC,
    Bundle,
    consecutive_fatbins,
    cubin_image,
    embedded_fatbins,
)

ARCHIVE_MAGIC = b"!<arch>\n"
MAGICS = (elf.MAGIC, FATBIN_MAGIC, ARCHIVE_MAGIC)


def _members(archive: memoryview) -> Iterator[memoryview]:
    offset = len(ARCHIVE_MAGIC)
    while offset < len(archive):
        header = bytes(part(archive, offset, 60, "an archive header"))
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise DamagedBinary(f"no archive header at byte {offset:,}")
        size = int(header[48:58])
        yield part(archive, offset + 60, size, "an archive member")
        offset += 60 + size + size % 2


def _in_sections(host: Elf) -> Iterator[Bundle]:
    # Once linked, the relocatable code is a copy of what the executable section holds.
    for index in host.named(".nv_fatbin") or host.named("__nv_relfatbin"):
        yield from consecutive_fatbins(host.contents(index))
    # cuBLASLt and cuDNN keep more kernels here, in a layout of their own.
    for index in host.named(".cask_resource"):
        yield from embedded_fatbins(host.contents(index))


def bundles(data: memoryview) -> Iterator[Bundle]:
    """None for a file that holds no device code."""
    if data[:4] == FATBIN_MAGIC:
        yield from consecutive_fatbins(data)
    elif elf.is_cubin(data):
        yield [cubin_image(data)]
    elif data[:8] == ARCHIVE_MAGIC:
        for member in _members(data):
            if member[:4] == elf.MAGIC:
                yield from bundles(member)
    elif elf.is_supported(data):
        yield from _in_sections(Elf(data))
