"""Scans binaries, wheels, PTX, CUDA source and folders of them."""

import hashlib
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from tensorcore_audit.binaries.cache import Scanned, cached
from tensorcore_audit.binaries.compiling import source
from tensorcore_audit.binaries.compiling.compiler import Compiled, compile_source
from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.binaries.containers import fatbin
from tensorcore_audit.binaries.containers.elf import DamagedBinary
from tensorcore_audit.binaries.containers.fatbin import Bundle
from tensorcore_audit.binaries.containers.loading import OLDEST_ASSEMBLED, choose
from tensorcore_audit.files.archives import ZIP_MAGIC, open_zip, read_member
from tensorcore_audit.files.folders import all_files
from tensorcore_audit.files.text import map_file
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import AuditError, counted, refusal
from tensorcore_audit.model.symbols import function_name, instantiation
from tensorcore_audit.model.targets import Target

SOURCE_SUFFIXES = (".cu", ".cuh")
_PTX = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|//[^\n]*\n|/\*.*?\*/)*+\.version\s+\d", re.DOTALL)
_NOTHING = Scanned([])


@dataclass(frozen=True)
class ScanOptions:
    target: Target | None = None
    flags: Flags = field(default_factory=Flags)
    cache: bool = True
    progress: Callable[[str, float], None] | None = None


def is_device_code(path: Path, head: bytes) -> bool:
    return (
        head.startswith(fatbin.MAGICS)
        or bool(_PTX.match(head))
        or path.suffix.lower() in (*SOURCE_SUFFIXES, ".ptx")
    )


def _unknown(name: str, cause: Cause, why: str, file: str = "") -> MachineCode:
    return MachineCode(file, name, name, None, "unknown", cause=cause, evidence=(why,))


def _classified(bundles: list[Bundle], label: str, options: ScanOptions) -> Scanned:
    if not bundles:
        return _NOTHING
    from tensorcore_audit.binaries.analysis.classify import classify

    chosen = [choose(bundle, options.target) for bundle in bundles]
    if not any(chosen):
        held = sorted({(image.sm, f"{image.arch} {image.kind}") for bundle in bundles for image in bundle})
        where = f"loads on {options.target}" if options.target else "can be read before it is linked"
        why = f"nothing in it {where}: it holds {', '.join(text for _, text in held)}"
        return Scanned([_unknown(Path(label).name, Cause.NO_LOADABLE_CODE, why)])
    report = options.progress or (lambda label, done: None)
    report(label, 0)
    kernels = classify([choice for each in chosen for choice in each], lambda done: report(label, done))
    left = [bundle for bundle, each in zip(bundles, chosen, strict=True) if not each]
    sm = options.target.sm if options.target else math.inf
    if unlinked := sum(any(image.kind == "ir" and image.sm <= sm for image in bundle) for bundle in left):
        why = (
            f"{counted(unlinked, 'translation unit')} built with -dlto cannot be read; "
            "scan the linked program"
        )
        kernels.append(_unknown(Path(label).name, Cause.UNREADABLE_CODE, why))
    return Scanned(kernels, unloadable=len(left) - unlinked)


def _bundles(data: memoryview, suffix: str, twin: memoryview | None = None) -> list[Bundle]:
    if suffix == ".ptx" or _PTX.match(data[:8192]):
        return [[fatbin.ptx_image(data[3:] if bytes(data[:3]) == b"\xef\xbb\xbf" else data)]]
    found = fatbin.bundles(data)
    return [[*found[0], fatbin.ptx_image(twin)]] if twin and found else found


def _scan_wheel(path: Path, options: ScanOptions) -> Scanned:
    kernels, unloadable = [], 0
    with open_zip(path) as archive:
        for member in archive.infolist():
            head = bytes(read_member(archive, member, 8192))
            if head.startswith(fatbin.MAGICS) or _PTX.match(head):
                found = _classified(_bundles(read_member(archive, member), ""), member.filename, options)
                kernels += [structs.replace(code, file=f":{member.filename}") for code in found.kernels]
                unloadable += found.unloadable
    return Scanned(kernels, unloadable=unloadable)


def source_architectures(path: Path, options: ScanOptions) -> list[str]:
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


def _compile(path: Path, options: ScanOptions, entries: Sequence[str]) -> Compiled:
    *preferred, last = architectures = source_architectures(path, options)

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


def bundles_of(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> list[Bundle]:
    if path.suffix.lower() in SOURCE_SUFFIXES:
        return [_compile(path, options, entries).bundle]
    return _bundles(map_file(path), path.suffix.lower())


def _scan_source(path: Path, options: ScanOptions, entries: Sequence[str], texts: list[str]) -> Scanned:
    compiled = _compile(path, options, entries)
    kernels = _classified([compiled.bundle], str(path), options).kernels
    instances = {function_name(code.name) for code in kernels if "<" in instantiation(code.name)}
    why = "a kernel template that nothing instantiates has no code"
    templates = [
        _unknown(name, Cause.UNINSTANTIATED_TEMPLATE, why)
        for name in source.kernel_templates(texts)
        if not any(f"::{each}".endswith(f"::{name}") for each in instances)
    ]
    return Scanned([*kernels, *templates], compiled.symbols)


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:  # read, not mapped, so that it does not stay in memory
        return hashlib.file_digest(file, "sha256").hexdigest()


def _twin(cubin: Path) -> memoryview | None:
    """Triton and Inductor keep the PTX beside each cubin, which shows what the source asked for."""
    if cubin.suffix != ".cubin" or not cubin.is_file() or not cubin.with_suffix(".ptx").is_file():
        return None
    ptx, code = map_file(cubin.with_suffix(".ptx")), bytes(map_file(cubin))
    entries = re.findall(rb"\.entry\s+([\w$]+)", ptx)
    return ptx if entries and all(b".text.%s\0" % entry in code for entry in entries) else None


def scan_file(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> Scanned:
    data, suffix, twin = map_file(path), path.suffix.lower(), _twin(path)
    texts = source.local_texts(path, options.flags) if suffix in SOURCE_SUFFIXES else None

    def compute() -> Scanned:
        if texts is not None:
            return _scan_source(path, options, entries, texts)
        if data[:4] == ZIP_MAGIC:
            return _scan_wheel(path, options)
        return _classified(_bundles(data, suffix, twin), str(path), options)

    try:
        if texts is None and data[:4] != ZIP_MAGIC and not _bundles(data, suffix):
            return _NOTHING
        if options.cache:
            content = _file_digest(path) if texts is None else source.digest(texts, options.flags)
            found = cached(
                (content, twin and bytes(twin), path.name, options.target, tuple(entries)), Scanned, compute
            )
        else:
            found = compute()
    except DamagedBinary as error:
        raise refusal(Code.DAMAGED_BINARY, str(error), path) from error
    return structs.replace(
        found, kernels=[structs.replace(code, file=f"{path}{code.file}") for code in found.kernels]
    )


def files_in(folder: Path) -> Iterator[Path]:
    for path in all_files(folder):
        suffix = path.suffix.lower()
        if suffix == ".cuh" or (suffix == ".ptx" and _twin(path.with_suffix(".cubin"))):
            continue
        if suffix in (".whl", ".cubin", ".fatbin") or is_device_code(path, bytes(map_file(path)[:8192])):
            yield path


def _scan_member(path: Path, options: ScanOptions) -> Scanned:
    """In a folder, one file that cannot be read is an unknown, and does not hide the others."""
    try:
        found = scan_file(path, options)
    except AuditError as error:
        return Scanned([_unknown(path.name, Cause.UNREADABLE_CODE, error.problems[0].message, str(path))])
    if not found.kernels and path.suffix in (".cubin", ".fatbin") and not fatbin.bundles(map_file(path)):
        return Scanned(
            [_unknown(path.name, Cause.UNREADABLE_CODE, "it is not a cubin or a fatbin", str(path))]
        )
    return found


def scan(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> Scanned:
    """Never empty: a path with no kernel that loads is an error."""
    if path.is_dir():
        parts = [_scan_member(each, options) for each in files_in(path)]
        found = Scanned(
            [code for each in parts for code in each.kernels], {}, sum(each.unloadable for each in parts)
        )
    else:
        found = scan_file(path, options, entries)
    if not found.kernels:
        raise refusal(Code.NO_KERNELS, "holds no CUDA kernels", path)
    if all(code.cause in (Cause.NO_LOADABLE_CODE, Cause.UNREADABLE_CODE) for code in found.kernels):
        first = found.kernels[0]
        raise refusal(Code(str(first.cause)), first.evidence[0], first.file)
    return found
