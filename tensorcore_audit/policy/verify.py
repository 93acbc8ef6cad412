"""Checks what each kind of exemption claims."""

import shlex
from datetime import date
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.model.graph import MIN_TILE, Rows, Trait
from tensorcore_audit.model.placed import PlacedOp, Route
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import (
    Contest,
    Evidence,
    Subject,
    read_evidence,
    rows_to_measure,
    subject_of,
)


class Refutation(NamedTuple):
    code: str
    message: str


def verify_shape(placed: PlacedOp) -> Refutation | None:
    shape = placed.op.shape
    if shape.lacks_tile or Trait.ELEMENTWISE in placed.op.traits:
        return None
    if shape.n is None or shape.k is None:
        message = "its n and k are not known. Record shapes (record_shapes=True), or use a backlog entry"
        return Refutation("shape-unverified", message)
    few_rows = ". Few rows are not a shape reason" if (shape.m or MIN_TILE) < MIN_TILE else ""
    message = f"n = {shape.n} and k = {shape.k} fill an MMA tile{few_rows}. Use a measured or a backlog entry"
    return Refutation("shape-refuted", message)


def _differences(wanted: Subject, contest: Contest, *, is_supplied: bool) -> list[str]:
    found = [
        f"{field} = {getattr(contest.subject, field)}, not {getattr(wanted, field)}"
        for field in ("dtype", "weights", "n", "k", "batch")
        if getattr(contest.subject, field) != getattr(wanted, field)
        and (field != "weights" or contest.subject.dtype == wanted.dtype)
    ]
    if is_supplied and contest.stand_in:
        found.append("a stand-in, not the plan's own kernel, which needs a `launch`")
    elif wanted.kernels and contest.subject.kernels != wanted.kernels:
        found.append(
            "another version of the kernel, its headers, flags or launch" if is_supplied else "another kernel"
        )
    elif not wanted.kernels and not contest.stand_in:
        found.append("a plan's own kernel, not a library call")
    return found


class Verifier:
    def __init__(self, today: date, bench_options: tuple[str, ...] = ()) -> None:
        self._today, self._bench_options = today, bench_options
        self._files: dict[Path, Evidence] = {}

    def verify(self, exemption: Exemption, placed: PlacedOp, route: Route) -> Refutation | None:
        if exemption.kind is ExemptKind.Shape:
            return verify_shape(placed)
        if exemption.kind is ExemptKind.Backlog:
            if exemption.expires and exemption.expires < self._today:
                ticket = f" ({exemption.ticket})" if exemption.ticket else ""
                return Refutation(
                    "backlog-expired",
                    f"it expired on {exemption.expires}{ticket}. Fix the op or move the date",
                )
            return None
        subject = subject_of(placed)
        if not subject or not route.rows or route.placement.unit != "cuda_core":
            message = "only a CUDA-core matmul of known dtype and shape can be measured. Use a backlog entry"
            return Refutation("evidence-missing", message)
        found = self._verify_measured(exemption, placed, subject, route.rows)
        command = [
            "bench",
            placed.graph.input,
            *self._bench_options,
            "--write",
        ]
        return found and found._replace(
            message=f"{found.message}. To measure it:\ntensorcore-audit {shlex.join(command)}"
        )

    def _evidence(self, path: Path) -> Evidence:
        if path not in self._files:
            self._files[path] = read_evidence(path)
        return self._files[path]

    def _verify_measured(
        self, exemption: Exemption, placed: PlacedOp, subject: Subject, rows: Rows
    ) -> Refutation | None:
        absent = [path for path in exemption.evidence if not path.is_file()]
        if absent or not exemption.evidence:
            return Refutation(
                "evidence-missing", f"{absent[0]} does not exist" if absent else "it names no evidence"
            )
        target, files = placed.graph.target, [self._evidence(path) for path in exemption.evidence]
        contests = [
            each for file in files if target and target.includes(file.device.target) for each in file.contests
        ]
        if not contests:
            wanted = f"not {target}" if target else "and this input's GPU is not known: pass --target"
            return Refutation("evidence-stale", f"the evidence is from {files[0].device.target}, {wanted}")
        is_supplied = any(kernel.supplied for kernel in placed.offending_kernels)
        gaps = [_differences(subject, contest, is_supplied=is_supplied) for contest in contests]
        if all(gaps):
            nearest = min(gaps, key=len)
            return Refutation("evidence-stale", f"the evidence is for {'; '.join(nearest)}")
        contests = [
            each
            for each, gap in zip(contests, gaps, strict=True)
            if not gap and rows.first <= each.m <= rows.last
        ]
        return _judge_contests(contests, rows, exemption.tolerance)


def _judge_contests(contests: list[Contest], rows: Rows, tolerance: float) -> Refutation | None:
    def described(contest: Contest) -> str:
        ours, theirs = contest.best_cuda_core, contest.best_tensor_core
        return (
            f"at m = {contest.m}, {ours.name} took {ours.estimate.median:.1f} µs "
            f"and {theirs.name} {theirs.estimate.median:.1f} µs"
        )

    outcomes = {contest.outcome(tolerance): contest for contest in sorted(contests, key=lambda each: -each.m)}
    if lost := outcomes.get("loss"):
        return Refutation("evidence-refutes", f"{described(lost)}: use {lost.best_tensor_core.name}")
    if unmeasured := sorted(set(rows_to_measure(rows)) - {contest.m for contest in contests}):
        return Refutation("evidence-missing", f"m = {', '.join(map(str, unmeasured))} was not measured")
    if tied := outcomes.get("undecided"):
        advice = "more than the tolerance allows" if tolerance else "state a `tolerance` to accept a tie"
        return Refutation("evidence-undecided", f"{described(tied)}, which is within the noise; {advice}")
    return None
