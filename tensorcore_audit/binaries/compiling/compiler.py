"""Compiles CUDA source and assembles PTX, with no driver and no toolkit."""

import importlib
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tensorcore_audit.binaries import toolkit
from tensorcore_audit.binaries.compiling.source import Flags, read_source, without_comments
from tensorcore_audit.binaries.containers.elf import DamagedBinary
from tensorcore_audit.binaries.containers.fatbin import Bundle, Image, cubin_image
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import AuditError, refusal

_PRELUDE = Path(__file__).with_name("nvrtc_prelude.h")
# NVRTC has no standard headers. Each of these becomes the prelude, which has what device code uses of them.
_C_HEADERS = ("stdint", "stddef", "math", "float", "limits", "stdio", "assert", "stdbool")
_HOST_CODE = re.compile(
    r"<<<|\bmain\s*\(|host functions are not allowed|is a host function|namespace scope variables without"
    r'|(?:could not|cannot) open source file "(?:[a-z_]+|(?:cu|std|str|time|unistd|sys/)\w*\.h)"'
    r'|"cuda[A-Z]\w+" is undef'
)


class Compiled(NamedTuple):
    cubin: bytes
    ptx: bytes
    symbols: dict[str, str]  # of the instantiations that were asked for, where the compiler tells

    @property
    def bundle(self) -> Bundle:
        cubin = cubin_image(memoryview(self.cubin))
        return [cubin, Image("ptx", cubin.sm, cubin.suffix, memoryview(self.ptx))] if self.ptx else [cubin]


def _bindings(name: str, wheel: str) -> Any:
    try:
        module = importlib.import_module(f"cuda.bindings.{name}")
        module.nvrtcVersion() if name == "nvrtc" else module.version()
    except (ImportError, RuntimeError, OSError) as error:
        raise refusal(Code.MISSING_TOOL, f"cannot load {name}: pip install cuda-bindings {wheel}") from error
    return module


def assemble(ptx: bytes, arch: str) -> bytes:
    """What the driver does with PTX."""
    linker = _bindings("nvjitlink", "nvidia-nvjitlink")
    try:
        handle = linker.create(2, [f"-arch={arch}", "-no-cache"])
    except linker.nvJitLinkError as error:
        raise DamagedBinary(f"cannot assemble PTX for {arch}: {error}") from error
    try:
        linker.add_data(handle, linker.InputType.PTX, ptx + b"\0", len(ptx) + 1, "ptx")
        linker.complete(handle)
        cubin = bytearray(linker.get_linked_cubin_size(handle))
        linker.get_linked_cubin(handle, cubin)
        return bytes(cubin)
    except linker.nvJitLinkError as error:
        log = bytearray(linker.get_error_log_size(handle))
        linker.get_error_log(handle, log)
        reason = log.rstrip(b"\0").decode(errors="replace").strip()
        raise DamagedBinary(f"the PTX does not assemble for {arch}:\n{reason}") from error
    finally:
        linker.destroy(handle)


def _failure(path: Path, arch: str, log: str) -> AuditError:
    return refusal(Code.COMPILE_ERROR, f"does not compile for {arch}:\n{log.strip()}", path)


def _with_nvrtc(text: str, path: Path, arch: str, flags: Flags, entries: Sequence[str]) -> Compiled | str:
    """The result, or the compiler's log."""
    nvrtc = _bindings("nvrtc", "nvidia-cuda-nvrtc")
    headers = [name.encode() for each in _C_HEADERS for name in (f"{each}.h", f"c{each}")]
    bodies = [_PRELUDE.read_bytes()] * len(headers)
    _, program = nvrtc.nvrtcCreateProgram(text.encode(), bytes(path), len(headers), bodies, headers)

    def fetched(what: str) -> bytes:
        buffer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return bytes(buffer)

    try:
        for entry in entries:
            nvrtc.nvrtcAddNameExpression(program, entry.encode())
        folders = (path.parent.resolve(), *flags.includes, *toolkit.include_folders())
        options = [f"-arch={arch}", *(f"-D{each}" for each in flags.defines)]
        # With its cache on, NVRTC starts the driver and writes to ~/.nv.
        options += ["--no-cache"] if nvrtc.nvrtcVersion()[1:] >= (12, 9) else []
        options += [each for each in flags.others if not re.match("-O|--?expt", each)]
        encoded = [*(each.encode() for each in options), *(b"-I" + bytes(folder) for folder in folders)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        if status:
            return fetched("ProgramLog").rstrip(b"\0").decode(errors="replace") or status.name
        symbols = {entry: nvrtc.nvrtcGetLoweredName(program, entry.encode())[1].decode() for entry in entries}
        return Compiled(fetched("CUBIN"), fetched("PTX").rstrip(b"\0"), symbols)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _with_nvcc(nvcc: str, text: str, path: Path, arch: str, flags: Flags, entries: Sequence[str]) -> Compiled:
    # nvcc hands its arguments to a shell, so no text of the user's goes on its command line.
    lines = [f"#define {each.replace('=', ' ', 1) if '=' in each else each + ' 1'}" for each in flags.defines]
    lines += ['#line 1 "TCA_SOURCE"', text]
    lines += [f"void* tca_instance_{index} = (void*)&{entry};" for index, entry in enumerate(entries)]
    links = {
        f"TCA_INCLUDE_{index}_": each.resolve() for index, each in enumerate((path.parent, *flags.includes))
    }
    with tempfile.TemporaryDirectory() as folder:
        for link, real in links.items():
            Path(folder, link).symlink_to(real, target_is_directory=True)
        Path(folder, "tca_unit.cu").write_text("\n".join(lines) + "\n", encoding="utf-8")
        options = [f"-arch={arch}", *flags.others, *(f"-I{link}" for link in links)]
        result = toolkit.run([nvcc, "-cubin", "--keep", *options, "-o", "out.cubin", "tca_unit.cu"], folder)
        if result.returncode:
            names = {"TCA_SOURCE": path, **links}
            log = re.sub("|".join(names), lambda match: str(names[match[0]]), result.stderr + result.stdout)
            raise _failure(path, arch, log)
        return Compiled(
            Path(folder, "out.cubin").read_bytes(), next(Path(folder).glob("*.ptx")).read_bytes(), {}
        )


def compile_source(
    path: Path, arch: str, flags: Flags, entries: Sequence[str] = (), text: str | None = None
) -> Compiled:
    """`entries` are template instantiations to create. `text` stands in for the file's content."""
    text = read_source(path) if text is None else text
    nvcc = toolkit.find_program("nvcc")
    try:
        result = _with_nvrtc(text, path, arch, flags, entries)
    except AuditError:  # a machine with a toolkit need not have NVRTC's wheels
        if not nvcc:
            raise
        return _with_nvcc(nvcc, text, path, arch, flags, entries)
    if isinstance(result, Compiled):
        return result
    if not _HOST_CODE.search(result + without_comments(text.partition("#ifndef __CUDACC_RTC__")[0])):
        raise _failure(path, arch, result)
    if nvcc:
        return _with_nvcc(nvcc, text, path, arch, flags, entries)
    message = (
        "has host code, which needs nvcc: install the CUDA toolkit, or `pip install nvidia-cuda-nvcc` and a "
        f"C++ compiler, or guard it with #ifndef __CUDACC_RTC__. NVRTC said:\n{result.strip()}"
    )
    raise refusal(Code.MISSING_TOOL, message, path)
