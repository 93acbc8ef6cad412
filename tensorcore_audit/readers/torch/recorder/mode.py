"""The dispatch mode that sees every op, forward and backward."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from tensorcore_audit.model.graph import Op
from tensorcore_audit.readers.torch.recorder import calls
from tensorcore_audit.readers.torch.recorder.calls import COMPOSITE, Facts, facts_of
from tensorcore_audit.readers.torch.recorder.tally import Tally, next_node
from tensorcore_audit.readers.torch.recorder.tensors import Tensors, tensors_in

# These choose their inner ops by device, above any dispatch mode. Each is recorded as one op.
_WHOLE_OPS = ("scaled_dot_product_attention", "lstm.input", "gru.input", "rnn_tanh.input", "rnn_relu.input")
_WHOLE_NAMES = {f"aten::{name.partition('.')[0]}" for name in _WHOLE_OPS}
# Whether a reshape copies depends on strides, which differ from one device to the next.
_RELAYOUTS = ("aten::clone", "aten::_unsafe_view")
_CONTROL_FLOW = ("higher_order::cond", "higher_order::while_loop")


def _on_meta(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_on_meta, value))
    is_tensor = isinstance(value, torch.Tensor)
    return (
        torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        if is_tensor
        else value
    )


class _Inside(threading.local):
    whole_op = False
    device_of: list[Any] | None = None  # the operands of the op that a reference stands for


class RecordingMode(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, tally: Tally, references: Mapping[str, Callable[..., object]]) -> None:
        super().__init__()
        self._tally, self._references = tally, references
        self._tensors, self._inside = Tensors(), _Inside()

    def _watched(self, function: Any) -> Any:
        def watched(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return watched if callable(function) else function

    def _run_reference(self, name: str, args: Any, kwargs: Any, operands: list[Any]) -> None:
        stand_ins = {key: _on_meta(value) for key, value in kwargs.items()}
        self._inside.device_of = operands
        try:
            with torch.no_grad():
                self._watched(self._references[name])(*_on_meta(args), **stand_ins)
        finally:
            self._inside.device_of = None

    def _ops(
        self, func: Any, facts: Facts, args: Any, kwargs: Any, result: Any, operands: list[Any]
    ) -> list[Op]:
        if facts.row:
            return calls.contraction_ops(func, facts.row, args, kwargs, result, self._tensors)
        is_skipped = facts.is_view or facts.name in _RELAYOUTS
        return [] if is_skipped else [calls.other_op(facts, args, operands, self._tensors)]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, facts = kwargs or {}, facts_of(func)
        if any(not issubclass(each, FakeTensor) and each is not torch.Tensor for each in types):
            return NotImplemented  # a quantised or sharded tensor first turns the call into plain ones
        if self._inside.whole_op:
            return func(*args, **kwargs)
        is_declared = facts.name in self._references
        if facts.is_composite and facts.name not in _WHOLE_NAMES and not is_declared:  # as in inference mode
            return self._watched(func._op_dk)(COMPOSITE, *args, **kwargs)
        if facts.name in _CONTROL_FLOW:
            return func(*map(self._watched, args), **kwargs)
        result = func(*args, **kwargs)
        operands = list(tensors_in((*args, *kwargs.values())))
        if is_declared and self._inside.device_of is None:
            self._run_reference(facts.name, args, kwargs, operands)
        else:
            self._record(self._ops(func, facts, args, kwargs, result, operands), facts, operands)
        if not facts.is_view:
            self._tensors.follow(facts.name, operands, result)
        elif operands:
            self._tensors.follow_view(operands[0])
        return result

    def _record(self, ops: list[Op], facts: Facts, operands: list[Any]) -> None:
        as_gradient = partial(calls.as_gradient, operands=operands, tensors=self._tensors)
        self._tally.add(
            ops, self._inside.device_of or operands, is_autocast=facts.is_autocast, as_gradient=as_gradient
        )

    def _run_whole(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        if self._inside.whole_op or self not in _get_current_dispatch_mode_stack():
            return func._op_dk(COMPOSITE, *args, **kwargs)
        operands, first_node = list(tensors_in(args)), next_node()
        self._inside.whole_op = True
        try:
            result = func._op_dk(COMPOSITE, *args, **kwargs)
            ops = self._ops(func, facts_of(func), args, kwargs, result, operands)
            self._tensors.follow(facts_of(func).name, operands, result)
        finally:
            self._inside.whole_op = False
        backward_of = partial(calls.backward_of, needs_gradient=lambda at: bool(operands[at].requires_grad))
        self._tally.add_whole(ops, self._inside.device_of or operands, first_node, backward_of)
        return result

    @contextmanager
    def catching_whole_ops(self) -> Iterator[None]:
        """A function mode would miss the calls inside nn.MultiheadAttention and in a recomputation."""
        library = torch.library.Library("aten", "IMPL")
        try:
            for name in _WHOLE_OPS:
                packet, _, overload = name.partition(".")
                func = getattr(getattr(torch.ops.aten, packet), overload or "default")
                for key in ("AutogradCPU", "AutogradMeta", "AutogradCUDA"):
                    library.impl(name, partial(self._run_whole, func), key)
            yield
        finally:
            library._destroy()
