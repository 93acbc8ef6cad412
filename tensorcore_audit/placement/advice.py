"""Tensor-core work on a slow path. Advice never fails the gate."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tensorcore_audit.model.dtypes import BITS
from tensorcore_audit.model.graph import Kernel, Op
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.problems import Problem, counted
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.targets import ARCHITECTURES, Target
from tensorcore_audit.placement.names import written_for

_VECTOR_BITS = 128  # the widest load, which the fast kernels need every row to start on
_MUCH_OLDER = 2  # generations


def _padding(op: Op) -> str | None:
    multiple = _VECTOR_BITS // BITS.get(op.dtype or "", _VECTOR_BITS)
    sizes = {"n": op.shape.n, "k": op.shape.k} if op.kind == "matmul" and multiple > 1 else {}
    pads = [
        f"{axis} from {size} to {size + -size % multiple}"
        for axis, size in sizes.items()
        if size and size % multiple
    ]
    return f"pad {' and '.join(pads)}" if pads else None


def _kernel_advice(kernel: Kernel, op: Op, target: Target | None) -> Iterator[tuple[str, str]]:
    name, code = short_name(kernel.name), kernel.code
    narrow = re.search(r"_align([12])$", name)
    if narrow and not re.search(r"_[dzg]+\d+gemm", name):
        fix = _padding(op) or "make sizes and offsets multiples of 16 bytes"
        yield "slow-alignment", f"a slow align{narrow[1]} tensor-core kernel ran; {fix}"
    made_for = ARCHITECTURES.get(written_for(name) or 0)
    if made_for and target and target.sm in ARCHITECTURES:
        behind = ARCHITECTURES[target.sm].generation - made_for.generation
        if behind >= _MUCH_OLDER:
            yield (
                "old-generation",
                f"kernels written for sm_{written_for(name)} ran on {target}; update the library",
            )
    if code and code.emulated:
        yield (
            "emulated-mma",
            f"{name} asks for {', '.join(code.emulated)}, which {code.arch} emulates with {code.atom}",
        )
    if code and code.mixed_paths:
        yield (
            "mixed-paths",
            f"{name} also has a scalar multiply-accumulate loop; profile it to see which path runs",
        )


def advise(ops: list[PlacedOp], target: Target | None) -> list[Problem]:
    affected: dict[tuple[str, str], list[PlacedOp]] = defaultdict(list)
    for placed in ops:
        on_tensor_cores = [each.kernel for each in placed.kernels if each.placement.unit == "tensor_core"]
        found = [advice for kernel in on_tensor_cores for advice in _kernel_advice(kernel, placed.op, target)]
        if (
            not placed.kernels
            and placed.routes[-1].placement.unit == "tensor_core"
            and (fix := _padding(placed.op))
        ):
            found.append(("slow-alignment", f"libraries take a slow tensor-core kernel at this size; {fix}"))
        is_guess = (
            not placed.kernels and placed.routes[-1].placement.unit == "tensor_core" and not placed.op.rows
        )
        if is_guess and placed.graph.format != "plan" and not placed.graph.unbound_dims:
            text = "the rows are known only at run time, and are taken to be many; one row would be a GEMV"
            found.append(("unknown-rows", text))
        for advice in dict.fromkeys(found):
            affected[advice].append(placed)
    problems = []
    for (code, text), (first, *rest) in affected.items():
        others = f" and {counted(len(rest), 'more op')}" if rest else ""
        problems.append(Problem("advice", code, f"{first.op.site}{others}: {text}", first.graph.input))
    return problems
