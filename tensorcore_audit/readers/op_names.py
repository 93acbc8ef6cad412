"""The names that an op can have, for telling a slip in a policy from an op that a model lacks."""

from functools import cache

from tensorcore_audit.model.kinds import Kind
from tensorcore_audit.readers.aten import ops as aten
from tensorcore_audit.readers.plan.work import KINDS


def plan_kind(word: str) -> Kind | None:
    """The kind that a plan means by this word, such as `gemm`."""
    return KINDS.get(word.lower())


@cache
def contraction_names() -> frozenset[str]:
    """In lower case, with and without their namespaces."""
    from tensorcore_audit.readers.onnx.ops import CONTRACTION_OPS

    whole = [*aten.CONTRACTION_OPS, *("::".join(filter(None, key)) for key in CONTRACTION_OPS), *KINDS]
    return frozenset(name.lower() for each in whole for name in (each, each.rpartition("::")[2]))


def is_op_name(name: str) -> bool:
    from tensorcore_audit.readers.onnx.memory_ops import MEMORY_OPS

    bare = name.rpartition("::")[2]
    is_onnx = any(bare.lower() == op_type.lower() for _, op_type in MEMORY_OPS)
    return is_onnx or name.lower() in contraction_names() or aten.kind_of(f"aten::{bare}") != "unknown"
