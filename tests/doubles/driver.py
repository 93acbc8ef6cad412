"""Doubles of libcuda and cuBLASLt, against which the real PyCUDA runs in a subprocess.

Kernels really run, on the CPU. Time is simulated: a launch advances the clock by the cost that the test
gives it, and events read that clock. A launch that repeats an earlier one is charged but not run again,
unless a copy or memset has since written to one of its buffers.
"""

import functools
import importlib.util
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .build import CACHE, HAVE_COMPILER, KERNELS, NATIVE, device_library, native_library
from .cpu import CpuModule, compile_cuda

_PYCUDA = importlib.util.find_spec("pycuda")
HAVE_PYCUDA = HAVE_COMPILER and _PYCUDA is not None

CUBLASLT = "libcublasLt.so.13"

# Source: CUdevice_attribute in cuda.h.
ATTRIBUTE_NUMBERS = {
    "max_threads_per_block": 1,
    "max_block_dim_x": 2,
    "max_block_dim_y": 3,
    "max_block_dim_z": 4,
    "max_grid_dim_x": 5,
    "max_grid_dim_y": 6,
    "max_grid_dim_z": 7,
    "max_shared_memory_per_block": 8,
    "warp_size": 10,
    "max_registers_per_block": 12,
    "clock_rate": 13,
    "multiprocessor_count": 16,
    "can_map_host_memory": 19,
    "memory_clock_rate": 36,
    "global_memory_bus_width": 37,
    "l2_cache_size": 38,
    "max_threads_per_multiprocessor": 39,
    "unified_addressing": 41,
    "compute_capability_major": 75,
    "compute_capability_minor": 76,
}

# The cache and the SM count are small, so that whatever is sized by them stays quick.
DEFAULT_ATTRIBUTES = {
    "max_threads_per_block": 1024,
    "max_block_dim_x": 1024,
    "max_block_dim_y": 1024,
    "max_block_dim_z": 64,
    "max_grid_dim_x": 2**31 - 1,
    "max_grid_dim_y": 65535,
    "max_grid_dim_z": 65535,
    "max_shared_memory_per_block": 48 * 1024,
    "warp_size": 32,
    "max_registers_per_block": 65536,
    "clock_rate": 1_980_000,
    "multiprocessor_count": 4,
    "can_map_host_memory": 1,
    "memory_clock_rate": 2_619_000,
    "global_memory_bus_width": 5120,
    "l2_cache_size": 2**20,
    "max_threads_per_multiprocessor": 2048,
    "unified_addressing": 1,
}


@dataclass(frozen=True)
class Device:
    name: str = "NVIDIA H100 80GB HBM3"
    arch: int = 90
    memory: int = 8 * 2**30
    driver_version: int = 13000
    attributes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    """The time of one launch. `jitter` is a fraction: 0.05 spreads it evenly over 5% either way."""

    base_us: float
    per_row_us: float = 0.0
    jitter: float = 0.0


DEFAULT_DEVICE = Device()
DEFAULT_COST = Cost(10.0)


def driver_environment(
    *,
    costs: Mapping[str, Cost] | None = None,
    sources: Sequence[Path | CpuModule] = (),
    device: Device | None = DEFAULT_DEVICE,
    cublaslt: bool = False,
    cublaslt_ignores_mask: bool = False,
    hold_times_out: bool = False,
    interrupt_at_rows: int = 0,
    log: Path | None = None,
    seed: int = 0,
) -> dict[str, str]:
    """Return this process's environment with the doubles in place of NVIDIA's libraries.

    `costs` maps globs of kernel names, `cublaslt_fma` and `cublaslt_tensor` among them; the first match wins.
    `sources` are the files besides `kernels/*.cu` whose kernels get launched. `device=None` is a driver
    with no GPU. `log` gets a line for each call: `launch NAME ROWS`, `memset BYTES`, `record`, and
    `copy to_device|to_host|on_device BYTES`.
    """
    modules = [source if isinstance(source, CpuModule) else compile_cuda(source) for source in sources]
    cost_rows = [*(costs or {}).items(), ("*", DEFAULT_COST)]
    settings = {
        **_device_settings(device),
        "LIBRARIES": "\n".join(str(module.path) for module in [*modules, *_bundled_kernels()]),
        "COSTS": "\n".join(f"{glob} {c.base_us} {c.per_row_us} {c.jitter}" for glob, c in cost_rows),
        "CUBLASLT_IGNORES_MASK": int(cublaslt_ignores_mask),
        "HOLD_TIMES_OUT": int(hold_times_out),
        "INTERRUPT_AT_ROWS": interrupt_at_rows,
        "LOG": log or "",
        "SEED": seed,
    }
    blas = _cublaslt_library() if cublaslt else _unloadable_cublaslt()
    folders = [_driver_library().parent, blas.parent, os.environ.get("LD_LIBRARY_PATH")]
    return {
        **os.environ,
        **{f"FAKE_CUDA_{name}": str(value) for name, value in settings.items()},
        "LD_LIBRARY_PATH": os.pathsep.join(str(folder) for folder in folders if folder),
    }


def _device_settings(device: Device | None) -> dict[str, object]:
    if device is None:
        return {"NAME": "", "DRIVER_VERSION": DEFAULT_DEVICE.driver_version}
    major, minor = divmod(device.arch, 10)
    capability = {"compute_capability_major": major, "compute_capability_minor": minor}
    attributes = {**DEFAULT_ATTRIBUTES, **capability, **device.attributes}
    return {
        "NAME": device.name,
        "ARCH": device.arch,
        "MEMORY": device.memory,
        "DRIVER_VERSION": device.driver_version,
        "ATTRIBUTES": "\n".join(f"{ATTRIBUTE_NUMBERS[name]} {value}" for name, value in attributes.items()),
    }


@functools.cache
def _bundled_kernels() -> list[CpuModule]:
    return [compile_cuda(source) for source in sorted(KERNELS.glob("*.cu"))]


@functools.cache
def _driver_library() -> Path:
    sources = ["simulation.cpp", "driver_device.cpp", "driver_memory.cpp", "driver_launch.cpp"]
    # Every function that PyCUDA imports must exist. Those that the double lacks report "not supported".
    fallbacks = [f"-Wl,--defsym={name}=not_supported" for name in _pycuda_imports() - _defined_in(sources)]
    return native_library(
        "libcuda.so.1", sources, "-Wl,-soname,libcuda.so.1", *sorted(fallbacks), device_library()
    )


def _pycuda_imports() -> set[str]:
    folders = _PYCUDA.submodule_search_locations if _PYCUDA else None
    binaries = [path for folder in folders or () for path in Path(folder).glob("_driver*.so")]
    return {
        name.decode() for path in binaries for name in re.findall(rb"\0(cu[A-Z]\w+)(?=\0)", path.read_bytes())
    }


def _defined_in(sources: Sequence[str]) -> set[str]:
    text = "".join((NATIVE / source).read_text() for source in sources)
    return set(re.findall(r"^Result (cu\w+)\(", text, re.MULTILINE))


@functools.cache
def _cublaslt_library() -> Path:
    return native_library(
        CUBLASLT, ["cublaslt.cpp"], f"-Wl,-soname,{CUBLASLT}", _driver_library(), device_library()
    )


def _unloadable_cublaslt() -> Path:
    """An empty file, which hides any real cuBLASLt further along the search path."""
    empty = CACHE / "no-cublaslt" / CUBLASLT
    empty.parent.mkdir(parents=True, exist_ok=True)
    empty.touch()
    return empty
