"""Applies declarations of custom ops. They speak only of ops that are otherwise unknown."""

from collections.abc import Sequence

from msgspec import structs

from tensorcore_audit.model.graph import Graph, Op
from tensorcore_audit.policy.entries import CustomOp
from tensorcore_audit.policy.matching.patterns import PatternSet
from tensorcore_audit.readers.aten.custom import likened


def with_custom_ops(graph: Graph, customs: Sequence[CustomOp]) -> Graph:
    if not customs:
        return graph
    patterns = [(PatternSet(each.patterns), each.like) for each in customs]

    def declared(op: Op) -> list[Op]:
        if op.kind != "unknown" or op.kernels is not None or not op.name:  # a kernel speaks for itself
            return [op]
        like = next((like for own, like in patterns if own.matching(op.name)), None)
        return likened(op, like) if like else [op]

    return structs.replace(graph, ops=tuple(each for op in graph.ops for each in declared(op)))
