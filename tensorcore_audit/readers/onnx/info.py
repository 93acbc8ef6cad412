"""What is known of one value in an ONNX graph."""

from functools import cache
from typing import NamedTuple

from onnx import TensorProto, TypeProto

from tensorcore_audit.frameworks.onnxruntime import Scales
from tensorcore_audit.model.dtypes import Dtype, find_dtype
from tensorcore_audit.model.sizes import Sizes, either
from tensorcore_audit.readers.common.operands import Tensor
from tensorcore_audit.readers.common.products import Factors
from tensorcore_audit.readers.onnx.values import Value


class Origin(NamedTuple):
    is_lookup: bool = False  # rows picked from a weight: embeddings as a rule, so not a weight itself
    stored_as: Dtype | None = None  # what it was dequantised from
    scales: Scales | None = None  # of a weight that comes straight from its dequantiser
    own_dims: Sizes | None = None  # before it was expanded
    factors: Factors | None = None  # of a product of two operands broadcast against each other


class Info(NamedTuple):
    element: int = TensorProto.UNDEFINED
    dims: Sizes | None = None
    value: Value | None = None
    is_weight: bool = False  # computed from constants alone, or whole matrices picked from one
    other_type: TypeProto | None = None  # a sequence, map or optional
    origin: Origin = Origin()

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.dims, dtype_of(self.element), self.is_weight)

    def merged(self, declared: "Info") -> "Info":
        """Fill gaps from a declaration."""
        dims = declared.dims if self.dims is None else self.dims
        if dims and declared.dims and len(dims) == len(declared.dims):
            dims = tuple(map(either, dims, declared.dims))
        return self._replace(element=self.element or declared.element, dims=dims)


@cache
def dtype_of(element: int) -> Dtype | None:
    if not element or element not in TensorProto.DataType.values():
        return None
    return find_dtype(TensorProto.DataType.Name(element))
