"""Finds the matmul in a Mul of two operands broadcast against each other, and the sum that follows."""

from collections import defaultdict

from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.sizes import Size, either, product
from tensorcore_audit.model.work import Gemm
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.onnx.info import Factors, Info
from tensorcore_audit.readers.onnx.ops import Part
from tensorcore_audit.readers.onnx.values import Attributes

SUMS = (("", "ReduceSum"), ("", "ReduceMean"))


def _aligned(left: Tensor, right: Tensor, rank: int) -> Factors:
    first, second = (
        each._replace(dims=(1,) * (rank - each.rank) + (each.dims or ())) for each in (left, right)
    )
    return first, second


def _axes(factors: Factors) -> list[tuple[Size, Size]]:
    return list(zip(factors[0].dims or (), factors[1].dims or (), strict=True))


def _are_crossed(factors: Factors) -> bool:
    """Whether each has an axis along which the other is repeated."""
    return {(left == 1, right == 1) for left, right in _axes(factors)} >= {(True, False), (False, True)}


def factors_of(op_type: str, operands: list[Info], attributes: Attributes) -> Factors | None:
    inner = next((each.origin.factors for each in operands if each.origin.factors), None)
    if op_type == "Transpose" and inner:
        order = attributes.get("perm") or range(inner[0].rank)[::-1]
        left, right = (each._replace(dims=tuple(map(each.dim, order))) for each in inner)
        return left, right
    if op_type not in ("Mul", "Div") or len(operands) != 2:
        return None
    left, right = (each.tensor._replace(dims=each.origin.own_dims or each.dims) for each in operands)
    rank = max(each.tensor.rank for each in operands)
    if op_type == "Mul" and _are_crossed(own := _aligned(left, right, rank)):
        return own
    return inner and _aligned(*inner, max(rank, inner[0].rank))  # a scale or a mask leaves it a product


def _gemm(factors: Factors, summed: set[int]) -> Gemm | None:
    sizes = defaultdict(list)
    for axis, (left, right) in enumerate(_axes(factors)):
        if (left, right) != (1, 1):
            side = "n" if left == 1 else "m" if right == 1 else "batch"
            size = right if left == 1 else left if right == 1 else either(left, right)
            sizes[side if axis not in summed else "k" if side == "batch" else "also_summed"].append(size)
    if not sizes.keys() >= {"m", "n", "k"}:
        return None
    m, n, k, batch = map(product, (sizes["m"], sizes["n"], sizes["k"], sizes["batch"] + sizes["also_summed"]))
    first, second = factors
    is_turned = first.is_weight if first.is_weight != second.is_weight else Gemm(n=n).lacks_tile
    return Gemm(n, m, k, batch) if is_turned else Gemm(m, n, k, batch)


def summed_product(data: Info, axes: Info | None, attributes: Attributes) -> Part:
    """Memory work, unless a matmul with a tile to fill would do the same."""
    factors = data.origin.factors
    if not factors:
        return Part("memory")
    if axes is None:
        listed = attributes.get("axes", [])  # with none it sums everything, or nothing
    elif axes.value is None or None in (listed := axes.value.ravel().tolist()):
        return Part("unknown")
    gemm = _gemm(factors, {axis % factors[0].rank for axis in listed})
    return Part("matmul", gemm, Dispatch.MULTIPLY_AND_SUM) if gemm and not gemm.lacks_tile else Part("memory")
