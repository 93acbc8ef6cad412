"""Counts what a model's functions and subgraphs expand to, so that one past the limits is refused at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.problems import AuditError, refusal
from tensorcore_audit.readers.onnx.ops import CONTRACTION_OPS

FunctionKey = tuple[str, str, str]  # domain, name and overload


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def functions_of(model: ModelProto) -> dict[FunctionKey, FunctionProto]:
    """Those that are expanded. A contraction is known by its name, whatever body the model gives it."""
    keyed = {(domain_of(each.domain), each.name, each.overload): each for each in model.functions}
    return {key: function for key, function in keyed.items() if key[:2] not in CONTRACTION_OPS}


def _subgraphs(attributes: Iterable[AttributeProto]) -> Iterator[GraphProto]:
    for each in attributes:
        yield from [each.g] if each.type == AttributeProto.GRAPH else each.graphs


class _Size(NamedTuple):
    ops: int = 0
    depth: int = 0
    references: int = (
        0  # to the enclosing function's attributes that are graphs, each of which is walked again
    )


class _Counter:
    def __init__(self, model: ModelProto, label: str) -> None:
        self._functions, self._label = functions_of(model), label
        self._sizes: dict[FunctionKey, _Size] = {}

    def _too_deep(self) -> AuditError:
        return refusal(
            Code.LIMIT_EXCEEDED, f"graphs and functions nest over {limits.NESTING} deep", self._label
        )

    def _node(self, node: NodeProto, level: int) -> _Size:
        key = (domain_of(node.domain), node.op_type, node.overload)
        function = self._functions.get(key)
        attributes = (*node.attribute, *(function.attribute_proto if function else ()))
        inner = [self.nodes(graph.node, level + 1) for graph in _subgraphs(attributes)]
        graphs = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
        references = sum(bool(each.ref_attr_name) and each.type in graphs for each in node.attribute)
        body = _Size(references=1)
        if function:
            if key not in self._sizes:
                self._sizes[key] = self.nodes(function.node, level + 1)
            body = self._sizes[key]
        return _Size(
            1 + body.ops + body.references * sum(each.ops for each in inner),
            bool(function or inner) + body.depth + max((each.depth for each in inner), default=0),
            body.references * (references + sum(each.references for each in inner)),
        )

    def nodes(self, nodes: Iterable[NodeProto], level: int) -> _Size:
        if level > limits.NESTING:  # also where a function calls itself
            raise self._too_deep()
        ops = depth = references = 0
        for node in nodes:
            size = self._node(node, level) if node.attribute or self._functions else _Size(1)
            ops, depth, references = ops + size.ops, max(depth, size.depth), references + size.references
        if depth > limits.NESTING:
            raise self._too_deep()
        if ops > limits.OPS:
            raise refusal(Code.LIMIT_EXCEEDED, f"more than {limits.OPS:,} ops", self._label)
        return _Size(ops, depth, references)


def check_expansion(model: ModelProto, label: str) -> None:
    _Counter(model, label).nodes(model.graph.node, 0)
