"""Scan results, stored by the content of what was scanned."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

from tensorcore_audit.binaries import toolkit
from tensorcore_audit.files.text import write_atomically
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import AuditError

T = TypeVar("T")
_CHECKSUM_BYTES = 32


class Scanned(msgspec.Struct, frozen=True):
    kernels: list[MachineCode]
    instances: dict[str, str] = {}  # the symbol of each template instantiation that was asked for
    unloadable: int = 0  # translation units with nothing for the target


@cache
def _analyser() -> bytes:
    """Changes with our code and NVIDIA's tools, so that no result outlives what produced it."""
    own = sorted(path for path in Path(__file__).parent.iterdir() if path.is_file())
    tools = [Path(found) for name in ("nvdisasm", "nvcc") if (found := toolkit.find_program(name))]
    tools += sorted(path for folder in toolkit.library_folders() for path in folder.glob("libnv[rJ]*"))
    return repr([(str(path), path.stat().st_size) for path in tools]).encode() + b"".join(
        map(Path.read_bytes, own)
    )


def cached(key: object, shape: type[T], compute: Callable[[], T]) -> T:
    """A damaged entry is rebuilt, and a cache that cannot be written is done without."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser(), "tensorcore-audit")
    name = hashlib.sha256(_analyser() + repr(key).encode()).hexdigest()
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
