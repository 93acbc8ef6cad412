"""The body of `bench`, apart from its options so that `--help` need not import it."""

from contextlib import nullcontext
from typing import NamedTuple

from tensorcore_audit.bench.arena import open_arena
from tensorcore_audit.bench.contenders import Builder
from tensorcore_audit.bench.device import Gpu, open_gpu
from tensorcore_audit.bench.ledger import Ledger
from tensorcore_audit.bench.schedule import Fixture, Selection, Skipped, schedule, shape_fixture, why_not
from tensorcore_audit.bench.settle import Result, Settlement
from tensorcore_audit.bench.tournament import run_contests
from tensorcore_audit.cli.bench import BenchFlags
from tensorcore_audit.cli.upkeep import writable_policy
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.dtypes import Dtype
from tensorcore_audit.model.problems import AuditError, Problem, refusal
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.targets import Target
from tensorcore_audit.pipeline.run import AuditRun, run_audit
from tensorcore_audit.policy.edit import PolicyEditor
from tensorcore_audit.policy.evidence import SCHEMA, Evidence, Subject, evidence_json, rows_to_measure
from tensorcore_audit.render.contests import render_results, render_schedule, render_skipped
from tensorcore_audit.render.page import Page
from tensorcore_audit.render.progress import progress_bar
from tensorcore_audit.render.text import to_json

_DRY_RUN_TARGET = Target(90)


class _Card(NamedTuple):
    run: AuditRun | None
    fixtures: list[Fixture]
    skipped: list[Skipped]


def _check_gpu(wanted: Target | None, gpu: Gpu | None, label: str | None) -> None:
    if wanted and gpu and not gpu.identity.counts_for(wanted):
        raise refusal(
            Code.WRONG_GPU,
            f"the target is {wanted}, but this GPU is {gpu.identity.target}, whose evidence would not count",
            label,
        )


def _shape_card(flags: BenchFlags, gpu: Gpu | None) -> _Card:
    _check_gpu(flags.audit.code.target, gpu, None)
    present = gpu.identity.target if gpu else None
    builder = Builder(
        present or flags.audit.code.target or _DRY_RUN_TARGET, use_cache=not flags.audit.code.no_cache
    )
    (*m, n, k), dtype = flags.shape or [], (flags.dtype or Dtype.F16).value
    subject = Subject(dtype, dtype, n, k, 1, ())
    if obstacle := why_not(subject, builder, allows_tf32=bool(flags.audit.tf32)):
        raise refusal(Code.BAD_VALUE, obstacle)
    return _Card(
        None,
        [shape_fixture(subject, rows_to_measure(Rows(*flags.rows)) if flags.rows else m, builder)],
        [],
    )


def _input_card(flags: BenchFlags, gpu: Gpu | None) -> _Card:
    present = gpu.identity.target if gpu else None
    policy, _ = writable_policy(flags.audit.exemptions)
    try:
        run = flags.audit.run(flags.inputs, policy)
    except AuditError as error:
        if not present or error.problems[0].code != Code.MISSING_TARGET:
            raise
        run = flags.audit._replace(code=flags.audit.code._replace(target=present)).run(flags.inputs, policy)
    for graph in run.graphs:
        _check_gpu(graph.target, gpu, graph.input)
    builder = Builder(
        present or run.graphs[0].target or _DRY_RUN_TARGET, use_cache=not flags.audit.code.no_cache
    )
    selection = Selection(
        flags.sites, flags.backlog, Rows(*flags.rows) if flags.rows else None, flags.audit.tf32
    )
    return _Card(run, *schedule(run.ops, selection, builder))


def _list(card: _Card, flags: BenchFlags) -> None:
    def draw(page: Page) -> None:
        render_skipped(page, card.skipped)
        render_schedule(page, card.fixtures)
        if not card.fixtures and not card.skipped:
            page.paragraph("No measured entry covers an op here. Choose ops with --site or --backlog.")

    contests = [
        {
            "site": each.site,
            "subject": each.subject,
            "rows": each.rows,
            "stand_in": each.stand_in,
            "cuda_core": [contender.name for contender in each.cuda_core],
            "tensor_core": [contender.name for contender in each.tensor_core],
        }
        for each in card.fixtures
    ]
    skipped = [{"site": each.site, "reason": each.reason} for each in card.skipped]
    listing = {"schema": SCHEMA, "scheduled": contests, "skipped": skipped}
    flags.output.emit(draw, {"json": lambda: to_json(listing)})


def _settle(
    run: AuditRun, ledger: Ledger, results: list[Result], *, write: bool
) -> tuple[list[str], list[Problem]]:
    """What was changed, and what the gate now says of the measured entries."""
    path, changes = writable_policy(run.policy.path)[1], []
    if write:
        settlement = Settlement(PolicyEditor(path), ledger, run.ops, results)
        settlement.apply()
        changes = [f"{path}: {each}" for each in settlement.changes or ["nothing to change"]]
    problems = run_audit(run.graphs, writable_policy(path)[0], run.options).problems
    return changes, [problem for problem in problems if problem.code.startswith("evidence-")]


def _race(gpu: Gpu, card: _Card, flags: BenchFlags) -> int:
    run = card.run
    ledger = Ledger(gpu.identity, flags.evidence, run.policy.path.parent if run and run.policy.path else None)
    results = [Result(fixture, [], []) for fixture in card.fixtures]
    stopped: BaseException | None = None
    notes, problems = list[str](), list[Problem]()
    try:
        with open_arena(gpu, use_cache=not flags.audit.code.no_cache) as arena, progress_bar() as progress:
            notes += (
                []
                if arena.blas
                else ["cuBLASLt is not installed, so it was not raced: pip install nvidia-cublas"]
            )
            run_contests(arena, ledger, results, progress)
    except (KeyboardInterrupt, AuditError) as error:
        if not any(result.contests for result in results):
            raise
        stopped = error
        notes.append("Stopped early. The finished contests are kept, and the exemptions are unchanged.")
    notes += [f"evidence: {path}" for path in ledger.written]
    if run and not stopped:
        changes, problems = _settle(run, ledger, results, write=flags.write)
        notes += changes

    def draw(page: Page) -> None:
        page.line(f"{gpu.identity.target}, {gpu.driver_version}")
        render_results(page, results)
        render_skipped(page, card.skipped)
        page.gap()
        page.problems(problems)
        for note in notes:
            page.paragraph(note)

    evidence = Evidence(SCHEMA, gpu.identity, [contest for result in results for contest in result.contests])
    flags.output.emit(draw, {"json": lambda: evidence_json(evidence)})
    if stopped:
        raise stopped
    if failures := [failure for result in results for failure in result.failures]:
        raise refusal(Code.WRONG_RESULT, f"no evidence {failures[0]}")
    return int(any(each.severity == "error" for each in problems) or any(each.refutes for each in results))


def run_bench(flags: BenchFlags) -> int:
    with nullcontext() if flags.dry_run else open_gpu() as gpu:
        card = _input_card(flags, gpu) if flags.inputs else _shape_card(flags, gpu)
        flags.output.guard([flags.evidence, *(card.run.files if card.run else ())])
        if gpu and card.fixtures:
            return _race(gpu, card, flags)
        _list(card, flags)
        return int(gpu is not None and any(each.is_measured for each in card.skipped))
