"""The arguments of one call."""

import json
from typing import Any

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.readers.common.operands import Tensor


class Call(dict[str, Any]):
    """Arguments by name. The operands are `a` and `b`, and `out` is the first result, where it is known."""

    def tensor(self, name: str) -> Tensor:
        value = self.get(name)
        return value if isinstance(value, Tensor) else Tensor()

    def tensors(self, name: str) -> list[Tensor]:
        value = self.get(name)
        return [each for each in value if isinstance(each, Tensor)] if isinstance(value, list) else []

    def integers(self, name: str) -> list[int] | None:
        value = self.get(name)
        return value if isinstance(value, list) and all(isinstance(each, int) for each in value) else None

    def integer(self, name: str) -> int | None:
        value = self.get(name)
        return value if isinstance(value, int) else None

    def flag(self, name: str) -> bool | None:
        value = self.integer(name)
        return None if value is None else bool(value)

    @property
    def dtype(self) -> Dtype | None:
        operands = (self.tensor("a"), *self.tensors("a"), self.tensor("b"))
        return next((each.dtype for each in operands if each.dtype), None)


def _is_shape(dims: object) -> bool:
    return isinstance(dims, list) and all(isinstance(size, int) and size >= 0 for size in dims)


def recorded_argument(dims: Any, dtype: Dtype | None = None, value: str = "", strides: Any = None) -> Any:
    """One argument as a profiler records it: a tensor, a list of tensors, a literal or None."""
    if isinstance(dims, list) and dims:
        if not _is_shape(dims):
            return [recorded_argument(each, dtype) for each in dims]
        has_strides = _is_shape(strides) and len(strides) == len(dims)
        return Tensor(tuple(dims), dtype, strides=tuple(strides) if has_strides else None)
    try:
        return json.loads(value.lower()) if value else None
    except ValueError:
        return None
