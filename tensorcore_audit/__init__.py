"""Fail CI when a model's matrix work falls off tensor cores.

The names in `__all__` are the public API. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tensorcore_audit.version import __version__

if TYPE_CHECKING:
    from tensorcore_audit.api import Audit, GateFailed, audit
    from tensorcore_audit.loopnests.precision import ComputePrimitive, MatmulPrecision, ResolvedPrecision
    from tensorcore_audit.loopnests.verdict import MatmulReject
    from tensorcore_audit.model.problems import AuditError
    from tensorcore_audit.model.units import ComputeUnit, CudaCore, Memory, TensorCore
    from tensorcore_audit.policy.entries import ExemptKind
    from tensorcore_audit.recording import Recording, record

__all__ = [
    "Audit",
    "AuditError",
    "ComputePrimitive",
    "ComputeUnit",
    "CudaCore",
    "ExemptKind",
    "GateFailed",
    "MatmulPrecision",
    "MatmulReject",
    "Memory",
    "Recording",
    "ResolvedPrecision",
    "TensorCore",
    "__version__",
    "audit",
    "record",
]

# Imported on first use, so that `--help` stays quick. The lightest come first.
_HOMES = (
    "model.units",
    "model.problems",
    "policy.entries",
    "loopnests.verdict",
    "loopnests.precision",
    "api",
    "recording",
)


def __getattr__(name: str) -> Any:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
