"""Gives each op its site, line, phase and settings, and counts it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch
from msgspec import structs

from tensorcore_audit.model.dtypes import AUTOCAST_INPUTS, Dtype
from tensorcore_audit.model.graph import Location, Op
from tensorcore_audit.model.kinds import CONTRACTIONS
from tensorcore_audit.readers.aten import devices
from tensorcore_audit.readers.torch.recorder.autocast import Regions
from tensorcore_audit.readers.torch.recorder.folding import fold
from tensorcore_audit.readers.torch.recorder.origins import Origin, Origins
from tensorcore_audit.readers.torch.recorder.stack import (
    Generation,
    Owner,
    Position,
    Role,
    Stack,
    frames,
    role_of,
)
from tensorcore_audit.readers.torch.settings import as_configured


def next_node() -> int:
    return int(torch._C._autograd._get_sequence_nr())


def _device(operands: list[Any]) -> str:
    return next((str(each.device.type) for each in operands if not each.is_cpu), "cpu")


def _cast(op: Op, dtype: Dtype | None) -> Op:
    return structs.replace(op, dtype=dtype, is_widened=False) if dtype and op.dtype in AUTOCAST_INPUTS else op


def _only_stores_gradient(node: Any, ops: list[Op]) -> bool:
    """Whether that takes a copy depends on strides, which differ from one device to the next."""
    return type(node).__name__ == "AccumulateGrad" and all(op.kind == "memory" for op in ops)


class Tally:
    def __init__(self, regions: Regions, mode: str | None) -> None:
        self._regions, self._mode = regions, mode
        self._stack, self._generation = Stack(), Generation()
        self._thread = get_ident()
        self._origins: dict[int, Origins] = defaultdict(Origins)
        self._autocast_at: dict[tuple[Owner, Location | None], set[Dtype | None]] = defaultdict(set)
        self._calls = Counter[tuple[Op, str]]()
        self._uses_gpu = self._has_gradients = False

    def _count(self, op: Op, device: str) -> None:
        self._calls[op, device] += 1
        self._uses_gpu |= devices.shows_gpu(device, op)

    def _origin(self, node: Any) -> Origin:
        """On a GPU a reentrant checkpoint makes its nodes again, in the thread that runs backward."""
        thread = get_ident()
        if thread != self._thread and not any(role_of(each.f_code) is Role.RECOMPUTE for each in frames()):
            thread = self._thread
        return self._origins[thread].of(node._sequence_nr())

    def _forward_autocast(self, position: Position, device: str) -> Dtype | None:
        seen = self._autocast_at[position.owner or Owner(), position.location]
        if position.is_recomputed:  # of a line that ran both ways, the operands' own type is the safe one
            return next(iter(seen)) if len(seen) == 1 else None
        is_update = self._has_gradients and not position.owner and not torch.is_grad_enabled()
        outermost = None if position.in_optimizer or is_update else self._regions.outermost
        dtype = self._regions.in_force(outermost, device, in_backward=False)
        seen.add(dtype := dtype and (position.forced_dtype or dtype))
        return dtype

    def _forward(
        self, ops: list[Op], position: Position, device: str, *, is_autocast: bool
    ) -> tuple[Origin, list[Op]]:
        autocast = self._forward_autocast(position, device)
        origin = Origin(position.owner or Owner(), position.location, autocast if is_autocast else None)
        placed = []
        for op in ops:
            site = origin.owner.site(op.name or "", is_contraction=op.kind in CONTRACTIONS)
            op = structs.replace(op, site=site, phase=None if position.in_optimizer else "forward")
            if op.kind != "memory":
                origin.site, mode = site, self._mode or self._generation.mode()
                op = as_configured(
                    _cast(structs.replace(op, location=origin.location, mode=mode), origin.autocast)
                )
            placed.append(op)
        return origin, placed

    def _backward(self, ops: list[Op], position: Position, origin: Origin, device: str) -> list[Op]:
        # Autocast is off in a backward that is written in Python, unless that turns it on.
        inherited = origin.autocast if not position.location or position.in_custom_backward else None
        autocast = self._regions.in_force(inherited, device, in_backward=True)
        placed = []
        for op in ops:
            site = origin.owner.site(op.name or "", is_contraction=False)
            op = structs.replace(op, site=site, phase="backward")
            if op.kind != "memory":
                location = position.location or origin.location
                op = structs.replace(op, site=origin.site or site, location=location, mode=self._mode)
                op = as_configured(_cast(op, autocast))
            placed.append(op)
        return placed

    def add(
        self, ops: list[Op], operands: list[Any], *, is_autocast: bool, as_gradient: Callable[[Op], Op]
    ) -> None:
        node, own, number = torch._C._current_autograd_node(), self._origins[get_ident()], next_node() - 1
        if (not ops and own.has(number)) or _only_stores_gradient(node, ops):
            return
        position, device = self._stack.position(in_backward=node is not None), _device(operands)
        if node is None or position.is_recomputed:
            origin, placed = self._forward(ops, position, device, is_autocast=is_autocast)
            if origin.site or not own.has(number):
                own.add(number, origin)
        else:
            origin, self._has_gradients = self._origin(node), True
            # A second derivative comes from the nodes that this pass makes.
            own.add(number, Origin(origin.owner, origin.location, origin.autocast, origin.site))
            if origin.whole and not position.location:  # with a line, it is a hook of the user's
                placed = self._whole_backward(origin)
            else:
                placed = self._backward(list(map(as_gradient, ops)), position, origin, device)
        for op in placed:
            self._count(op, device)

    def _whole_backward(self, origin: Origin) -> list[Op]:
        this_pass = torch._C._current_graph_task_id()
        is_counted, origin.last_pass = origin.last_pass == this_pass, this_pass
        ops = [] if is_counted else origin.whole or []
        # Attention keeps the backend that its forward chose. cuDNN reads its settings again.
        return [as_configured(op) if op.kind == "recurrence" else op for op in ops]

    def add_whole(
        self, ops: list[Op], operands: list[Any], first_node: int, backward_of: Callable[[Op], Op]
    ) -> None:
        """An op that made the nodes from `first_node` on."""
        in_backward, device = torch._C._current_autograd_node() is not None, _device(operands)
        position = self._stack.position(in_backward=in_backward)
        origin, placed = self._forward(ops, position, device, is_autocast=True)
        origin.whole, origin.end = list(map(backward_of, placed)), next_node()
        if first_node < next_node():
            own = self._origins[get_ident()]
            own.add(first_node, origin)
            own.add(next_node() - 1, origin)
        for op in placed:
            self._count(op, device)

    def ops(self) -> tuple[Op, ...]:
        calls = Counter[Op]()
        for (op, device), count in self._calls.items():
            calls[devices.on_host(op) if self._uses_gpu and device == "cpu" else op] += count
        return fold(calls)
