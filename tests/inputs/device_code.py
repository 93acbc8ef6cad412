"""CUDA source, and the binaries that NVIDIA's compilers make of it."""

import re
import shutil
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

import lz4.block
import pytest
import zstandard

from tensorcore_audit.binaries.compiling.compiler import compile_source
from tensorcore_audit.binaries.compiling.source import Flags
from tensorcore_audit.binaries.toolkit import find_program

needs_nvidia_wheels = pytest.mark.skipif(sys.platform == "darwin", reason="NVIDIA ships no macOS wheels")
needs_nvcc = pytest.mark.skipif(
    not (find_program("nvcc") and shutil.which("g++")), reason="nvcc and g++ are not installed"
)

MMA = r"""
asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
             "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
             : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
             : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(a[4]), "r"(a[5]));
"""
DOT = """
float sum = 0;
for (int i = 0; i < k; ++i) sum += __int_as_float(a[threadIdx.x * k + i]) * c[i];
c[k + threadIdx.x] = sum;
"""
PARAMETERS = "(const int* a, float* c, int k)"
# `tile` has a tensor-core path only from sm_80 on.
SOURCE = f"""
extern "C" __global__ void tile{PARAMETERS} {{
#if __CUDA_ARCH__ >= 800
{MMA}
#else
{DOT}
#endif
}}
extern "C" __global__ void dot{PARAMETERS} {{ {DOT} }}
extern "C" __global__ void shift{PARAMETERS} {{ c[threadIdx.x] = a[threadIdx.x + k]; }}
"""
UNITS = {"tile": "tensor_core", "dot": "cuda_core", "shift": "memory"}
ATOM = "mma.sync.m16n8k16.f16"


@cache
def compiled(arch="sm_80", text=SOURCE):
    return compile_source(Path("kernels.cu"), arch, Flags(), text=text)


def save(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return Path(name)


def cubin(name="kernels.cubin", arch="sm_80", text=SOURCE):
    return save(name, compiled(arch, text).cubin)


def fatbin_entry(kind, sm, compression=None, claimed_size=None):
    data = getattr(compiled(f"sm_{sm}"), kind) + b"\0" * (kind == "ptx")
    flag, packed = {
        None: (0, data),
        "lz4": (0x2000, lz4.block.compress(data, store_size=False)),
        "zstd": (0x8000, zstandard.compress(data)),
    }[compression]
    payload = packed + bytes(-len(packed) % 8)
    sizes = (len(packed), claimed_size or len(data)) if compression else (0, 0)
    head = (1 if kind == "ptx" else 2, 0x101, 64, len(payload), sizes[0], 8, 1, sm, 0x11 | flag, sizes[1])
    return struct.pack("<HHIQI4xHHI8xQ8xQ", *head) + payload


def fatbin(*entries, name="kernels.fatbin"):
    body = b"".join(entries)
    return save(name, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body)


def host_library(sections, name="libkernels.so"):
    """An x86-64 ELF file with nothing but these sections, given as names and contents."""
    names = b"".join(b"\0" + each.encode() for each in (*sections, ".shstrtab")) + b"\0"
    body, table = b"", bytes(64)
    for section, content in {**sections, ".shstrtab": names}.items():
        name_offset = names.index(f"\0{section}\0".encode()) + 1
        table += struct.pack("<II16xQQ24x", name_offset, 1, 64 + len(body), len(content))
        body += content
    count = len(table) // 64
    header = struct.pack(
        "<16sHHI16xQ4xH4xHHH", b"\x7fELF\2\1\1", 3, 62, 1, 64 + len(body), 64, 64, count, count - 1
    )
    return save(name, header + body + table)


def tensor_kernels_by_cuobjdump(path, *options):
    cuobjdump = find_program("cuobjdump") or pytest.skip("cuobjdump is not installed")
    listing = subprocess.run([cuobjdump, "-sass", *options, path], capture_output=True, text=True, check=True)
    _, *parts = re.split(r"Function : (\S+)", listing.stdout)
    # The look-behind keeps out HFMA2.MMA, which is scalar.
    is_matrix = re.compile(r"(?<![\w.])(?:[HIDBQO]G?MMA|UTC[HIQO]MMA)\b").search
    return {name for name, code in zip(parts[::2], parts[1::2], strict=True) if is_matrix(code)}
