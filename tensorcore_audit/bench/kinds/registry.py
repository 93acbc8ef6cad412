"""Every kind of contest."""

from collections.abc import Iterable

from tensorcore_audit.bench.kinds import matmul
from tensorcore_audit.bench.kinds.workload import Workload
from tensorcore_audit.bench.libraries import Library
from tensorcore_audit.model.graph import Op

# The first that takes an op has it, so a special case goes before the general one.
KINDS: tuple[type[Workload], ...] = (matmul.Matmul,)


def kind_for(op: Op) -> type[Workload] | None:
    return next((kind for kind in KINDS if kind.takes(op)), None)


def libraries_of(kinds: Iterable[type[Workload]]) -> list[type[Library]]:
    return list(dict.fromkeys(kind.library for kind in kinds if kind.library))
