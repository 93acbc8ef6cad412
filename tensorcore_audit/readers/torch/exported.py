"""torch.export archives. Only the JSON graph is read: no torch, no pickle."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import structs

from tensorcore_audit.files.archives import open_zip, read_member
from tensorcore_audit.files.text import decode_json
from tensorcore_audit.frameworks import PYTORCH
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.frameworks import minor_release
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import Problem, refusal
from tensorcore_audit.readers.aten.lineage import WEIGHT
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.common.reader import InputFile
from tensorcore_audit.readers.torch import EXPORT, GRAPH_MEMBER
from tensorcore_audit.readers.torch import exported_format as saved
from tensorcore_audit.readers.torch.exported_graph import SYMBOL, Scope, Walker, hint_of

_SCHEMA_MAJORS = (7, 8)
# Up to torch 2.6 these were written bare, which is not JSON.
_BARE_FLOAT = re.compile(rb'("as_float": )(-?Infinity|NaN)')
_DECOMPOSED_MARKED_SINCE = 8  # schema 7 names the same verifier before and after run_decompositions
_WHAT = "a torch.export graph"


def _expressions(graph: saved.Graph) -> list[saved.Expression]:
    inner = (each.arg.as_graph.graph for node in graph.nodes for each in node.inputs if each.arg.as_graph)
    own = [size.as_expr for meta in graph.tensor_values.values() for size in meta.sizes if size.as_expr]
    return own + [each for subgraph in inner for each in _expressions(subgraph)]


def _decoded(data: memoryview, label: str) -> saved.Program:
    data = memoryview(_BARE_FLOAT.sub(rb'\1"\2"', bytes(data)))
    version = decode_json(data, saved.Header, label, _WHAT).schema_version
    if not isinstance(version, saved.Version) or version.major not in _SCHEMA_MAJORS:
        found = f"{version.major}.{version.minor}" if isinstance(version, saved.Version) else version
        message = f"torch.export schema {found} is not known; this release reads 7.x and 8.x"
        raise refusal(Code.UNKNOWN_VERSION, message, label)
    program = decode_json(data, saved.Program, label, _WHAT)
    return program if version.major >= _DECOMPOSED_MARKED_SINCE else structs.replace(program, verifiers=[])


class _Symbols(NamedTuple):
    names: set[str]
    hints: dict[str, int]  # the sizes that they were exported with
    hinted: set[str]  # those that are part of any expression with a hint


def _symbols(graph: saved.Graph) -> _Symbols:
    found = _Symbols(set(), {}, set())
    for text, expression in {each.expr_str: each for each in _expressions(graph)}.items():
        names, hint = SYMBOL.findall(text), hint_of(expression)
        found.names.update(names)
        if hint is not None:
            found.hinted.update(names)
            if symbol := SYMBOL.match(text):
                found.hints[symbol[1]] = hint
    return found


def _weight_names(module: saved.Module) -> set[str]:
    inputs = zip(module.graph.inputs, module.signature.input_specs, strict=False)
    return {name for each, spec in inputs if "user_input" not in spec for name in each.tensor_names}


def _graphs(program: saved.Program, label: str, options: ReadOptions) -> Iterator[Graph]:
    module = program.graph_module
    names, hints, hinted = _symbols(module.graph)
    for overrides in options.bindings(names):
        walker = Walker(label, hints, overrides, options.autocast)
        walker.walk(module.graph, Scope(dict.fromkeys(_weight_names(module), WEIGHT), options.autocast))
        if "ATEN" in program.verifiers:
            message = (
                "run_decompositions has rewritten attention as fp32 bmm, which is not what runs; "
                "audit the export before it"
            )
            walker.problems.append(Problem.of(Code.DECOMPOSED_GRAPH, message, label))
        yield Graph(
            label,
            EXPORT.format,
            PYTORCH,
            walker.finished_ops(),
            framework_version=minor_release(program.torch_version),
            dims=tuple(sorted((hints | overrides).items())),
            dim_names=tuple(sorted(names)),
            unbound_dims=tuple(sorted(names - hinted - overrides.keys())),
            problems=tuple(walker.problems),
        )


def read(file: InputFile, options: ReadOptions) -> list[Graph]:
    with open_zip(file.path) as archive:
        members = [each for each in archive.infolist() if GRAPH_MEMBER.fullmatch(each.filename)]
        programs = (_decoded(read_member(archive, member), file.label) for member in members)
        return [graph for program in programs for graph in _graphs(program, file.label, options)]
