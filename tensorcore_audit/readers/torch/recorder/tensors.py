"""Describes live tensors, and remembers where each came from."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import torch

from tensorcore_audit.model.dtypes import Dtype, find_dtype
from tensorcore_audit.readers.aten import lineage
from tensorcore_audit.readers.aten.lineage import PLAIN, WEIGHT, Lineage
from tensorcore_audit.readers.common.operands import Tensor


@cache
def dtype_of(torch_dtype: Any) -> Dtype | None:
    return find_dtype(str(torch_dtype).removeprefix("torch."))


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def _sizes(sizes: Iterable[Any]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) else None for size in sizes)  # a symbol has no value


def _is_dense(tensor: Any) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def _storage(tensor: Any) -> int | None:
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return tensor.untyped_storage()._cdata if _is_dense(tensor) and not is_wrapped else None


class Tensors:
    """Lineage is kept by storage, which views share. Each new result replaces what its address held."""

    def __init__(self) -> None:
        self._lineage: dict[int | None, Lineage] = {}

    def lineage_of(self, tensor: Any) -> Lineage:
        return (
            WEIGHT if isinstance(tensor, torch.nn.Parameter) else self._lineage.get(_storage(tensor), PLAIN)
        )

    def describe(self, tensor: Any) -> Tensor:
        dtype = dtype_of(tensor.dtype)
        if not _is_dense(tensor):
            return Tensor(None if tensor.is_nested else _sizes(tensor.shape), dtype, is_sparse=True)
        return self.lineage_of(tensor).marked(
            Tensor(_sizes(tensor.shape), dtype, strides=_sizes(tensor.stride()))
        )

    def value(self, argument: Any) -> Any:
        if isinstance(argument, torch.Tensor):
            return self.describe(argument)
        return list(map(self.value, argument)) if isinstance(argument, list | tuple) else argument

    def follow_view(self, base: Any) -> None:
        if isinstance(base, torch.nn.Parameter) and (storage := _storage(base)):
            self._lineage[storage] = WEIGHT

    def follow(self, name: str, operands: list[Any], result: Any) -> None:
        sources = list(map(self.lineage_of, operands))
        has_lineage = name in lineage.STARTS or any(map(any, sources))
        described = list(map(self.describe, operands)) if has_lineage else []
        for tensor in tensors_in([result]):
            if (storage := _storage(tensor)) is None:
                continue
            found = lineage.derive(name, described, sources, self.describe(tensor)) if has_lineage else PLAIN
            if any(found):
                self._lineage[storage] = found
            else:
                self._lineage.pop(storage, None)
