"""Scans binaries, wheels, PTX, CUDA source and folders of them."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from tensorcore_audit.binaries.cache import Scanned, cached
from tensorcore_audit.binaries.compiling import source
from tensorcore_audit.binaries.compiling.for_target import compile_for_target
from tensorcore_audit.binaries.containers import host
from tensorcore_audit.binaries.containers.elf import DamagedBinary
from tensorcore_audit.binaries.containers.fatbin import Bundle, ptx_image
from tensorcore_audit.binaries.containers.loading import choose
from tensorcore_audit.binaries.discovery import (
    HEAD_BYTES,
    SOURCE_SUFFIXES,
    bundles_in,
    files_in,
    is_binary_or_ptx,
    is_device_code,
    ptx_beside,
)
from tensorcore_audit.binaries.options import ScanOptions
from tensorcore_audit.files.archives import ZIP_MAGIC, open_zip, read_member
from tensorcore_audit.files.text import map_file
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import AuditError, counted, refusal
from tensorcore_audit.model.symbols import function_name, instantiation
from tensorcore_audit.model.targets import Target

__all__ = [
    "SOURCE_SUFFIXES",
    "ScanOptions",
    "bundles_of",
    "files_in",
    "is_device_code",
    "scan",
    "scan_file",
    "scan_member",
]

_NOTHING = Scanned([])


def _unknown(name: str, cause: Cause, why: str, file: str = "") -> MachineCode:
    return MachineCode(file, name, name, None, "unknown", cause=cause, evidence=(why,))


def _nothing_loadable(bundles: list[Bundle], label: str, target: Target | None) -> MachineCode:
    held = sorted({(image.sm, f"{image.arch} {image.kind}") for bundle in bundles for image in bundle})
    where = f"loads on {target}" if target else "can be read before it is linked"
    why = f"nothing in it {where}: it holds {', '.join(text for _, text in held)}"
    return _unknown(Path(label).name, Cause.NO_LOADABLE_CODE, why)


def _awaits_linking(bundle: Bundle, target: Target | None) -> bool:
    sm = target.sm if target else math.inf
    return any(image.kind == "ir" and image.sm <= sm for image in bundle)


def _classified(bundles: list[Bundle], label: str, options: ScanOptions) -> Scanned:
    if not bundles:
        return _NOTHING
    from tensorcore_audit.binaries.analysis.classify import classify

    chosen = [choose(bundle, options.target) for bundle in bundles]
    if not any(chosen):
        return Scanned([_nothing_loadable(bundles, label, options.target)])
    report = options.progress or (lambda label, done: None)
    report(label, 0)
    kernels = classify([choice for each in chosen for choice in each], lambda done: report(label, done))
    left = [bundle for bundle, each in zip(bundles, chosen, strict=True) if not each]
    if unlinked := sum(_awaits_linking(bundle, options.target) for bundle in left):
        units = counted(unlinked, "translation unit")
        why = f"{units} built with -dlto cannot be read; scan the linked program"
        kernels.append(_unknown(Path(label).name, Cause.UNREADABLE_CODE, why))
    return Scanned(kernels, unloadable=len(left) - unlinked)


def _scan_binary(path: Path, data: memoryview, twin: memoryview | None, options: ScanOptions) -> Scanned:
    bundles = list(bundles_in(data, path.suffix.lower()))
    if twin and bundles:
        bundles = [[*bundles[0], ptx_image(twin)]]
    return _classified(bundles, str(path), options)


def _scan_wheel(path: Path, options: ScanOptions) -> Scanned:
    kernels, unloadable = [], 0
    with open_zip(path) as archive:
        for member in archive.infolist():
            if is_binary_or_ptx(bytes(read_member(archive, member, HEAD_BYTES))):
                found = _classified(list(bundles_in(read_member(archive, member))), member.filename, options)
                kernels += [structs.replace(code, file=f":{member.filename}") for code in found.kernels]
                unloadable += found.unloadable
    return Scanned(kernels, unloadable=unloadable)


def bundles_of(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> list[Bundle]:
    if path.suffix.lower() in SOURCE_SUFFIXES:
        return [compile_for_target(path, options, entries).bundle]
    return list(bundles_in(map_file(path), path.suffix.lower()))


def _scan_source(path: Path, options: ScanOptions, entries: Sequence[str], texts: list[str]) -> Scanned:
    compiled = compile_for_target(path, options, entries)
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


def scan_file(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> Scanned:
    data, suffix, twin = map_file(path), path.suffix.lower(), ptx_beside(path)
    texts = source.local_texts(path, options.flags) if suffix in SOURCE_SUFFIXES else None

    def compute() -> Scanned:
        if texts is not None:
            return _scan_source(path, options, entries, texts)
        if data[:4] == ZIP_MAGIC:
            return _scan_wheel(path, options)
        return _scan_binary(path, data, twin, options)

    try:
        if texts is None and data[:4] != ZIP_MAGIC and not any(bundles_in(data, suffix)):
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


def scan_member(path: Path, options: ScanOptions) -> Scanned:
    """In a folder, one file that cannot be read is an unknown, and does not hide the others."""
    try:
        found = scan_file(path, options)
    except AuditError as error:
        return Scanned([_unknown(path.name, Cause.UNREADABLE_CODE, error.problems[0].message, str(path))])
    if not found.kernels and path.suffix in (".cubin", ".fatbin") and not any(host.bundles(map_file(path))):
        return Scanned(
            [_unknown(path.name, Cause.UNREADABLE_CODE, "it is not a cubin or a fatbin", str(path))]
        )
    return found


def scan(path: Path, options: ScanOptions, entries: Sequence[str] = ()) -> Scanned:
    """Never empty: a path with no kernel that loads is an error."""
    if path.is_dir():
        parts = [scan_member(each, options) for each in files_in(path)]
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
