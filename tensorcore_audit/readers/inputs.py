"""Gives each input to the reader that recognises its content."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph, Op
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.model.report import Skipped
from tensorcore_audit.readers import non_inputs
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.registry import READERS

_PARALLEL_BYTES = 2 * limits.MIB  # below this, starting processes costs more than it saves
_MOST_WORKERS = 8  # each holds a whole trace in memory


class Inputs(NamedTuple):
    graphs: list[Graph]
    skipped: list[Skipped]


def _read(path: Path, options: ReadOptions) -> list[Graph]:
    file = InputFile(path)
    if mistake := non_inputs.known_mistake(file):
        raise mistake
    for reader in READERS:
        if reader.recognises(file):
            return reader.read(file, options)
    raise non_inputs.unrecognised(file)


def _is_oversized(op: Op) -> bool:
    gemm = op.gemm
    sizes = (gemm.m, gemm.n, gemm.k, gemm.batch, op.count)
    return any((size or 0) > limits.SIZE for size in sizes) or (op.flops or 0) > limits.SIZE**5


def read_input(path: Path, options: ReadOptions) -> list[Graph]:
    """One graph for each combination of `--dim` sizes. Never empty, and no graph is."""
    graphs = _read(path, options)
    if not all(graph.ops for graph in graphs):
        raise refusal(Code.NO_OPS, "holds no ops, so there is nothing to audit", path)
    for op in (op for graph in graphs for op in graph.ops if op.kind != "memory"):
        if _is_oversized(op):
            message = f"{op.site} has a size or a count over the limit of {limits.SIZE:,}"
            raise refusal(Code.LIMIT_EXCEEDED, message, path)
    return graphs


def _read_files(files: list[Path], options: ReadOptions) -> list[list[Graph]]:
    workers = min(len(files), os.cpu_count() or 1, _MOST_WORKERS) if options.parallel else 1
    if workers < 2 or sum(file.stat().st_size for file in files if file.is_file()) <= _PARALLEL_BYTES:
        return [read_input(file, options) for file in files]
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        return list(pool.map(read_input, files, repeat(replace(options, progress=None))))


class _Gatherer:
    """Lists the files to read, in order. A folder's device code is read as it is met."""

    def __init__(self, options: ReadOptions, policy: Path | None) -> None:
        self._options, self._policy = options, policy
        self.found: dict[Path, list[Graph] | None] = {}
        self.skipped: dict[Path, Skipped] = {}

    def add(self, path: Path) -> None:
        if not path.is_dir():
            self.found.setdefault(path, None)
            return
        from tensorcore_audit.readers.device_code.reader import read_folder
        from tensorcore_audit.readers.folders import contents_of

        contents = contents_of(path, self._policy)
        code, without_kernels = read_folder(path, contents.device_code, self._options)
        if not contents.inputs and not code:
            raise refusal(Code.NO_OPS, "the folder holds no trace, model, plan or device code", path)
        self.found |= dict.fromkeys(contents.inputs) | {path: code}
        self.skipped |= {Path(each.file): each for each in (*contents.skipped, *without_kernels)}


def read_inputs(paths: Sequence[Path], options: ReadOptions, policy: Path | None = None) -> Inputs:
    """`policy` is never taken for an input, should it lie in a folder that is one."""
    gatherer = _Gatherer(options, policy)
    for path in dict.fromkeys(paths):
        gatherer.add(path)
    files = [path for path, graphs in gatherer.found.items() if graphs is None]
    read = gatherer.found | dict(zip(files, _read_files(files, options), strict=True))
    graphs = [graph for own in read.values() for graph in own or ()]
    used = {*files, *(path for graph in graphs for path in graph.sidecars)}
    return Inputs(graphs, [each for path, each in sorted(gatherer.skipped.items()) if path not in used])
