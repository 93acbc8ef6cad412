"""Writes files so that nothing is lost: not by a kill, not by another writer, and not through a link."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import refusal

_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/[^/]+/fd/\d+")
_STANDARD_STREAMS = (1, 2)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise refusal(Code.UNWRITABLE, error.strerror or str(error), path) from error


def _real(path: Path) -> Path:
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise refusal(Code.UNWRITABLE, "its links form a loop", path)
    return real


def is_stream(path: Path) -> bool:
    """A device, a pipe, or a file that this process was handed open, such as a redirected log."""
    if _DESCRIPTOR.fullmatch(os.path.abspath(path)) or (path.exists() and not path.is_file()):  # noqa: PTH100
        return True
    for descriptor in _STANDARD_STREAMS:
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return True
    return False


def write_atomically(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the new one, never a part. A stream is added to."""
    data = content if isinstance(content, bytes) else content.encode(errors="backslashreplace")
    with _refusing(path):
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        real = _real(path)
        real.parent.mkdir(parents=True, exist_ok=True)
        draft = real.with_name(f".{real.name}.{os.urandom(4).hex()}")
        try:
            draft.write_bytes(data)
            if real.exists():
                shutil.copymode(real, draft)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The folder bears the lock, since the file is replaced and may not exist yet."""
    import fcntl

    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def replace_unchanged(path: Path, old: bytes | None, new: bytes) -> None:
    """Refuses unless the file still holds `old`, or for None is still absent."""
    real = _real(path)
    with _refusing(path), _locked(real.parent):
        if (real.read_bytes() if real.exists() else None) != old:
            message = "it changed while this command ran, so nothing was written. Run the command again"
            raise refusal(Code.POLICY_CHANGED, message, path)
        if old is not None and not real.stat().st_mode & stat.S_IWUSR:
            raise refusal(Code.UNWRITABLE, "the file is read-only", path)
        if old is not None and real.stat().st_nlink > 1:  # a rename would part it from its other names
            real.write_bytes(new)
        else:
            write_atomically(real, new)
