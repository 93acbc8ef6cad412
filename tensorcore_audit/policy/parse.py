"""Reads exemptions.toml."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct

from tensorcore_audit.files.document import Document
from tensorcore_audit.files.lines import KeyPath
from tensorcore_audit.files.text import decode_text, map_file
from tensorcore_audit.files.values import Positive, RowsValue, Text, Texts, as_tuple, parse_choice, parse_rows
from tensorcore_audit.model import limits
from tensorcore_audit.model.codes import ADVICE_CODES, Code
from tensorcore_audit.model.dtypes import parse_dtype
from tensorcore_audit.model.graph import Claim
from tensorcore_audit.model.problems import did_you_mean
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.targets import parse_target
from tensorcore_audit.model.units import Atom, ComputeUnit
from tensorcore_audit.policy.entries import (
    FILE_NAME,
    LIKENESSES,
    Budget,
    CustomOp,
    Declaration,
    Exemption,
    ExemptKind,
    Policy,
    Requirement,
)
from tensorcore_audit.policy.matching.selectors import Selectors

T = TypeVar("T")
_Percent = Annotated[float, Meta(ge=0, le=100)]
_KEYS_OF_ONE_KIND = {
    "evidence": "measured",
    "tolerance": "measured",
    "expires": "backlog",
    "ticket": "backlog",
}


def _any_case(words: Iterable[str]) -> str:
    """JSON Schema's patterns have no flag for it."""
    return "^(" + "|".join("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in words) + ")$"


class _Selecting(Struct, kw_only=True, forbid_unknown_fields=True):
    inputs: Texts | None = None
    sites: Texts | None = None
    ops: Texts | None = None
    kernels: Texts | None = None
    dtypes: Texts | None = None
    weights: Texts | None = None
    modes: Texts | None = None
    targets: Texts | None = None
    shapes: Texts | None = None
    rows: RowsValue | None = None


class RequireEntry(_Selecting, kw_only=True):
    """Ops that must run on tensor cores."""

    min_rows: Positive | None = None
    atoms: Texts | None = None
    operands: Texts | None = None
    deny: Texts | None = None
    reason: str | None = None


class ExemptEntry(_Selecting, kw_only=True):
    """Ops that may stay off tensor cores."""

    kind: Annotated[str, Meta(extra_json_schema={"pattern": _any_case(each.value for each in ExemptKind)})]
    reason: Text
    causes: Texts | None = None
    max_count: Positive | None = None
    max_flops: Annotated[int, Meta(ge=1)] | Annotated[float, Meta(gt=0, le=1e300)] | None = None
    evidence: Texts | None = None
    tolerance: Annotated[float, Meta(ge=0, le=5, description="percent")] | None = None
    expires: (
        Annotated[str, Meta(description="YYYY-MM-DD", extra_json_schema={"pattern": r"^\s*\d{4}"})] | None
    ) = None
    ticket: str | int | None = None


class KernelEntry(Struct, forbid_unknown_fields=True):
    """The unit of kernels that nothing else can place."""

    match: Texts
    unit: Annotated[str, Meta(description="tensor_core[:atom], cuda_core or memory")]
    reason: Text


class CustomEntry(Struct, forbid_unknown_fields=True):
    """The work of a custom op."""

    match: Texts
    like: Annotated[str, Meta(description=", ".join(LIKENESSES))]
    reason: Text


class BudgetTable(Struct, forbid_unknown_fields=True):
    """How much of its time each input may lose."""

    tolerate_pct: _Percent | None = None
    max_lost_pct: _Percent | None = None


class PolicyFile(Struct, forbid_unknown_fields=True):
    version: Literal[1] = 1
    budget: BudgetTable | None = None
    require: list[RequireEntry] = []
    exempt: list[ExemptEntry] = []
    kernel: list[KernelEntry] = []
    custom: list[CustomEntry] = []


def parse_date(text: str) -> date:
    """Only year-first spellings, since 01/02/2027 is two different days."""
    match = re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ].*)?", text.strip())
    try:
        return date(*map(int, match.groups())) if match else date.fromisoformat(text)
    except ValueError:
        raise ValueError(f'"{text}" is not a date written as YYYY-MM-DD') from None


def _dtype_pattern(pattern: str) -> str:
    return pattern.lower() if "*" in pattern else parse_dtype(pattern)


def _target_pattern(pattern: str) -> str:
    if "*" not in pattern:
        parse_target(pattern)
    return pattern


def _shape_pattern(pattern: str) -> str:
    plain = re.sub(r"\s", "", pattern.lower()).replace("×", "x")
    if not re.fullmatch(r"[\d*]+x[\d*]+x[\d*]+", plain):
        raise ValueError(f'"{pattern}" is not MxNxK, such as "*x4096x1024"')
    return plain


def _atom_pattern(pattern: str) -> str:
    return pattern.lower() if "*" in pattern else str(Atom.parse(pattern))


def _selectors(document: Document, at: KeyPath, entry: _Selecting) -> Selectors:
    checks = {
        "dtypes": _dtype_pattern,
        "weights": _dtype_pattern,
        "targets": _target_pattern,
        "shapes": _shape_pattern,
    }
    patterns = {
        key: tuple(
            document.parsed((*at, key), checks.get(key, str), each) or ""
            for each in as_tuple(getattr(entry, key))
        )
        for key in _Selecting.__struct_fields__
        if key != "rows"
    }
    rows = document.parsed((*at, "rows"), parse_rows, entry.rows)
    if isinstance(entry, RequireEntry) and entry.min_rows:
        rows = Rows(entry.min_rows, limits.SIZE).shared_with(rows or Rows(1, limits.SIZE))
        if not rows:
            document.complain((*at, "min_rows"), "min_rows lies above rows, so nothing can match")
    patterns["causes"] = as_tuple(entry.causes) if isinstance(entry, ExemptEntry) else ()
    return Selectors(rows=rows, **patterns)


def _check_reason(document: Document, at: KeyPath, reason: str | None) -> None:
    if reason and not reason.strip():
        document.complain((*at, "reason"), "the reason is blank")


def _exemption(document: Document, at: KeyPath, entry: ExemptEntry, position: int) -> Exemption:
    given = document.data["exempt"][position]
    keys = set(given) if isinstance(given, dict) else set()
    kinds = [each.value for each in ExemptKind]
    kind = document.parsed((*at, "kind"), partial(parse_choice, "kind", choices=kinds), entry.kind)
    _check_reason(document, at, entry.reason)
    if not keys & {"causes", *_Selecting.__struct_fields__} and keys <= set(ExemptEntry.__struct_fields__):
        document.complain(at, "an exemption needs a selector, such as sites or kernels", Code.MISSING_KEY)
    for key, owner in _KEYS_OF_ONE_KIND.items():
        if key in keys and kind not in (None, owner):
            document.complain((*at, key), f'"{key}" belongs to {owner} entries, and this one is {kind}')
    return Exemption(
        position,
        ExemptKind(kind or "backlog"),
        _selectors(document, at, entry),
        entry.reason,
        document.line(at),
        entry.max_count,
        tuple(document.path.parent / each for each in as_tuple(entry.evidence)),
        entry.tolerance or 0.0,
        document.parsed((*at, "expires"), parse_date, entry.expires),
        None if entry.ticket is None else str(entry.ticket),
        entry.max_flops,
    )


def _operand_pattern(pattern: str) -> str:
    return pattern.lower() if "*" in pattern else parse_dtype(pattern).on_tensor_cores


def _advice_code(text: str) -> Code:
    name = re.sub(r"[\s_]", "-", text.strip().lower())
    if name not in ADVICE_CODES:
        hint = did_you_mean(name, ADVICE_CODES) or f"; there are {', '.join(ADVICE_CODES)}"
        raise ValueError(f'"{text}" is no code of advice{hint}')
    return Code(name)


def _requirement(document: Document, at: KeyPath, entry: RequireEntry) -> Requirement:
    def each_parsed(key: str, parse: Callable[[str], T]) -> tuple[T, ...]:
        return tuple(
            filter(None, (document.parsed((*at, key), parse, each) for each in as_tuple(getattr(entry, key))))
        )

    return Requirement(
        _selectors(document, at, entry),
        each_parsed("atoms", _atom_pattern),
        document.line(at),
        each_parsed("operands", _operand_pattern),
        each_parsed("deny", _advice_code),
    )


def _budget(document: Document) -> Budget:
    if "budget" not in document.data:
        return Budget()
    table = document.table(("budget",), BudgetTable, document.data["budget"])
    return Budget(table.tolerate_pct, table.max_lost_pct, document.line(("budget",)))


def _customs(document: Document) -> Iterator[CustomOp]:
    for at, entry in document.tables("custom", CustomEntry):
        _check_reason(document, at, entry.reason)
        patterns = as_tuple(entry.match)
        if any(each.startswith("*") for each in patterns):
            document.complain((*at, "match"), 'name the op or its namespace, such as "mylib::*"')
        if like := document.parsed(
            (*at, "like"), partial(parse_choice, "likeness", choices=LIKENESSES), entry.like
        ):
            yield CustomOp(patterns, like)


def parse_policy(path: Path, stored: bytes) -> Policy:
    document = Document(path, decode_text(memoryview(stored), path))
    document.table((), PolicyFile, document.data, nested=("budget", "require", "exempt", "kernel", "custom"))
    requirements = [
        _requirement(document, at, entry) for at, entry in document.tables("require", RequireEntry)
    ]
    budget = _budget(document)
    entries = document.tables("exempt", ExemptEntry)
    exemptions = [_exemption(document, at, entry, position) for position, (at, entry) in enumerate(entries)]
    declarations = []
    for at, declared in document.tables("kernel", KernelEntry):
        _check_reason(document, at, declared.reason)
        if unit := document.parsed((*at, "unit"), ComputeUnit.parse, declared.unit):
            declarations.append(Declaration(as_tuple(declared.match), Claim(unit, document.location(at))))
    customs = tuple(_customs(document))
    document.raise_if_invalid()
    return Policy(path, tuple(requirements), tuple(exemptions), tuple(declarations), budget, stored, customs)


def find_policy() -> Path | None:
    """The nearest file upward from the working directory, within the repository."""
    for depth, folder in enumerate((Path.cwd(), *Path.cwd().parents)):
        if (folder / FILE_NAME).exists():
            return Path(*[".."] * depth, FILE_NAME)
        if (folder / ".git").exists():
            break
    return None


def load_policy(path: Path | None) -> Policy:
    path = path or find_policy()
    return parse_policy(path, bytes(map_file(path, limits.DOCUMENT_BYTES))) if path else Policy()


def policy_to_edit(given: Path | None) -> Policy:
    """The file need not exist yet."""
    path = given or find_policy() or Path(FILE_NAME)
    return load_policy(path) if path.exists() else Policy(path)
