"""Tells inputs apart by content. Each reader is imported only when its format turns up."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from pathlib import Path

from msgspec import UNSET, Raw, Struct, UnsetType, field, structs

from tensorcore_audit.binaries.scan import files_in, is_device_code
from tensorcore_audit.files.archives import GZIP_MAGIC, ZIP_MAGIC, gunzip, open_zip, read_member
from tensorcore_audit.files.folders import all_files
from tensorcore_audit.files.text import decode_json, decode_text, map_file, too_large
from tensorcore_audit.model import limits
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.readers.options import ReadOptions

_HEAD = 1 << 16
_PARALLEL_BYTES = 2 * limits.MIB  # below this, starting processes costs more than it saves
_MOST_WORKERS = 8  # each holds a whole trace in memory
_EXPORT_COMMANDS = {
    ".nsys-rep": "nsys export --type sqlite {0}",
    ".qdrep": "nsys export --type sqlite {0}",
    ".ncu-rep": "ncu --import {0} --csv --page raw > {1}.csv",
    ".engine": "trtexec --loadEngine={0} --profilingVerbosity=detailed --exportLayerInfo={1}.graph.json",
}
_REPORT_MAGICS = {b"NVIDIA Tegra Profiler Report": ".nsys-rep", b"NVR\0": ".ncu-rep", b"ftrt": ".engine"}
_GRAPH_SUFFIXES = (".json", ".gz", ".onnx", ".pt2", ".sqlite", ".csv", ".nsys-rep", ".ncu-rep")
_GRAPH_MARKS = re.compile(rb'"(?:traceEvents|Layers|ph|site)"\s*:|Kernel Name|Total Time')
_OUR_OUTPUT = re.compile(rb'\{\s*"\$?schema"\s*:\s*(?:\d+\s*,|"[^"]*sarif)')
_PLAN_OP = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(?:\[\[\s*op\s*\]\]|op\s*=\s*\[)", re.MULTILINE)
_FORMATS = (
    "an ONNX model, a torch.export .pt2, a PyTorch profiler trace, an Nsight export, TensorRT layer "
    "information, a plan, a binary or CUDA source"
)


class _JsonKeys(Struct):
    trace_events: Raw | UnsetType = field(name="traceEvents", default=UNSET)
    layers: Raw | UnsetType = field(name="Layers", default=UNSET)
    op: Raw | UnsetType = UNSET
    schema: Raw | UnsetType = UNSET


def _read_json(data: memoryview, head: bytes, path: Path, options: ReadOptions) -> Graph:
    from tensorcore_audit.readers.torch import kineto

    if head.startswith(b"["):
        if re.search(rb'"(?:averageMs|timeMs)"', head):
            raise refusal(
                "unknown-format", "this is a TensorRT profile; give the .graph.json beside it", path
            )
        return kineto.read_trace(data, str(path), bare_list=True)
    keys = None if b'"traceEvents"' in head else decode_json(data, _JsonKeys, path, "a JSON object")
    if not keys or keys.trace_events is not UNSET:
        return kineto.read_trace(data, str(path), bare_list=False)
    if keys.layers is not UNSET:
        from tensorcore_audit.readers.tensorrt.layers import read_engine

        return read_engine(data, path)
    if keys.schema is not UNSET:
        raise refusal(
            "unknown-format", "this is output of ours, not an input; `diff` reads saved reports", path
        )
    return _read_plan(data, path, options)


def _read_plan(data: memoryview, path: Path, options: ReadOptions) -> Graph:
    from tensorcore_audit.readers.plan.reader import read_plan

    if len(data) > limits.DOCUMENT_BYTES:
        raise too_large(path, limits.DOCUMENT_BYTES)
    return read_plan(path, decode_text(data, path), options)


def _read_text(data: memoryview, head: bytes, path: Path, options: ReadOptions) -> Graph:
    from tensorcore_audit.readers.nsight import csv_table, ncu, nsys_summary

    if path.suffix.lower() == ".toml" or _PLAN_OP.search(head):
        return _read_plan(data, path, options)
    if head.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" not in head:
        text = decode_text(data, path)
        if header := csv_table.find_header(text, ncu.COLUMN):
            return ncu.read_report(csv_table.Table(text, header, str(path)))
        if header := csv_table.find_header(text, nsys_summary.COLUMN):
            table = csv_table.Table(text, header, str(path))
            return nsys_summary.read_summary(table, ends_in_newline=text.endswith(("\n", "\r")))
    is_pointer = head.startswith(b"version https://git-lfs")
    raise refusal(
        "unknown-format",
        "this is a Git LFS pointer: run `git lfs pull`" if is_pointer else f"not {_FORMATS}",
        path,
    )


def _read_zip(path: Path, options: ReadOptions) -> list[Graph]:
    from tensorcore_audit.readers.device_code import reader as device_code
    from tensorcore_audit.readers.torch import exported

    with open_zip(path) as archive:
        members = [each for each in archive.infolist() if exported.GRAPH_MEMBER.fullmatch(each.filename)]
        if members and path.suffix != ".whl":
            programs = (read_member(archive, member) for member in members)
            return [graph for data in programs for graph in exported.read_program(data, str(path), options)]
        if any(name.endswith("data.pkl") for name in archive.namelist()):
            raise refusal(
                "unknown-format", "this is a pickled checkpoint; save the model with torch.export.save", path
            )
    return device_code.read_device_code(path, options)


def _read(path: Path, options: ReadOptions) -> list[Graph]:
    data = memoryview(b"") if path.is_dir() else map_file(path)
    head, suffix = bytes(data[:_HEAD]), path.suffix.lower()
    if path.is_dir() or is_device_code(path, head):
        from tensorcore_audit.readers.device_code.reader import read_device_code

        return read_device_code(path, options)
    report = next((kind for magic, kind in _REPORT_MAGICS.items() if head.startswith(magic)), suffix)
    if report in _EXPORT_COMMANDS:
        command = _EXPORT_COMMANDS[report].format(
            shlex.quote(str(path)), shlex.quote(str(path.with_suffix("")))
        )
        raise refusal(
            "needs-export", f"only NVIDIA's tools read this format. Export it first:\n{command}", path
        )
    if head.startswith(ZIP_MAGIC):
        return _read_zip(path, options)
    if head.startswith(b"SQLite format 3"):
        from tensorcore_audit.readers.nsight.nsys_sqlite import read_export

        return [read_export(path)]
    if head.startswith(GZIP_MAGIC):
        data = gunzip(path)
        head = bytes(data[:_HEAD])
    if head.startswith(b"\x08"):  # the field that every ONNX model starts with
        from tensorcore_audit.readers.onnx.model import read_model

        return read_model(data, str(path), options)
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not head:
        raise refusal("no-ops", "the file is empty", path)
    is_json = re.match(rb"\{|\[\s*[{\]]", head)
    return [(_read_json if is_json else _read_text)(data, head, path, options)]


def read_input(path: Path, options: ReadOptions) -> list[Graph]:
    """One graph for each combination of `--dim` sizes. Never empty, and no graph is."""
    graphs = _read(path, options)
    if not all(graph.ops for graph in graphs):
        raise refusal("no-ops", "holds no ops, so there is nothing to audit", path)
    for op in (op for graph in graphs for op in graph.ops if op.kind != "memory"):
        if (
            any((size or 0) > limits.SIZE for size in structs.astuple(op.shape))
            or (op.flops or 0) > limits.SIZE**5
        ):
            raise refusal("limit-exceeded", f"{op.site} has a size over the limit of {limits.SIZE:,}", path)
    return graphs


def _is_graph(file: Path, *, among_code: bool) -> bool:
    suffix = file.suffix.lower()
    if suffix == ".toml":
        return bool(_PLAN_OP.search(map_file(file)))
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
        raise refusal("no-ops", "the folder holds no trace, model, plan or device code", path)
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
