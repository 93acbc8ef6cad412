"""Writes a replacement for a recognized matmul: kernels, a launcher and the plan entry."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.binaries.scan import ScanOptions, scan
from tensorcore_audit.binaries.shipped import KERNELS
from tensorcore_audit.files.toml_writing import entry_text
from tensorcore_audit.loopnests.frontend.scalars import SCALARS
from tensorcore_audit.loopnests.precision import (
    HMMA_OPERANDS,
    WMMA_TILE,
    ComputePrimitive,
    Resolution,
    ResolvedPrecision,
)
from tensorcore_audit.loopnests.verdict import Matmul
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.units import UnitName


class _Template(NamedTuple):
    suffix: str
    header: str
    call: str
    grid: str
    unit: UnitName
    tile: int  # the side of `grid`'s tile and its threads, which a plan must restate
    threads: int


_WMMA = _Template(
    "wmma", "wmma_gemm.cuh", "wmma_gemm<{operand}, {modes}>", "WmmaGemmGrid", "tensor_core", 128, 128
)
_DP4A = _Template("dp4a", "tiled_gemm.cuh", "dp4a_gemm<{modes}>", "Dp4aGemmGrid", "cuda_core", 128, 256)
_INT64 = _Template("int64", "tiled_gemm.cuh", "int64_gemm<{modes}>", "Int64GemmGrid", "cuda_core", 64, 256)
_OF_PRIMITIVE = {ComputePrimitive.WmmaTensorCore: _WMMA, ComputePrimitive.Dp4aCudaCore: _DP4A}
_LOCAL_INCLUDE = re.compile(r'^#include "(.+)"\n|^#pragma once\n', re.MULTILINE)

_KERNEL = """
extern "C" __global__ void __launch_bounds__(tca::{grid}::threads, 2)
{name}({matrices}, int m, int n, int k) {{
    tca::{call}(a, b, c, m, n, k);
}}
"""
_LAUNCHER = """
#ifndef __CUDACC_RTC__
extern "C" cudaError_t {name}_launch({parameters}, cudaStream_t stream) {{
{body}
    return cudaGetLastError();
}}
#endif
"""


def _inlined(header: str, done: set[str]) -> str:
    if header in done:
        return ""
    done.add(header)
    text = (KERNELS / header).read_text(encoding="utf-8")
    return _LOCAL_INCLUDE.sub(lambda match: _inlined(match[1], done) if match[1] else "", text)


def _plain(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII)


class Replacement:
    def __init__(self, function: str, matmul: Matmul, resolution: Resolution) -> None:
        self.name, self.matmul, precision = _plain(function), matmul, resolution.precision
        operand = HMMA_OPERANDS.get(precision) if precision else None
        self.operand = SCALARS[operand or matmul.a.element.dtype]
        templates = [_OF_PRIMITIVE[each] for each in resolution.primitives]
        templates = templates or [_INT64 if precision is ResolvedPrecision.Int64 else _WMMA]
        self.kernels = {f"{self.name}_{each.suffix}": each for each in templates}
        self.free = [axis for axis, size in matmul.sizes.items() if isinstance(size, str)]
        a, b, c = (each.element.spelling for each in (matmul.a, matmul.b, matmul.c))
        self._matrices = f"const {a}* a, const {b}* b, {c}* c"

    @property
    def call(self) -> str:
        """The call that takes the original's place, in the original's names."""
        matmul = self.matmul
        given = [
            matmul.a.name,
            matmul.b.name,
            matmul.c.name,
            *(str(matmul.sizes[axis]) for axis in self.free),
        ]
        return f"{self.name}_launch({', '.join(map(_plain, given))}, stream)"

    def _launcher(self) -> str:
        lines = [
            f"const int {axis} = {size};" for axis, size in self.matmul.sizes.items() if axis not in self.free
        ]
        if self.free:
            too_large = " || ".join(f"{axis} > 2147483647" for axis in self.free)
            lines += [
                f"if ({too_large}) return cudaErrorInvalidValue;",
                "if (m <= 0 || n <= 0) return cudaSuccess;",
            ]
            lines += ["if (k < 0) k = 0;"] * ("k" in self.free)
        launches = [
            f"{name}<<<tca::{each.grid}::blocks(m, n), tca::{each.grid}::threads, "
            "0, stream>>>(a, b, c, m, n, k);"
            for name, each in self.kernels.items()
        ]
        if len(launches) > 1:
            aligned = " && ".join(f"{axis} % {WMMA_TILE} == 0" for axis in self.free)
            launches = [f"if ({aligned}) {{", f"    {launches[0]}", "} else {", f"    {launches[1]}", "}"]
        return _LAUNCHER.format(
            name=self.name,
            parameters=", ".join([self._matrices, *(f"long long {axis}" for axis in self.free)]),
            body="\n".join(f"    {line}" for line in (*lines, *launches)),
        )

    def source(self) -> str:
        modes = f"tca::Layout::KN, tca::Store::{'Add' if self.matmul.adds else 'Overwrite'}"
        done: set[str] = set()
        return "".join(
            [
                f"// Written by tensorcore-audit to replace {self.name}: "
                f"row-major c {'+' * self.matmul.adds}= a b.\n",
                f"// Call {self.call} with device pointers that do not overlap.\n",
                "#include <stddef.h>\n#include <stdint.h>\n\n",
                *(_inlined(each.header, done) for each in self.kernels.values()),
                *(
                    _KERNEL.format(
                        name=name,
                        grid=each.grid,
                        matrices=self._matrices,
                        call=each.call.format(operand=self.operand.spelling, modes=modes),
                    )
                    for name, each in self.kernels.items()
                ),
                self._launcher(),
            ]
        )

    def verified(self, options: ScanOptions) -> list[MachineCode]:
        """Compiles and scans it. Raises AuditError unless each kernel runs on the unit that it should."""
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"{self.name[:100]}.cu")
            path.write_text(self.source(), encoding="utf-8")
            found = {code.symbol: code for code in scan(path, options).kernels}
        for name, template in self.kernels.items():
            if found[name].unit != template.unit:
                raise refusal(
                    Code.FALSE_CLAIM, f"{name} should be {template.unit}, but compiles to {found[name].unit}"
                )
        return [found[name] for name in self.kernels]

    def _launch_keys(self, template: _Template) -> dict[str, object]:
        """`bench` races C = A B on operands of one type, so only such a kernel gets a launch."""
        matmul, tile = self.matmul, template.tile
        operands = {matmul.a.element.dtype, matmul.b.element.dtype}
        if matmul.adds or operands != {self.operand.dtype} or matmul.c.element.is_unsigned:
            return {}
        return {
            "launch.grid": [f"((m + {tile - 1}) // {tile}) * ((n + {tile - 1}) // {tile})"],
            "launch.block": [template.threads],
            "launch.args": list("abcmnk"),
            "launch.b_layout": "kn",
            "launch.out": matmul.c.element.dtype,
        }

    def plan_entry(self, path: Path) -> str:
        sizes = {"rows" if axis == "m" else axis: size for axis, size in self.matmul.sizes.items()}
        tables: list[tuple[str, dict[str, object]]] = [
            (f"[kernels.{name}]", {"source": path.as_posix(), "unit": each.unit, **self._launch_keys(each)})
            for name, each in self.kernels.items()
        ]
        for name, each in self.kernels.items():
            route = {"mode": each.suffix} if len(self.kernels) > 1 else {}
            known = {key: size for key, size in sizes.items() if isinstance(size, int)}
            op = {"site": self.name, "op": "matmul", "dtype": self.operand.dtype, **route, **known}
            tables.append(("[[op]]", op | {"kernels": [name]}))
        return "\n".join(entry_text(header, keys) for header, keys in tables)
