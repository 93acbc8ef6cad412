"""A binary or a CUDA source file as a graph: each kernel is an op."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from tensorcore_audit.binaries.compiling.source import read_source
from tensorcore_audit.binaries.scan import SOURCE_SUFFIXES, ScanOptions, scan
from tensorcore_audit.model.graph import Graph, Kernel, Location, Op, Supplied, Trait
from tensorcore_audit.model.machine_code import MachineCode
from tensorcore_audit.model.problems import Problem, counted
from tensorcore_audit.model.symbols import function_name, instantiation
from tensorcore_audit.model.targets import Target
from tensorcore_audit.readers.options import ReadOptions


def _definition_line(text: str, name: str) -> int | None:
    found = re.search(rf"__global__[^;{{}}]*?\b{re.escape(name)}\s*\(", text)
    return found and text.count("\n", 0, found.end()) + 1


def _own_target(code: MachineCode) -> Target | None:
    sm = code.arch and int(code.arch.removeprefix("sm_").rstrip("af"))
    return Target(sm, tensor_cores=sm >= 70) if sm else None


def read_device_code(path: Path, options: ReadOptions) -> list[Graph]:
    """With no target, one graph for each architecture in the file."""
    scanned = scan(path, ScanOptions(options.target, options.flags, options.cache, options.progress))
    text_of = cache(read_source)
    by_target = defaultdict(list)
    for code in scanned.kernels:
        file, name = Path(code.file), function_name(code.name).rpartition("::")[2]
        is_source = file.suffix.lower() in SOURCE_SUFFIXES
        supplied = Supplied(file, name, code.digest, options.flags.preprocessing) if is_source else None
        by_target[options.target or _own_target(code)].append(
            Op(
                instantiation(code.name),
                None,
                "unknown",
                kernels=(Kernel(code.name, code=code, supplied=supplied),),
                traits=frozenset({Trait.BARE_KERNEL}),
                location=Location(code.file, _definition_line(text_of(file), name) if is_source else None),
            )
        )
    message = (
        f"{counted(scanned.unloadable, 'translation unit')} built only "
        "for other GPUs cannot run, and went unaudited"
    )
    problems = (Problem("advice", "other-architectures", message, str(path)),) if scanned.unloadable else ()
    return [
        Graph(str(path), "binary", tuple(ops), target, problems=problems) for target, ops in by_target.items()
    ]
