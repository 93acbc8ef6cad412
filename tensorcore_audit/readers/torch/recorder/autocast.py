"""Follows the autocast regions that code asks for. Without a GPU, PyTorch disables the CUDA ones."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any, NamedTuple
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Location
from tensorcore_audit.readers.torch.recorder.stack import Role, frames, role_of
from tensorcore_audit.readers.torch.recorder.tensors import dtype_of

_NO_BACKWARD = -1
# These restore the state that PyTorch saw in the forward pass, which is not the one that was asked for.
_RESTORERS = (Role.RECOMPUTE, Role.CUSTOM_BACKWARD)


class _Region(NamedTuple):
    owner: Any
    casts_to: Dtype | None  # None: it turns autocast off
    thread: int
    in_backward: bool


class Regions:
    def __init__(self, outermost: Dtype | None) -> None:
        self.outermost = outermost
        self.misled: Location | None = None  # code that asked whether autocast is on, and was told no
        self._asked: WeakKeyDictionary[Any, bool | None] = WeakKeyDictionary()
        self._open: list[_Region] = []

    def in_force(self, default: Dtype | None, device: str, *, in_backward: bool) -> Dtype | None:
        """Without a GPU, a region of any device stands for CUDA's, since code names its tensors' own."""
        for region in self._open[::-1]:
            applies = device != "cuda" or region.owner.device == "cuda"
            if applies and (region.thread, region.in_backward) == (get_ident(), in_backward):
                return region.casts_to
        return default

    def _made(self, region: Any, *, enabled: bool) -> None:
        maker = next(each for each in frames() if each.f_code.co_name not in ("_made", "__init__"))
        self._asked[region] = None if role_of(maker.f_code) in _RESTORERS else enabled

    def _entered(self, region: Any) -> None:
        enabled = self._asked.get(region, region._enabled)
        if enabled is not None:
            in_backward = torch._C._current_graph_task_id() != _NO_BACKWARD
            dtype = dtype_of(region.fast_dtype) if enabled else None
            self._open.append(_Region(region, dtype, get_ident(), in_backward))

    def _left(self, region: Any) -> None:
        if own := [at for at, each in enumerate(self._open) if each.owner is region]:
            del self._open[own[-1]]

    def _denied(self, asker: Any) -> None:
        if role_of(asker.f_code) is Role.USER and self.in_force(self.outermost, "cpu", in_backward=False):
            self.misled = self.misled or Location(asker.f_code.co_filename, asker.f_lineno)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Each wrapper only looks on, so the code computes what it would without them."""
        region_type, is_enabled = torch.autocast, torch.is_autocast_enabled
        make, enter, leave = region_type.__init__, region_type.__enter__, region_type.__exit__

        def __init__(
            region: Any, device_type: str, dtype: Any = None, enabled: bool = True, *rest: Any, **named: Any
        ) -> None:
            make(region, device_type, dtype, enabled, *rest, **named)
            self._made(region, enabled=enabled)

        def __enter__(region: Any) -> Any:
            self._entered(region)
            return enter(region)

        def __exit__(region: Any, *error: Any) -> Any:
            self._left(region)
            return leave(region, *error)

        def is_autocast_enabled(*device: Any, **named: Any) -> Any:
            if not (answer := is_enabled(*device, **named)):
                self._denied(sys._getframe(1))
            return answer

        with ExitStack() as patches:
            for wrapper in (__init__, __enter__, __exit__):
                patches.enter_context(patch.object(region_type, wrapper.__name__, wrapper))
            patches.enter_context(patch.object(torch, "is_autocast_enabled", is_autocast_enabled))
            yield
