"""The dispatch mode that sees every op, forward and backward."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.problems import refusal
from tensorcore_audit.readers.torch.recorder import calls
from tensorcore_audit.readers.torch.recorder.calls import COMPOSITE, Facts, facts_of
from tensorcore_audit.readers.torch.recorder.tally import Tally, next_node
from tensorcore_audit.readers.torch.recorder.tensors import Tensors, tensors_in

# These fall apart above any dispatch mode, into ops that differ by device or hide their work.
# Each is recorded as one op.
_RECURRENCES = [
    f"{name}.{form}" for name in ("lstm", "gru", "rnn_tanh", "rnn_relu") for form in ("input", "data")
]
_WHOLE_OPS = ("scaled_dot_product_attention", "cosine_similarity", *_RECURRENCES)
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


def _rewrites_calls(tensor_type: Any) -> bool:
    """A quantised or sharded tensor first turns a call into plain ones."""
    has_own = tensor_type.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    return has_own and not issubclass(tensor_type, FakeTensor)


@contextmanager
def _as_called(facts: Facts) -> Iterator[None]:
    """Beneath a mode autocast is off, and a custom op's own Python would notice."""
    if facts.kind != "unknown" or facts.name.startswith(("aten::", "higher_order::")):
        yield
        return
    keys = torch._C.DispatchKey
    with ExitStack() as restored:
        for device, key in (("cpu", keys.AutocastCPU), ("cuda", keys.AutocastCUDA)):
            if _was_autocast(device):
                restored.enter_context(torch._C._SetExcludeDispatchKeyGuard(key, False))
        yield


def _was_autocast(device: str) -> bool:
    with torch.overrides.enable_reentrant_dispatch():
        return bool(torch._C.is_autocast_enabled(device))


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
        except Exception as error:
            raise refusal(Code.BAD_VALUE, f"the function declared for {name} failed: {error}") from error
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
        if any(map(_rewrites_calls, types)):
            return NotImplemented
        if self._inside.whole_op or get_proxy_mode():  # what is being traced does not run
            return func(*args, **kwargs)
        if facts.name in _CONTROL_FLOW:
            return func(*map(self._watched, args), **kwargs)
        operands = list(tensors_in((*args, *kwargs.values())))
        if facts.is_composite and self._sees_inside(facts, operands):  # as in inference mode
            return self._watched(func._op_dk)(COMPOSITE, *args, **kwargs)
        with _as_called(facts):
            result = func(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            self._record(func, facts, args, kwargs, result, operands)
        return result

    def _sees_inside(self, facts: Facts, operands: list[Any]) -> bool:
        is_kept_whole = facts.name in _WHOLE_NAMES or facts.name in self._references
        return not is_kept_whole and not any(each.is_nested for each in operands)

    def _record(
        self, func: Any, facts: Facts, args: Any, kwargs: Any, result: Any, operands: list[Any]
    ) -> None:
        declared_operands = self._inside.device_of
        if facts.name in self._references and declared_operands is None:
            self._run_reference(facts.name, args, kwargs, operands)
        else:
            self._tally.add(
                self._ops(func, facts, args, kwargs, result, operands),
                declared_operands or operands,
                is_autocast=facts.is_autocast and declared_operands is None,  # a custom kernel gets no cast
                as_gradient=partial(calls.as_gradient, operands=operands, tensors=self._tensors),
            )
        if not facts.is_view:
            self._tensors.follow(facts.name, operands, result)
        elif operands:
            self._tensors.follow_view(operands[0])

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
