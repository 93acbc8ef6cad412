"""The results of `explain` and `diff`. These types are their JSON, field for field."""

from typing import Literal

from msgspec import Struct

from tensorcore_audit.model.report import Measure, OpRecord

Movement = Literal["left", "joined", "atom", "unit", "added", "removed"]


class ExplainedKernel(Struct, frozen=True):
    name: str
    evidence: list[str]
    file: str | None


class ExplainedEntry(Struct, frozen=True):
    kind: str
    line: int | None
    reason: str
    findings: list[str]


class Explanation(Struct, frozen=True):
    op: OpRecord
    placement: list[str]
    kernels: list[ExplainedKernel]
    exemptions: list[ExplainedEntry]


class Change(Struct, frozen=True):
    change: Movement
    site: str
    old: str | None
    new: str | None
    cause: str | None
    input: str = ""


class Difference(Struct, frozen=True):
    schema: int
    passed: bool
    measure: Measure
    old_tensor_core_percent: float
    new_tensor_core_percent: float
    changes: list[Change]
