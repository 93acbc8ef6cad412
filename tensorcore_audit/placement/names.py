"""Places a kernel by its name."""

import re
from functools import cache
from typing import NamedTuple

from tensorcore_audit.model.graph import Kind
from tensorcore_audit.model.placed import Placement
from tensorcore_audit.model.symbols import instantiation, short_name, spellings
from tensorcore_audit.model.targets import ARCHITECTURES, Target
from tensorcore_audit.model.units import Atom
from tensorcore_audit.placement import name_table
from tensorcore_audit.placement.name_table import NATIVE, NameRule

_TILE = re.compile(r"(?<!wmma)_(?:tensor(\d+)x(\d+)x(\d+)|[shid](16|8)(8)(4|8|16|32)[a-z])")
_GENERATIONS = {"volta": 70, "turing": 75, "ampere": 80}


class NameFacts(NamedTuple):
    rule: NameRule | None
    kind: Kind  # "unknown" where the name does not say
    dtype: str | None


def _first(table: tuple[tuple[str, str], ...], text: str) -> str | None:
    return next((value for value, pattern in table if re.search(pattern, text)), None)


def _matching(rules: tuple[NameRule, ...], name: str) -> NameRule | None:
    short, whole = short_name(name), instantiation(name)
    # cuBLAS's copy_kernel is told from anyone else's only by its parameter types.
    signature = whole + spellings(name)[0].partition(whole)[2]
    return next((rule for rule in rules if re.search(rule.pattern, signature if rule.whole else short)), None)


def _kind(text: str) -> Kind:
    return next(
        (kind for kind, words in name_table.KIND_WORDS if re.search(words, text, re.IGNORECASE)), "unknown"
    )


@cache
def name_facts(name: str) -> NameFacts:
    rule = _matching(name_table.NAME_RULES, name)
    spoken = _kind(instantiation(name) if rule and rule.whole else short_name(name))
    if not rule and spoken == "unknown":
        rule = _matching(name_table.CATCH_ALL_RULES, name)
    if not rule:
        return NameFacts(None, spoken, None)
    if rule.unit == "memory":
        return NameFacts(rule, "memory", None)
    dtype = _first(name_table.DTYPE_WORDS, short_name(name)) or _first(
        name_table.DTYPE_WORDS, instantiation(name)
    )
    return NameFacts(rule, rule.kind or spoken, dtype)


def _atom(name: str, rule: NameRule, dtype: str | None, target: Target | None) -> Atom | None:
    short = short_name(name)
    # WMMA tiles are split by the compiler, so their names do not give the instruction.
    tile = None if "wmma" in short else _TILE.search(short)
    sizes = [size for size in tile.groups() if size] if tile else []
    family = rule.family or (("wgmma" if sizes[0] == "64" else "mma.sync") if sizes else None)
    if family == NATIVE:
        family = ARCHITECTURES[target.sm].family if target and target.sm in ARCHITECTURES else None
    if not family:
        return None
    if family == "tcgen05":
        return Atom(family)
    shape = "m{}n{}k{}".format(*sizes) if sizes and family == "mma.sync" else None
    if dtype == "f32":
        dtype = "tf32" if rule.library == "ATen" else None
    return Atom(
        family + ".sp" * bool(re.search("sparse|spgemm|sptensorop", short)), shape, (dtype,) if dtype else ()
    )


def place_by_name(name: str, target: Target | None) -> Placement:
    rule, _, dtype = name_facts(name)
    if not rule:
        return Placement(
            "unknown", cause="unrecognised-kernel", evidence=("no library's naming scheme matches",)
        )
    evidence = (f"named as {rule.library} names its {rule.unit} kernels: /{rule.pattern}/",)
    if rule.unit == "unknown" or (rule.until_sm and target and target.sm >= rule.until_sm):
        return Placement(
            "unknown", cause="unrecognised-kernel", evidence=(f"this {rule.library} name does not settle it",)
        )
    atom = _atom(name, rule, dtype, target) if rule.unit == "tensor_core" else None
    return Placement(rule.unit, "name", (str(atom),) if atom else (), rule.cause, evidence)


def written_for(name: str) -> int | None:
    """The architecture that the name says the kernel was designed for."""
    match = re.search(r"(?:^|_)(?:sm|cutlass_)(\d{2,3})(?:_|$)|(volta|turing|ampere)_", short_name(name))
    return None if not match else int(match[1]) if match[1] else _GENERATIONS[match[2]]
