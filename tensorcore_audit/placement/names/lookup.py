"""Applies the libraries' tables to a kernel's name."""

import re
from functools import cache
from typing import NamedTuple

from tensorcore_audit.model.causes import Cause
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.kinds import Kind
from tensorcore_audit.model.placed import Placement
from tensorcore_audit.model.symbols import instantiation, short_name, spellings
from tensorcore_audit.model.targets import Target
from tensorcore_audit.model.units import Atom
from tensorcore_audit.placement.names import (
    cublas,
    cudnn,
    cutlass,
    flash_attention,
    flashinfer,
    llama_cpp,
    onnxruntime,
    others,
    pytorch,
    tensorrt,
    vllm,
)
from tensorcore_audit.placement.names.rules import NATIVE, NameRule
from tensorcore_audit.placement.names.words import DTYPE_WORDS, KIND_WORDS

_TABLES = (
    cublas,
    cudnn,
    cutlass,
    flash_attention,
    pytorch,
    tensorrt,
    vllm,
    flashinfer,
    llama_cpp,
    onnxruntime,
    others,
)
_TILE = re.compile(r"(?<!wmma)_(?:tensor(\d+)x(\d+)x(\d+)|[shid](16|8)(8)(4|8|16|32)[a-z])")
_GENERATIONS = {"volta": 70, "turing": 75, "ampere": 80}


def _rules(*tiers: str) -> tuple[NameRule, ...]:
    libraries = [library for table in _TABLES for library in table.LIBRARIES]
    return tuple(
        rule._replace(library=library.name)
        for tier in tiers
        for library in libraries
        for rule in getattr(library, tier)
    )


NAME_RULES = _rules("helpers", "matrix", "memory")
CATCH_ALL_RULES = _rules("catch_all")


class NameFacts(NamedTuple):
    rule: NameRule | None
    kind: Kind  # "unknown" where the name does not say
    dtype: Dtype | None
    is_dtype_sure: bool = False  # the library's scheme gives it, and no template argument gives another


def _matching(rules: tuple[NameRule, ...], name: str) -> NameRule | None:
    short, whole = short_name(name), instantiation(name)
    # cuBLAS's copy_kernel is told from anyone else's only by its parameter types.
    signature = whole + spellings(name)[0].partition(whole)[2]
    return next((rule for rule in rules if re.search(rule.pattern, signature if rule.whole else short)), None)


def _kind_in(text: str) -> Kind:
    return next((kind for kind, words in KIND_WORDS if re.search(words, text, re.IGNORECASE)), "unknown")


def _dtype_in(text: str) -> Dtype | None:
    return next((dtype for dtype, words in DTYPE_WORDS if re.search(words, text)), None)


@cache
def name_facts(name: str) -> NameFacts:
    rule = _matching(NAME_RULES, name)
    spoken = _kind_in(instantiation(name) if rule and rule.whole else short_name(name))
    if not rule and spoken == "unknown":
        rule = _matching(CATCH_ALL_RULES, name)
    if not rule:
        return NameFacts(None, spoken, None)
    if rule.unit == "memory":
        return NameFacts(rule, "memory", None)
    by_scheme, by_arguments = _dtype_in(short_name(name)), _dtype_in(instantiation(name))
    is_sure = by_scheme is not None and by_scheme is by_arguments
    return NameFacts(rule, rule.kind or spoken, by_scheme or by_arguments, is_sure)


def _tile(short: str) -> list[str]:
    """m, n and k of the instruction. WMMA tiles are split by the compiler, so their names do not give it."""
    match = None if "wmma" in short else _TILE.search(short)
    return [size for size in match.groups() if size] if match else []


def _family(rule: NameRule, tile: list[str], target: Target | None) -> str | None:
    if rule.family == NATIVE:
        return target.architecture.family if target and target.architecture else None
    if rule.family or not tile:
        return rule.family
    return "wgmma" if tile[0] == "64" else "mma.sync"


def _atom(name: str, rule: NameRule, dtype: Dtype | None, target: Target | None) -> Atom | None:
    short = short_name(name)
    tile = _tile(short)
    family = _family(rule, tile, target)
    if not family:
        return None
    if family == "tcgen05":
        return Atom(family)
    shape = "m{}n{}k{}".format(*tile) if tile and family == "mma.sync" else None
    if dtype is Dtype.F32:  # elsewhere it may be the accumulator's type
        dtype = Dtype.TF32 if rule.library == "ATen" else None
    if re.search("sparse|spgemm|sptensorop", short):
        family += ".sp"
    return Atom(family, shape, (dtype,) if dtype else ())


def _unrecognised(why: str) -> Placement:
    return Placement("unknown", cause=Cause.UNRECOGNISED_KERNEL, evidence=(why,))


def place_by_name(name: str, target: Target | None) -> Placement:
    rule, _, dtype, _ = name_facts(name)
    if not rule:
        return _unrecognised("no library's naming scheme matches")
    if rule.unit == "unknown" or (rule.until_sm and target and target.sm >= rule.until_sm):
        return _unrecognised(f"this {rule.library} name does not settle it")
    evidence = (f"named as {rule.library} names its {rule.unit} kernels: /{rule.pattern}/",)
    atom = _atom(name, rule, dtype, target) if rule.unit == "tensor_core" else None
    return Placement(rule.unit, "name", (str(atom),) if atom else (), rule.cause, evidence)


def written_for(name: str) -> int | None:
    """The architecture that the name says the kernel was designed for."""
    match = re.search(r"(?:^|_)(?:sm|cutlass_)(\d{2,3})(?:_|$)|(volta|turing|ampere)_", short_name(name))
    if not match:
        return None
    return int(match[1]) if match[1] else _GENERATIONS[match[2]]
