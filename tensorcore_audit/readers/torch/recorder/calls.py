"""Turns one call of a PyTorch op into ops."""

from collections.abc import Callable
from functools import cache, partial
from math import ceil
from typing import Any, NamedTuple

import torch
from msgspec import structs

from tensorcore_audit.model.graph import Op, Operand
from tensorcore_audit.model.kinds import Dispatch, Kind
from tensorcore_audit.model.sizes import divide, product
from tensorcore_audit.model.work import MIN_TILE, Attention, Conv, Gemm
from tensorcore_audit.readers.aten import lineage
from tensorcore_audit.readers.aten import ops as aten
from tensorcore_audit.readers.aten.call import Call
from tensorcore_audit.readers.common import contractions
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.torch.recorder.tensors import Tensors, tensors_in

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_ATTENTION_PASSES = 2.5  # a fused backward computes the scores again


class Facts(NamedTuple):
    name: str
    kind: Kind
    row: aten.AtenOp | None
    is_view: bool = False
    is_composite: bool = False  # PyTorch writes it in terms of other ops
    is_autocast: bool = False


def _is_composite(overload: str) -> bool:
    """Where a device has a kernel of its own, the composite one would give other results."""
    if not torch._C._dispatch_has_kernel(overload):
        return False
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload)
    return has_kernel(COMPOSITE) and not any(map(has_kernel, ("CPU", "CUDA", "CompositeExplicitAutograd")))


@cache
def facts_of(func: Any) -> Facts:
    if not isinstance(func, torch._ops.OpOverload):
        name = f"higher_order::{func.name()}"
        return Facts(name, "unknown", aten.find_contraction(name), is_autocast=True)
    name = func._schema.name
    row, kind = aten.find_contraction(name), aten.kind_of(name)
    if func.namespace in ("prim", "profiler"):  # a question about a tensor, or a range's marker
        return Facts(name, "memory", None, is_view=True)
    is_composite = _is_composite(func.name())
    writes_out = any(each.is_out for each in func._schema.arguments)
    return Facts(
        name,
        kind,
        row,
        func.is_view and not is_composite,
        is_composite,
        aten.is_autocast(name) and not writes_out,
    )


def _unpacked_sequences(data: Tensor, batch_sizes: Tensor, *rest: Any) -> list[Any]:
    """As a padded input with the mean number of sequences at each step."""
    steps, tokens = batch_sizes.dim(0) or 1, data.dim(0) or 0
    return [data._replace(dims=(steps, ceil(tokens / steps), data.dim(1))), *rest]


def _bound(func: Any, row: aten.AtenOp, args: Any, kwargs: Any, result: Any, tensors: Tensors) -> Call:
    values = list(args)
    if isinstance(func, torch._ops.OpOverload):
        values += [kwargs.get(each.name, each.default_value) for each in func._schema.arguments[len(args) :]]
    out = next(map(tensors.describe, tensors_in([result])), None)
    described = list(map(tensors.value, values))
    is_packed = row.kind == "recurrence" and func._overloadname == "data"
    return aten.bind(row, _unpacked_sequences(*described) if is_packed else described, out)


def _conv_gradients(op: Op, forward: Conv, wanted: list[int]) -> list[Op]:
    """The input's is the transposed convolution, and the weight's a GEMM that sums over every pixel."""
    gemm = forward.gemm
    of_input = structs.replace(
        forward,
        in_channels=forward.out_channels,
        out_channels=forward.in_channels,
        size=forward.out_size,
        out_size=forward.size,
        transposed=not forward.transposed,
    )
    works = [of_input, Gemm(gemm.n, gemm.k, gemm.m, gemm.batch)]
    is_depthwise = forward.groups == forward.in_channels != 1
    if gemm.lacks_tile or is_depthwise:  # what keeps the forward off tensor cores keeps these off too
        works = [forward, forward]
    return [structs.replace(op, work=work, passes=1.0) for work, on in zip(works, wanted, strict=False) if on]


def _transformer_layer(op: Op, args: Any, tensors: Tensors) -> list[Op]:
    """The fused inference paths of nn.MultiheadAttention and nn.TransformerEncoderLayer."""
    operands = list(map(tensors.describe, tensors_in(args)))
    x, (width, heads) = operands[0], [each for each in args if type(each) is int][:2]
    weights = [each for each in operands if each.is_weight and each.rank == 2]
    if not x.dims or not weights:
        return [op]
    head_dim = divide(width, heads)
    scores = Attention(
        x.dim(0), heads, heads, x.dim(1), x.dim(1), head_dim, head_dim, causal=False, mask=False
    )
    linears = [
        Op(
            "",
            op.name,
            "matmul",
            op.dtype,
            contractions.linear(x._replace(dims=(x.elements(0, -1), each.dim(1))), each),
        )
        for each in weights
    ]
    return [
        *linears,
        Op("", op.name, "attention", op.dtype, scores, Dispatch.BY_SHAPE if op.dtype else op.dispatch),
    ]


def contraction_ops(
    func: Any, row: aten.AtenOp, args: Any, kwargs: Any, result: Any, tensors: Tensors
) -> list[Op]:
    name, call = facts_of(func).name, _bound(func, row, args, kwargs, result, tensors)
    if row.kind == "conv" and call.tensor("b").dim(1) != 1:
        # The weight tells the layout. An activation's strides differ from one device to the next.
        call["a"] = call.tensor("a")._replace(strides=None)
    ops = aten.build_ops("", name, row, call)
    if name == "aten::convolution_backward" and isinstance(ops[0].work, Conv):
        ops = _conv_gradients(ops[0], ops[0].work, call["output_mask"])
    elif name in ("aten::_native_multi_head_attention", "aten::_transformer_encoder_layer_fwd"):
        ops = _transformer_layer(ops[0], args, tensors)
    elif name == "higher_order::flex_attention_backward" and ops[0].flops:
        ops = [structs.replace(ops[0], total_flops=2 * ops[0].flops)]
    return [op for op in ops if op.flops != 0]  # an expert may get no tokens


def other_op(facts: Facts, args: Any, operands: list[Any], tensors: Tensors) -> Op:
    if facts.kind == "unknown":
        described = list(map(tensors.describe, operands))
        return Op(
            "", facts.name, "unknown", operands=tuple(Operand(each.dims, each.dtype) for each in described)
        )
    if facts.name in lineage.SUMS:
        described, sources = list(map(tensors.describe, operands)), list(map(tensors.lineage_of, operands))
        dim = tensors.value(args[len(operands)]) if len(args) > len(operands) else None
        if found := lineage.summed_product(facts.name, described, sources, dim):
            return found
    return Op("", facts.name, "memory")


def as_gradient(op: Op, operands: list[Any], tensors: Tensors) -> Op:
    """A narrow weight's gradient has few rows at any batch size. Like its layer, it has no tile."""
    work = op.work
    if op.name != "aten::mm" or not isinstance(work, Gemm) or (work.m or MIN_TILE) >= MIN_TILE:
        return op
    if any(tensors.lineage_of(each).is_weight for each in operands):
        return op
    return structs.replace(op, work=structs.replace(work, m=work.n, n=work.m))


def backward_of(op: Op, needs_gradient: Callable[[int], bool]) -> Op:
    """Of an op such as attention, whose inner ops differ from one device to the next."""
    work = op.work
    if isinstance(work, Attention) and work.head_dim and work.value_dim:
        query, key, value = map(needs_gradient, range(3))
        depth = (query + key) * work.head_dim + ((query or key) + value) * work.value_dim
        flops, passes = product((2, work.batch, work.heads, work.query, work.key, depth)), _ATTENTION_PASSES
    else:
        flops, passes = product((2, op.flops)), 2.0
    return structs.replace(op, name=f"{op.name}_backward", phase="backward", passes=passes, total_flops=flops)
