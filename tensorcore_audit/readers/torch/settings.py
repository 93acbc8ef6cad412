"""The switches of the PyTorch in this process, as they stand now."""

import sys
from typing import Any

from msgspec import structs

from tensorcore_audit.model.graph import Op
from tensorcore_audit.model.kinds import CONTRACTIONS, Dispatch
from tensorcore_audit.model.sdpa import Backend, Sdpa

_CUDNN_PARTS = {"conv": "conv", "recurrence": "rnn"}
_MATH, _OUTRANKED_BY_MATH = 0, {1: "flash", 2: "efficient"}  # the values of torch's SDPBackend


def _allows_tf32(backend: Any, part: str | None = None) -> bool:
    """PyTorch 2.9 replaced the flag, and raises if the old one is read after the new one was set."""
    precision = getattr(getattr(backend, part, None) if part else backend, "fp32_precision", None)
    return bool(backend.allow_tf32 if precision is None else precision == "tf32")


def _attention_backends(torch: Any) -> tuple[Backend, ...]:
    cuda = torch.backends.cuda
    switches: dict[Backend, bool] = {
        "flash": cuda.flash_sdp_enabled(),
        "efficient": cuda.mem_efficient_sdp_enabled(),
        "cudnn": cuda.cudnn_sdp_enabled(),
        "math": cuda.math_sdp_enabled(),
    }
    order: list[int] = getattr(torch._C, "_get_sdp_priority_order", list)()
    after_math = order[order.index(_MATH) :] if _MATH in order and switches["math"] else []
    outranked = {_OUTRANKED_BY_MATH.get(each) for each in after_math}
    if order[:1] == after_math[:1] == [_MATH]:
        return ("math",)
    return tuple(backend for backend, is_on in switches.items() if is_on and backend not in outranked)


def as_configured(op: Op) -> Op:
    if op.kind not in CONTRACTIONS:
        return op
    torch = sys.modules["torch"]  # whoever runs its ops has imported it
    backends = torch.backends
    if op.dispatch is Dispatch.BEST_BACKEND:
        sdpa = structs.replace(op.sdpa or Sdpa(), backends=_attention_backends(torch))
        op = structs.replace(op, sdpa=None if sdpa == Sdpa() else sdpa)
    if op.kind in _CUDNN_PARTS and op.dispatch is Dispatch.BY_SHAPE:
        if backends.cudnn.enabled:
            return structs.replace(op, tf32=_allows_tf32(backends.cudnn, _CUDNN_PARTS[op.kind]))
        op = structs.replace(op, dispatch=Dispatch.AS_MATMULS)
    return structs.replace(op, tf32=_allows_tf32(backends.cuda.matmul))
