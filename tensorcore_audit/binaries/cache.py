"""Scan results, stored by the content of what was scanned."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from io import FileIO
from pathlib import Path
from typing import TypeVar

import msgspec

from tensorcore_audit.binaries import toolkit
from tensorcore_audit.files.writing import write_atomically
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import AuditError

T = TypeVar("T")
_CHECKSUM_BYTES = 32
_PACKAGE = Path(__file__).parent.parent
_SCANNER_LAYERS = ("binaries", "files", "model")
_SCANNER_MODULES = ("__init__.py", "version.py")


class Scanned(msgspec.Struct, frozen=True):
    kernels: list[MachineCode]
    instances: dict[str, str] = {}  # the symbol of each template instantiation that was asked for
    unloadable: int = 0  # translation units with nothing for the target


def scanner_files() -> list[str]:
    """Every file of ours that a result may depend on."""
    found = [f"{_PACKAGE}/{name}" for name in _SCANNER_MODULES]
    for layer in _SCANNER_LAYERS:
        for folder, subfolders, names in os.walk(_PACKAGE / layer):
            subfolders[:] = set(subfolders) - {"__pycache__"}
            found += [f"{folder}/{name}" for name in names if name.endswith((".py", ".h"))]
    return sorted(found)


def _tool_files() -> list[Path]:
    programs = [Path(found) for name in ("nvdisasm", "nvcc") if (found := toolkit.find_program(name))]
    return programs + sorted(
        path for folder in toolkit.library_folders() for path in folder.glob("libnv[rJ]*")
    )


@cache
def scanner_digest() -> bytes:
    """Changes with our code and NVIDIA's tools, so that no result outlives what produced it."""
    digest = hashlib.sha256(repr([(str(path), path.stat().st_size) for path in _tool_files()]).encode())
    for name in scanner_files():  # by content, since an installer may keep or reset the dates
        with FileIO(name) as file:
            digest.update(file.readall() + b"\0")
    return digest.digest()


def cached(key: object, shape: type[T], compute: Callable[[], T]) -> T:
    """A damaged entry is rebuilt, and a cache that cannot be written is done without."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser(), "tensorcore-audit")
    name = hashlib.sha256(scanner_digest() + repr(key).encode()).hexdigest()
    with suppress(OSError, msgspec.DecodeError):
        stored = (folder / name).read_bytes()
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if hashlib.sha256(name.encode() + payload).digest() == checksum:
            return msgspec.msgpack.decode(payload, type=shape)
    result = compute()
    payload = msgspec.msgpack.encode(result)
    with suppress(AuditError):
        write_atomically(folder / name, hashlib.sha256(name.encode() + payload).digest() + payload)
    return result
