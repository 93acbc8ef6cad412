"""Where a tensor came from: a weight, a cast from 16 bits, or a broadcast product."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorcore_audit.model.dtypes import HALF_PRECISION, Dtype
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.common.products import Factors, aligned, are_crossed, summed_gemm


def _names(text: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in text.split())


_CASTS = _names("to _to_copy type_as")
_COPIES = _names("clone contiguous detach alias")
_VIEWS = _names(
    "t numpy_T mT transpose permute view _unsafe_view reshape flatten unflatten squeeze unsqueeze slice "
    "select narrow expand view_as reshape_as expand_as split split_with_sizes chunk unbind"
)
# Not `embedding`: the rows that it picks are activations.
_GATHERS = _names("index index_select gather take_along_dim repeat repeat_interleave")
_SAME_VALUES = _CASTS | _COPIES | _VIEWS | _GATHERS
SUMS = _names("sum mean nansum")
STARTS = _CASTS | {"aten::mul"}  # the ops that can give a lineage to a result of plain operands


class Lineage(NamedTuple):
    is_weight: bool = False
    is_widened: bool = False
    factors: Factors | None = None

    def marked(self, tensor: Tensor) -> Tensor:
        return tensor._replace(is_weight=self.is_weight, is_widened=self.is_widened)


PLAIN, WEIGHT = Lineage(), Lineage(is_weight=True)


def _unexpanded(tensor: Tensor) -> Tensor:
    if not tensor.dims or not tensor.strides:
        return tensor
    axes = zip(tensor.dims, tensor.strides, strict=False)
    return tensor._replace(dims=tuple(1 if stride == 0 else size for size, stride in axes))


def _factors(
    name: str, operands: Sequence[Tensor], sources: Sequence[Lineage], out: Tensor
) -> Factors | None:
    is_product = name.removesuffix("_") == "aten::mul"
    if is_product and len(operands) == 2:
        own = aligned(_unexpanded(operands[0]), _unexpanded(operands[1]), out.rank)
        if are_crossed(own):
            return own
    if not is_product and name not in _CASTS | _COPIES:  # a scale or a mask leaves it a product
        return None
    inner = next((each.factors for each in sources if each.factors), None)
    return inner and aligned(*inner, max(out.rank, inner[0].rank))


def derive(name: str, operands: Sequence[Tensor], sources: Sequence[Lineage], out: Tensor) -> Lineage:
    """Of an op's result, from each tensor among its arguments."""
    if not sources:
        return PLAIN
    factors = _factors(name, operands, sources, out)
    if name not in _SAME_VALUES:  # what is computed from weights alone, as by dequantising, is one too
        return Lineage(all(each.is_weight for each in sources), factors=factors)
    was_narrow = sources[0].is_widened or operands[0].dtype in HALF_PRECISION
    return Lineage(sources[0].is_weight, was_narrow and out.dtype is Dtype.F32, factors)


def summed_product(name: str, data: Tensor, lineage: Lineage, axes: object) -> Op | None:
    """The matmul that a sum completes, if that has a tile to fill."""
    if name not in SUMS or not lineage.factors or not isinstance(axes, list):
        return None
    gemm = summed_gemm(lineage.factors, {axis % lineage.factors[0].rank for axis in axes})
    if not gemm or gemm.lacks_tile:
        return None
    return Op("", name, "matmul", data.dtype, gemm, Dispatch.MULTIPLY_AND_SUM)
