"""Which ops to race, at which rows, and against what."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.bench.contenders import Builder, Contender
from tensorcore_audit.bench.problem import STORAGE
from tensorcore_audit.model import globs, limits
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.placed import OFF_TENSOR_CORES, PlacedOp, Route
from tensorcore_audit.model.problems import did_you_mean, refusal
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.placement.rules import Setting
from tensorcore_audit.policy.entries import ExemptKind
from tensorcore_audit.policy.evidence import Subject, plan_rivals, rows_to_measure, subject_of
from tensorcore_audit.policy.judge import JudgedOp

_RACED_DTYPES = ("f32", "tf32", "f16", "bf16", "s8")


class Fixture(NamedTuple):
    """The contests of one subject. Ops with the same subject share them."""

    subject: Subject
    rows: list[int]
    cuda_core: list[Contender]
    tensor_core: list[Contender]
    stand_in: bool
    ops: list[JudgedOp]
    notes: list[str]

    @property
    def site(self) -> str | None:
        return self.ops[0].placed.op.site if self.ops else None

    def enter(self, rival: Contender) -> None:
        for index, each in enumerate(self.tensor_core):
            if (each.name, each.digest) == (rival.name, rival.digest):
                self.tensor_core[index] = each._replace(serves=tuple({*each.serves, *rival.serves}))
                return
        self.tensor_core.append(rival)


class Skipped(NamedTuple):
    site: str
    reason: str
    is_measured: bool  # an exemption depends on it, so the gate will fail


class Selection(NamedTuple):
    sites: tuple[str, ...] = ()
    backlog: bool = False
    extra_rows: Rows | None = None
    tf32: bool | None = None


def _rival_dtype(dtype: str) -> str:
    return "tf32" if dtype == "f32" else dtype


def why_not(subject: Subject, builder: Builder, *, allows_tf32: bool) -> str | None:
    dtype = subject.dtype
    if subject.weights != dtype:
        return f"packed weights ({subject.weights}) cannot be contested yet"
    if dtype not in _RACED_DTYPES:
        return f"{dtype} cannot be contested yet; there are kernels for {', '.join(_RACED_DTYPES)}"
    if not builder.target.multiplies(Dtype(_rival_dtype(dtype))):
        return f"{builder.target} has no tensor cores for {dtype}, so there is no rival"
    if dtype == "f32" and not allows_tf32:
        return "TF32 is ruled out, so no tensor-core kernel meets fp32 precision; pass --tf32 to allow it"
    return None


def shape_fixture(subject: Subject, rows: list[int], builder: Builder) -> Fixture:
    scalar = builder.ours("f32" if subject.dtype == "tf32" else subject.dtype, "cuda_core")
    return Fixture(
        subject, rows, scalar, builder.ours(_rival_dtype(subject.dtype), "tensor_core"), True, [], []
    )


def _obstacle(placed: PlacedOp, routes: list[Route], builder: Builder, tf32: bool | None) -> str | None:
    op, subject = placed.op, subject_of(placed)
    if op.kind not in ("matmul", "unknown") or op.dispatch is Dispatch.MATH_BACKEND:
        return f"{'attention' if op.kind == 'matmul' else op.kind} cannot be contested yet"
    if any(route.placement.unit != "cuda_core" for route in routes):
        return "it is not known to run on CUDA cores"
    if not subject or not op.rows:
        return "its dtype or shape is not known"
    return why_not(
        subject, builder, allows_tf32=Setting(placed.graph, builder.target, tf32).allows_tf32("matmul")
    )


def _op_fixture(subject: Subject, judged: JudgedOp, builder: Builder) -> Fixture:
    placed, fixture = judged.placed, shape_fixture(subject, [], builder)
    plan, culprits = Path(placed.graph.input), placed.offending_kernels
    own = builder.from_plan(culprits[0], plan) if len(culprits) == 1 else None
    if own and own.code.unit != "tensor_core":
        fixture = fixture._replace(cuda_core=[own], stand_in=False)
    elif any(kernel.supplied for kernel in culprits):
        fixture.notes.append(
            "A stand-in cannot justify the plan's own kernel: give that one kernel a `launch`."
        )
    for kernel, rows in plan_rivals(placed):
        if rival := builder.from_plan(kernel, plan):
            fixture.enter(rival._replace(serves=(rows or Rows(1, limits.SIZE),)))
        else:
            fixture.notes.append(f"The plan's {kernel.name} is not raced, because it has no `launch`.")
    for contender in (*fixture.cuda_core, *fixture.tensor_core):
        if contender.launch.out not in (None, *STORAGE):
            raise refusal(
                Code.BAD_VALUE, f"{contender.name}: `out` must be one of {', '.join(STORAGE)}", plan
            )
    return fixture


def _wanted_routes(judged: JudgedOp, selection: Selection) -> list[Route]:
    kinds = (ExemptKind.Measured, *([ExemptKind.Backlog] if selection.backlog else []))
    if any(globs.matches(pattern, judged.placed.op.site) for pattern in selection.sites):
        off = [route for route in judged.placed.routes if route.placement.unit in OFF_TENSOR_CORES]
        return [
            *off,
            *(match.route for match in judged.matches),
            *(piece.route for piece in judged.uncovered),
        ]
    return [match.route for match in judged.matches if match.exemption.kind in kinds]


def schedule(
    ops: Sequence[JudgedOp], selection: Selection, builder: Builder
) -> tuple[list[Fixture], list[Skipped]]:
    off = {
        each.placed.op.site
        for each in ops
        if any(route.placement.unit in OFF_TENSOR_CORES for route in each.placed.routes)
    }
    for pattern in selection.sites:
        if not any(globs.matches(pattern, site) for site in off):
            raise refusal(
                Code.UNKNOWN_SITE,
                f'no op off tensor cores has the site "{pattern}"{did_you_mean(pattern, off)}',
            )
    fixtures: dict[Subject, Fixture] = {}
    skipped = []
    for judged in ops:
        if not (routes := _wanted_routes(judged, selection)):
            continue
        subject, obstacle = (
            subject_of(judged.placed),
            _obstacle(judged.placed, routes, builder, selection.tf32),
        )
        if obstacle or not subject:
            is_measured = any(match.exemption.kind is ExemptKind.Measured for match in judged.matches)
            skipped.append(Skipped(judged.placed.op.site, obstacle or "", is_measured))
            continue
        fresh = _op_fixture(subject, judged, builder)
        fixture = fixtures.setdefault(subject, fresh)
        for rival in fresh.tensor_core[:]:
            fixture.enter(rival)
        ranges = filter(None, [*(route.rows for route in routes), selection.extra_rows])
        fixture.rows[:] = sorted({*fixture.rows, *(m for rows in ranges for m in rows_to_measure(rows))})
        fixture.ops.append(judged)
    return list(fixtures.values()), skipped
