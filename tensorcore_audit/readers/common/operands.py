"""A tensor, as far as an input describes it."""

from typing import NamedTuple

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.sizes import Size, Sizes, product


class Tensor(NamedTuple):
    dims: Sizes | None = None
    dtype: Dtype | None = None
    is_weight: bool = False
    strides: Sizes | None = None
    is_widened: bool = False  # f32 that was cast from 16 bits
    is_sparse: bool = False

    @property
    def rank(self) -> int:
        return len(self.dims or ())

    @property
    def is_strided(self) -> bool:
        """Whether its last axis is not contiguous."""
        return bool(self.dims and self.strides and 1 not in (self.strides[-1], self.dims[-1]))

    def dim(self, axis: int) -> Size:
        return self.dims[axis] if self.dims and -len(self.dims) <= axis < len(self.dims) else None

    def elements(self, start: int = 0, stop: int | None = None) -> Size:
        return None if self.dims is None else product(self.dims[start:stop])

    def transposed(self) -> "Tensor":
        return self._replace(dims=self.dims and (*self.dims[:-2], *self.dims[-2:][::-1]), strides=None)


def broadcast(left: Size, right: Size) -> Size:
    if left == 1:
        return right
    return left if right == 1 or left is not None else right
