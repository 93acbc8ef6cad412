"""Follows the autocast regions that code asks for. Without a GPU, PyTorch disables the CUDA ones."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from threading import get_ident
from types import FrameType
from typing import Any
from unittest.mock import patch
from weakref import WeakKeyDictionary

import torch

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Location
from tensorcore_audit.readers.torch.recorder.stack import Role, frames, role_of
from tensorcore_audit.readers.torch.recorder.tensors import dtype_of

_NO_BACKWARD = -1
_STAND_IN_DEVICES = ("cuda", "cpu", "meta")
_ASKS = "asks whether autocast is on, which without a GPU it is not, so it may skip an f32 region"
_SETS = "sets autocast without torch.autocast, which is not followed"
_MADE_EARLIER = "opens a CUDA autocast region that was made before the block, so it is taken as disabled"
# These restore the state that PyTorch saw in the forward pass, which is not the one that was asked for.
_RESTORERS = (Role.RECOMPUTE, Role.CUSTOM_BACKWARD)


@dataclass(frozen=True)
class _Region:
    owner: Any
    casts_to: Dtype | None  # None: it turns autocast off
    thread: int
    in_backward: bool


class Regions:
    def __init__(self, outermost: Dtype | None) -> None:
        self.outermost = outermost
        self.doubts: dict[str, Location] = {}  # each with the first line that gave rise to it
        self._asked: WeakKeyDictionary[Any, bool | None] = WeakKeyDictionary()
        self._open: list[_Region] = []

    def in_force(self, default: Dtype | None, device: str, *, in_backward: bool) -> Dtype | None:
        """Without a GPU, a region of any device stands for CUDA's, since code names its tensors' own."""
        for region in reversed(self._open):
            applies = region.owner.device in (("cuda",) if device == "cuda" else _STAND_IN_DEVICES)
            if applies and (region.thread, region.in_backward) == (get_ident(), in_backward):
                is_real = region.owner._enabled and region.owner.device == device  # PyTorch did the casting
                return None if is_real else region.casts_to
        return default

    def _made(self, region: Any, *, enabled: bool) -> None:
        maker = next(each for each in frames() if each.f_code.co_name not in ("_made", "__init__"))
        self._asked[region] = None if role_of(maker.f_code) in _RESTORERS else enabled

    def _doubt(self, text: str, frame: FrameType) -> None:
        self.doubts.setdefault(text, Location(frame.f_code.co_filename, frame.f_lineno))

    def _entered(self, region: Any) -> None:
        was_disabled = region not in self._asked and region.device == "cuda" and not region._enabled
        if was_disabled and region.fast_dtype is torch.bfloat16:  # CUDA's default is f16, so it was asked for
            self._doubt(_MADE_EARLIER, next(each for each in frames() if role_of(each.f_code) is Role.USER))
        enabled = self._asked.get(region, region._enabled)
        if enabled is not None:
            in_backward = torch._C._current_graph_task_id() != _NO_BACKWARD
            dtype = dtype_of(region.fast_dtype) if enabled else None
            self._open.append(_Region(region, dtype, get_ident(), in_backward))

    def _left(self, region: Any) -> None:
        if own := [at for at, each in enumerate(self._open) if each.owner is region]:
            del self._open[own[-1]]

    def _misled(self, text: str, caller: FrameType) -> None:
        if role_of(caller.f_code) is Role.USER and self.in_force(self.outermost, "cpu", in_backward=False):
            self._doubt(text, caller)

    @contextmanager
    def following(self) -> Iterator[None]:
        """Each wrapper only looks on, so the code computes what it would without them."""
        region_type, is_enabled, set_enabled = (
            torch.autocast,
            torch.is_autocast_enabled,
            torch.set_autocast_enabled,
        )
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
                self._misled(_ASKS, sys._getframe(1))
            return answer

        def set_autocast_enabled(*state: Any, **named: Any) -> None:
            self._misled(_SETS, sys._getframe(1))
            set_enabled(*state, **named)

        with ExitStack() as patches:
            for wrapper in (__init__, __enter__, __exit__):
                patches.enter_context(patch.object(region_type, wrapper.__name__, wrapper))
            for spy in (is_autocast_enabled, set_autocast_enabled):
                patches.enter_context(patch.object(torch, spy.__name__, spy))
            yield
