"""Live PyTorch objects. Each is saved as PyTorch would save it, and read like any other file."""

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import structs

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import AuditError, Problem, refusal
from tensorcore_audit.readers.common.options import ReadOptions
from tensorcore_audit.readers.inputs import read_input
from tensorcore_audit.readers.torch.settings import as_configured


def _save(source: Any, folder: Path, example_inputs: Any, example_kwargs: Mapping[str, Any] | None) -> Path:
    torch = sys.modules.get("torch")  # whoever holds one of its objects has imported it
    if torch and isinstance(source, torch.profiler.profile):
        source.export_chrome_trace(str(folder / "trace.json"))
        return folder / "trace.json"
    if torch and isinstance(source, torch.nn.Module):
        if example_inputs is None and example_kwargs is None:
            raise refusal(Code.BAD_INPUT, "an nn.Module needs example_inputs=(...) to be traced")
        listed = () if example_inputs is None else example_inputs
        args = tuple(listed) if isinstance(listed, tuple | list) else (listed,)
        source = torch.export.export(source, args, dict(example_kwargs or {}), strict=False)
    if torch and isinstance(source, torch.export.ExportedProgram):
        torch.export.save(source, folder / "program.pt2")
        return folder / "program.pt2"
    message = (
        f"cannot audit a {type(source).__name__}: give a path, an nn.Module, an ExportedProgram or a profile"
    )
    raise refusal(Code.BAD_INPUT, message)


def _as_configured(graph: Graph, source: Any) -> Graph:
    """A model would run under this process's settings, which its export does not record."""
    graph = structs.replace(graph, ops=tuple(map(as_configured, graph.ops)))
    if not isinstance(source, sys.modules["torch"].nn.Module):
        return graph
    message = "this covers the forward pass only; tensorcore_audit.record() sees a whole training step"
    return structs.replace(graph, problems=(*graph.problems, Problem.of(Code.FORWARD_ONLY, message)))


def read_object(
    source: Any, options: ReadOptions, example_inputs: Any, example_kwargs: Mapping[str, Any] | None
) -> list[Graph]:
    label = type(source).__name__
    with tempfile.TemporaryDirectory() as folder:
        try:
            graphs = read_input(_save(source, Path(folder), example_inputs, example_kwargs), options)
        except AuditError as error:
            raise AuditError(*(structs.replace(each, file=label) for each in error.problems)) from error
        except Exception as error:  # tracing runs the user's code, which may raise anything
            raise refusal(Code.BAD_INPUT, f"PyTorch could not export it: {error}", label) from error
    graphs = [graph if graph.format.is_recording else _as_configured(graph, source) for graph in graphs]
    return [
        structs.replace(
            graph, input=label, problems=tuple(structs.replace(each, file=label) for each in graph.problems)
        )
        for graph in graphs
    ]
