"""Sizes a custom op as the PyTorch op that its user likens it to."""

from msgspec import structs

from tensorcore_audit.model.graph import Op
from tensorcore_audit.readers.aten import ops as aten
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.common.operands import Tensor

_ATEN_TWINS = {"linear": "linear", "matmul": "matmul", "attention": "scaled_dot_product_attention"}


def _agree(like: str, call: Call) -> bool:
    """A packed weight, or operands in another order, would give sizes that are not the op's."""
    a, b = call.tensor("a"), call.tensor("b")
    has_all = b.rank > 1 and (like != "attention" or call.tensor("value").rank > 1)
    return has_all and a.dim(-1) == b.dim(-2 if like == "matmul" else -1)


def likened(op: Op, like: str) -> list[Op]:
    """Its first tensors are taken for the twin's operands."""
    row = aten.find_contraction(f"aten::{_ATEN_TWINS.get(like)}")
    if not row:
        return [structs.replace(op, kind="memory", operands=())]
    tensors = (Tensor(each.dims, each.dtype) for each in op.operands)
    call = Call(zip(("a", "b", "value"), tensors, strict=False), enable_gqa=True)
    if not _agree(like, call):
        gap = f'It is declared like "{like}", but its first tensors do not fit. Give record() a function.'
        return [structs.replace(op, gap=gap)]
    return [
        structs.replace(
            op, kind=each.kind, dtype=each.dtype, work=each.work, dispatch=each.dispatch, operands=()
        )
        for each in aten.build_ops(op.site, op.name or "", row, call)
    ]
