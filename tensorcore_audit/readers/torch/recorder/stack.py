"""Reads the Python stack for the module and the line that an op belongs to. No hook is needed."""

import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch

from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Location
from tensorcore_audit.readers.aten.ops import site_of
from tensorcore_audit.readers.torch.recorder.tensors import dtype_of

_TORCH = Path(torch.__file__).parent
_NOT_THE_USERS = (_TORCH, Path(__file__).parent, _TORCH.parent / "torchao")
_COMPILED = "_orig_mod"


class Role(Enum):
    USER = auto()
    LIBRARY = auto()
    MODULE = auto()
    OPTIMIZER = auto()
    ENGINE = auto()  # the frames above it only asked for the backward pass
    RECOMPUTE = auto()
    CUSTOM_FORWARD = auto()
    CUSTOM_BACKWARD = auto()


_ROLES = {
    ("nn/modules/module.py", "_call_impl"): Role.MODULE,
    ("optim/optimizer.py", "wrapper"): Role.OPTIMIZER,
    ("autograd/graph.py", "_engine_run_backward"): Role.ENGINE,
    ("utils/checkpoint.py", "recompute_fn"): Role.RECOMPUTE,
    ("utils/checkpoint.py", "backward"): Role.RECOMPUTE,
    ("amp/autocast_mode.py", "decorate_fwd"): Role.CUSTOM_FORWARD,
    ("amp/autocast_mode.py", "decorate_bwd"): Role.CUSTOM_BACKWARD,
}


@cache
def _role(file: str, function: str) -> Role:
    path = Path(file)
    if path.is_relative_to(_TORCH):
        return _ROLES.get((path.relative_to(_TORCH).as_posix(), function), Role.LIBRARY)
    is_generated = file.startswith("<eval_with_key")
    return Role.LIBRARY if is_generated or any(map(path.is_relative_to, _NOT_THE_USERS)) else Role.USER


def role_of(code: CodeType) -> Role:
    return _role(code.co_filename, code.co_name)


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


class Owner(NamedTuple):
    path: str = ""
    is_layer: bool = False  # one of PyTorch's own, whose path names its one contraction

    def site(self, op_name: str, *, is_contraction: bool) -> str:
        return site_of(self.path, op_name, is_whole_layer=self.is_layer and is_contraction)


@dataclass(slots=True)
class Position:
    owner: Owner | None = None
    location: Location | None = None
    in_optimizer: bool = False
    is_recomputed: bool = False
    in_custom_backward: bool = False
    forced_dtype: Dtype | None = None  # by custom_fwd(cast_inputs=...)


def _own_module(frame: FrameType) -> Any:
    is_method = frame.f_code.co_varnames[:1] == ("self",)
    found = frame.f_locals.get("self") if is_method else None
    return found if isinstance(found, torch.nn.Module) else None


class Stack:
    def __init__(self) -> None:
        self._owners: dict[int, Owner] = {}
        self._alive: list[Any] = []  # so that no id is used twice
        self._roots = Counter[str]()

    def _prefix(self, root: Any) -> str:
        """The first model's paths are bare. A second one's begin with its class, as a loss's do."""
        name = type(getattr(root, _COMPILED, root)).__name__
        if next(root.parameters(), None) is None:
            return name
        name = name if self._roots else ""
        self._roots[name] += 1
        return name if self._roots[name] == 1 else f"{name}#{self._roots[name]}"

    def _learn(self, root: Any) -> None:
        prefix = self._prefix(root)
        for path, module in root.named_modules():
            steps = [step for step in (prefix, *path.split(".")) if step not in ("", _COMPILED)]
            is_layer = (
                type(module).__module__.startswith("torch.nn.") and next(module.children(), None) is None
            )
            self._owners.setdefault(id(module), Owner(".".join(steps), is_layer))
            self._alive.append(module)

    def _owner(self, module: Any) -> Owner:
        if id(module) in self._owners:
            return self._owners[id(module)]
        callers = [each for each in map(_own_module, frames()) if each is not None]
        if id(callers[-1]) not in self._owners:
            self._learn(callers[-1])
        # A module that is made on the spot, or kept in a plain list, has no path of its own.
        return next(self._owners[id(each)] for each in callers if id(each) in self._owners)

    def _note(self, position: Position, role: Role, frame: FrameType) -> None:
        if role is Role.OPTIMIZER:
            position.in_optimizer, position.owner = True, Owner("optimizer")
        elif role is Role.RECOMPUTE:
            position.is_recomputed = True
        elif role is Role.CUSTOM_BACKWARD:
            position.in_custom_backward = True
        elif role is Role.CUSTOM_FORWARD:
            position.forced_dtype = dtype_of(frame.f_locals.get("cast_inputs"))

    def position(self, *, in_backward: bool) -> Position:
        position = Position()
        for frame in frames():
            role = role_of(frame.f_code)
            if role is Role.ENGINE:
                break
            if role is Role.USER and not position.location:
                position.location = Location(frame.f_code.co_filename, frame.f_lineno)
            if not position.owner:
                may_own = role is Role.MODULE or (role is Role.USER and frame.f_code.co_name == "forward")
                if may_own and (module := _own_module(frame)) is not None:
                    position.owner = self._owner(module)
            self._note(position, role, frame)
            if position.owner and position.location and not in_backward:
                break
        return position


class Generation:
    """Within `generate()`, a model's first call is the prefill, and each later one decodes."""

    def __init__(self) -> None:
        self._generate: FrameType | None = None
        self._call: FrameType | None = None
        self._called: set[int] = set()
        self._mode = "prefill"

    def mode(self) -> str | None:
        call = outermost = generate = None
        for frame in frames():
            if role_of(frame.f_code) is Role.MODULE:
                outermost = frame
            elif frame.f_code.co_name == "generate" and outermost:
                call, generate = outermost, frame
                break
        if not call:
            return None
        if generate is not self._generate:
            self._generate, self._called = generate, set()
        if call is not self._call:
            model = id(_own_module(call))
            self._call, self._mode = call, "decode" if model in self._called else "prefill"
            self._called.add(model)
        return self._mode
