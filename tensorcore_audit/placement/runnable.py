"""Whether the target can run a kernel that only its name or a declaration puts on tensor cores."""

from tensorcore_audit.model.architectures import ARCHITECTURES
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.graph import Kernel, Op
from tensorcore_audit.model.placed import Placement
from tensorcore_audit.model.symbols import short_name
from tensorcore_audit.model.targets import Target
from tensorcore_audit.model.units import Atom
from tensorcore_audit.placement.names.lookup import name_facts, written_for

_SPARSE_SINCE = 80


def _lacks_family(atom: Atom, target: Target) -> bool:
    family, architecture = atom.family.removesuffix(".sp"), target.architecture
    is_lacking = family != "mma.sync" and architecture is not None and family != architecture.family
    return is_lacking or (family != atom.family and target.sm < _SPARSE_SINCE)


def _is_newer(sm: int | None, target: Target) -> bool:
    made_for, own = ARCHITECTURES.get(sm or 0), target.architecture
    return bool(
        sm and made_for and own and (made_for.generation > own.generation or sm // 10 > target.sm // 10)
    )


def _operands(atoms: list[Atom], found: Placement, op: Op) -> list[Dtype]:
    """A declared kernel multiplies the op's own type, unless its atom says that it converts."""
    own = [Dtype(each) for atom in atoms for each in atom.dtypes]
    return own or ([op.dtype.on_tensor_cores] if op.dtype and found.basis == "declared" else [])


def why_not_runnable(kernel: Kernel, found: Placement, op: Op, target: Target) -> str | None:
    if found.unit != "tensor_core" or found.basis not in ("name", "declared") or not target.architecture:
        return None
    name, atoms = short_name(kernel.name), list(map(Atom.parse, found.atoms))
    if lacking := [atom.family for atom in atoms if _lacks_family(atom, target)]:
        return f"{name} needs {lacking[0]}, which {target} lacks"
    if name_facts(kernel.name).rule and _is_newer(written_for(kernel.name), target):
        return f"{name} is written for sm_{written_for(kernel.name)}, and cannot run on {target}"
    if unsupported := [each for each in _operands(atoms, found, op) if not target.multiplies(each)]:
        return f"{name} is said to multiply {unsupported[0]} on tensor cores, which those of {target} cannot"
    return None
