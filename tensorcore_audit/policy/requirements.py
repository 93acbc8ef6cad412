"""Which of an op's routes break the policy, before any exemption."""

from collections.abc import Sequence

from msgspec import structs

from tensorcore_audit.model import globs
from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.placed import OFF_TENSOR_CORES, PlacedOp, Placement, Route
from tensorcore_audit.model.sizes import Rows, merge_rows
from tensorcore_audit.model.units import Atom
from tensorcore_audit.policy.entries import Requirement


def _allows(pattern: str, atom: str) -> bool:
    if "*" in pattern:
        return globs.matches(pattern, atom) or globs.matches(pattern, f"{atom}.")
    return Atom.parse(atom).confirms(Atom.parse(pattern))


def _atom_cause(placed: PlacedOp, patterns: tuple[str, ...]) -> Cause | None:
    kernels = [each.placement for each in placed.kernels if each.placement.unit == "tensor_core"]
    if any(
        not any(_allows(pattern, atom) for pattern in patterns) for each in kernels for atom in each.atoms
    ):
        return Cause.WRONG_ATOM
    return None if kernels and all(each.atoms for each in kernels) else Cause.ATOM_UNKNOWN


def _breach(placed: PlacedOp, placement: Placement, requirement: Requirement) -> Placement | None:
    if placement.unit in OFF_TENSOR_CORES:
        return placement
    cause = (
        _atom_cause(placed, requirement.atoms)
        if requirement.atoms and placement.unit == "tensor_core"
        else None
    )
    return structs.replace(placement, cause=cause) if cause else None


def applies(requirement: Requirement, placed: PlacedOp) -> bool:
    """A value that is not known satisfies a requirement, so that nothing slips through by omission."""
    is_memory = all(route.placement.unit == "memory" for route in placed.routes)
    return not is_memory and False not in requirement.selectors.answers(placed, generous=True).values()


def violations(placed: PlacedOp, requirements: Sequence[Requirement] | None) -> list[Route]:
    """`requirements` are those that apply to the op; None where the policy has none at all."""
    if requirements is None:
        return [route for route in placed.routes if route.placement.unit in OFF_TENSOR_CORES]
    found: list[Route] = []
    for route in placed.routes:
        breaches = [
            (each.selectors.rows, breach)
            for each in requirements
            if (breach := _breach(placed, route.placement, each))
        ]
        if not breaches:
            continue
        whole = route.rows
        shared = [whole.shared_with(rows or whole) for rows, _ in breaches] if whole else []
        ranges: Sequence[Rows | None] = merge_rows(filter(None, shared)) if whole else [None]
        found += [Route(rows, breaches[0][1]) for rows in ranges]
    return found
