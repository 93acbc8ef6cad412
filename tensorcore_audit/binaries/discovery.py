"""Tells which files hold device code, and finds it in those that need no compiler."""

import re
from collections.abc import Iterator
from pathlib import Path

from tensorcore_audit.binaries.containers import host
from tensorcore_audit.binaries.containers.fatbin import Bundle, ptx_image
from tensorcore_audit.files.folders import all_files
from tensorcore_audit.files.text import map_file

SOURCE_SUFFIXES = (".cu", ".cuh")
HEAD_BYTES = 8192  # enough to tell a file's kind
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_PTX = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|//[^\n]*\n|/\*.*?\*/)*+\.version\s+\d", re.DOTALL)


def is_binary_or_ptx(head: bytes) -> bool:
    return head.startswith(host.MAGICS) or bool(_PTX.match(head))


def is_device_code(path: Path, head: bytes) -> bool:
    return is_binary_or_ptx(head) or path.suffix.lower() in (*SOURCE_SUFFIXES, ".ptx")


def bundles_in(data: memoryview, suffix: str = "") -> Iterator[Bundle]:
    if suffix == ".ptx" or _PTX.match(data[:HEAD_BYTES]):
        text = data[3:] if data[:3] == _BYTE_ORDER_MARK else data
        yield [ptx_image(text)]
    else:
        yield from host.bundles(data)


def ptx_beside(cubin: Path) -> memoryview | None:
    """Triton and Inductor keep the PTX beside each cubin, which shows what the source asked for."""
    if cubin.suffix != ".cubin" or not cubin.is_file() or not cubin.with_suffix(".ptx").is_file():
        return None
    ptx, code = map_file(cubin.with_suffix(".ptx")), bytes(map_file(cubin))
    entries = re.findall(rb"\.entry\s+([\w$]+)", ptx)
    return ptx if entries and all(b".text.%s\0" % entry in code for entry in entries) else None


def files_in(folder: Path) -> Iterator[Path]:
    for path in all_files(folder):
        suffix = path.suffix.lower()
        if suffix == ".cuh" or (suffix == ".ptx" and ptx_beside(path.with_suffix(".cubin"))):
            continue
        if suffix in (".whl", ".cubin", ".fatbin") or is_device_code(
            path, bytes(map_file(path)[:HEAD_BYTES])
        ):
            yield path
