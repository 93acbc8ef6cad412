"""Compiles a source file for the scan's target, through the cache."""

from collections.abc import Sequence
from pathlib import Path

from tensorcore_audit.binaries.cache import cached
from tensorcore_audit.binaries.compiling import source
from tensorcore_audit.binaries.compiling.compiler import Compiled, compile_source
from tensorcore_audit.binaries.containers.loading import OLDEST_ASSEMBLED
from tensorcore_audit.binaries.options import ScanOptions
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import AuditError, refusal


def _architectures(path: Path, options: ScanOptions) -> list[str]:
    """What to compile for, in the order to try. Plain sm_90 rejects wgmma, which its GPUs run."""
    target = options.target
    if options.flags.arch:
        return [options.flags.arch]
    if not target:
        raise refusal(
            Code.MISSING_TARGET, "source is compiled for one GPU: pass --target, such as --target H100", path
        )
    if target.sm < OLDEST_ASSEMBLED:
        message = f"CUDA 13 cannot compile for {target}: build it with CUDA 12 and give the binary"
        raise refusal(Code.MISSING_TOOL, message, path)
    if target.sm < 90 or target.suffix:
        return [target.arch]
    return [f"{target.arch}a"] if target.label else [target.arch, f"{target.arch}a"]


def compile_for_target(path: Path, options: ScanOptions, entries: Sequence[str]) -> Compiled:
    *preferred, last = architectures = _architectures(path, options)

    def compute() -> Compiled:
        try:
            return compile_source(path, architectures[0], options.flags, entries)
        except AuditError as error:
            if not preferred or "not supported on" not in str(error):
                raise
            return compile_source(path, last, options.flags, entries)

    if not options.cache:
        return compute()
    content = source.digest(source.local_texts(path, options.flags), options.flags)
    return cached(("compiled", content, architectures, tuple(entries)), Compiled, compute)
