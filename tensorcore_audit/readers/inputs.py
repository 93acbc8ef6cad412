"""Gives each input to the reader that recognises its content."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from tensorcore_audit.binaries.scan import files_in
from tensorcore_audit.files.folders import all_files
from tensorcore_audit.files.text import map_file
from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph, Op
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.readers import non_inputs
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.plan import OP_TABLE
from tensorcore_audit.readers.registry import READERS

_PARALLEL_BYTES = 2 * limits.MIB  # below this, starting processes costs more than it saves
_MOST_WORKERS = 8  # each holds a whole trace in memory
_GRAPH_SUFFIXES = (".json", ".gz", ".onnx", ".pt2", ".sqlite", ".csv", ".nsys-rep", ".ncu-rep")
_GRAPH_MARKS = re.compile(rb'"(?:traceEvents|Layers|ph|site)"\s*:|Kernel Name|Total Time')
_OUR_OUTPUT = re.compile(rb'\{\s*"\$?schema"\s*:\s*(?:\d+\s*,|"[^"]*sarif)')


def _read(path: Path, options: ReadOptions) -> list[Graph]:
    if path.is_dir():
        from tensorcore_audit.readers.device_code.reader import read_path

        return read_path(path, options)
    file = InputFile(path)
    if mistake := non_inputs.known_mistake(file):
        raise mistake
    for reader in READERS:
        if reader.recognises(file):
            return reader.read(file, options)
    raise non_inputs.unrecognised(file)


def _is_oversized(op: Op) -> bool:
    gemm = op.gemm
    sizes = (gemm.m, gemm.n, gemm.k, gemm.batch)
    return any((size or 0) > limits.SIZE for size in sizes) or (op.flops or 0) > limits.SIZE**5


def read_input(path: Path, options: ReadOptions) -> list[Graph]:
    """One graph for each combination of `--dim` sizes. Never empty, and no graph is."""
    graphs = _read(path, options)
    if not all(graph.ops for graph in graphs):
        raise refusal(Code.NO_OPS, "holds no ops, so there is nothing to audit", path)
    for op in (op for graph in graphs for op in graph.ops if op.kind != "memory"):
        if _is_oversized(op):
            raise refusal(
                Code.LIMIT_EXCEEDED, f"{op.site} has a size over the limit of {limits.SIZE:,}", path
            )
    return graphs


def _is_graph(file: Path, *, among_code: bool) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".toml":
        return bool(OP_TABLE.search(map_file(file)))
    if suffix not in _GRAPH_SUFFIXES or file.name.endswith(".profile.json") or file.name.startswith("."):
        return False
    if suffix == ".json" and _OUR_OUTPUT.match(map_file(file)):
        return False
    # Kernel caches and packages are full of JSON and CSV of their own, so there the content must tell.
    if among_code and suffix == ".gz":
        return file.name.lower().endswith(".json.gz")
    return not among_code or suffix not in (".json", ".csv") or bool(_GRAPH_MARKS.search(map_file(file)))


def expand(path: Path) -> list[Path]:
    """A folder stands for the traces, models and plans below it, and for its device code."""
    if not path.is_dir():
        return [path]
    has_code = any(files_in(path))
    graphs = [file for file in all_files(path) if _is_graph(file, among_code=has_code)]
    if not graphs and not has_code:
        raise refusal(Code.NO_OPS, "the folder holds no trace, model, plan or device code", path)
    return [*graphs, path] if has_code else graphs


def read_inputs(paths: Sequence[Path], options: ReadOptions) -> list[Graph]:
    files = list(dict.fromkeys(file for path in paths for file in expand(path)))
    workers = min(len(files), os.cpu_count() or 1, _MOST_WORKERS)
    if (
        options.parallel
        and workers > 1
        and sum(file.stat().st_size for file in files if file.is_file()) > _PARALLEL_BYTES
    ):
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
            read = list(pool.map(read_input, files, repeat(replace(options, progress=None))))
    else:
        read = [read_input(file, options) for file in files]
    return [graph for graphs in read for graph in graphs]
