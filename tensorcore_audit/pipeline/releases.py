"""Applies `--framework` and its version to the inputs that they are for."""

from msgspec import structs

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.frameworks import version_text
from tensorcore_audit.model.graph import Graph
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.readers.common.options import ReadOptions


def _check(graphs: list[Graph], options: ReadOptions) -> None:
    """A flag that fits no input, or several frameworks, must not seem to have been obeyed."""
    names = sorted({graph.framework.name for graph in graphs})
    found = " and ".join(names)
    if options.framework and options.framework.name not in names:
        message = (
            f"--framework {options.framework.name}: the inputs are for {found}. An ONNX model may be for "
            "onnxruntime or tensorrt, and a plan names its own in `framework`"
        )
        raise refusal(Code.BAD_VALUE, message)
    if options.framework_version and not options.framework and len(names) > 1:
        raise refusal(Code.BAD_VALUE, f"--framework-version: the inputs are for {found}, so pass --framework")


def with_release(graphs: list[Graph], options: ReadOptions) -> list[Graph]:
    _check(graphs, options)
    return [
        structs.replace(
            graph, framework_version=options.version_of(graph.framework) or graph.framework_version
        )
        for graph in graphs
    ]


def release_flags(options: ReadOptions) -> list[str]:
    name = ["--framework", options.framework.name] if options.framework else []
    version = options.framework_version
    return [*name, "--framework-version", version_text(version)] if version else name
