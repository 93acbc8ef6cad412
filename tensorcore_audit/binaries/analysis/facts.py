"""Facts about a kernel beyond its unit. `scan` lists them, and `check` gives them as advice.

To add one, write its function, and give it a row here and a row in model/codes.py.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.binaries.analysis.sass import Summary
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.machine_code import MachineCode


class ScannedKernel(NamedTuple):
    code: MachineCode  # with its unit decided
    summaries: list[Summary]  # of the kernel, and then of each function that it calls


def _emulated_mma(kernel: ScannedKernel) -> str | None:
    code = kernel.code
    if not code.emulated:
        return None
    instead = f"emulates with {code.atom}" if code.atom else "runs on CUDA cores"
    return f"asks for {', '.join(code.emulated)}, which {code.arch} {instead}"


def _mixed_paths(kernel: ScannedKernel) -> str | None:
    if kernel.code.unit == "tensor_core" and any(each.accumulation for each in kernel.summaries):
        return "also has a scalar multiply-accumulate loop; profile it to see which path runs"
    return None


# Each function gives a note that reads on from the kernel's name, or None.
FACTS: list[tuple[Code, Callable[[ScannedKernel], str | None]]] = [
    (Code.EMULATED_MMA, _emulated_mma),
    (Code.MIXED_PATHS, _mixed_paths),
]


def with_findings(kernel: ScannedKernel) -> MachineCode:
    notes = {code.value: note for code, analyse in FACTS if (note := analyse(kernel))}
    return structs.replace(
        kernel.code, findings=tuple(notes), notes=tuple(notes.values()), mixed_paths=Code.MIXED_PATHS in notes
    )
