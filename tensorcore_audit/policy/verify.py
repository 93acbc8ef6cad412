"""Checks what each kind of exemption claims."""

import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.model.graph import MIN_TILE, Kernel, Rows, Trait
from tensorcore_audit.model.placed import PlacedOp, Route
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import (
    Contest,
    Device,
    Evidence,
    Subject,
    plan_rivals,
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
        self.caveats: dict[tuple[int | None, str], str] = {}  # by line and text: the first site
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
        flags = [flag for flag in self._bench_options if flag not in ("--tf32", "--no-tf32")]
        command = ["bench", placed.graph.input, *flags, *["--tf32"] * (subject.dtype == "f32"), "--write"]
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
                "evidence-missing",
                f"{absent[0]} does not exist; measure it, or drop it from `evidence`"
                if absent
                else "it names no evidence",
            )
        target, files = placed.graph.target, [self._evidence(path) for path in exemption.evidence]
        by_device: dict[Device, list[Contest]] = defaultdict(list)
        for file in (each for each in files if target and each.device.counts_for(target)):
            by_device[file.device] += file.contests
        if not any(by_device.values()):
            wanted = f"not {target}" if target else "and this input's GPU is not known: pass --target"
            return Refutation("evidence-stale", f"the evidence is from {files[0].device.target}, {wanted}")
        is_supplied = any(kernel.supplied for kernel in placed.offending_kernels)
        differences = partial(_differences, subject, is_supplied=is_supplied)
        if nearest := min((differences(each) for own in by_device.values() for each in own), key=len):
            return Refutation("evidence-stale", f"the evidence is for {'; '.join(nearest)}")
        rivals = [kernel for kernel, _ in plan_rivals(placed)]
        relevant = [
            [each for each in own if not differences(each) and rows.first <= each.m <= rows.last]
            for own in by_device.values()
        ]
        # One GPU must hold all the rows, and none may show a loss.
        findings = [_judge_contests(own, rows, exemption.tolerance, rivals) for own in relevant]
        losses = [each for each in findings if each and each.code == "evidence-refutes"]
        if losses or all(findings):
            return (losses or findings)[0]
        for caveat in _caveats(relevant[findings.index(None)], rivals):
            self.caveats.setdefault((exemption.line, caveat), placed.op.site)
        return None


def _caveats(contests: list[Contest], rivals: list[Kernel]) -> Iterator[str]:
    if any(each.stand_in for each in contests):
        yield "a stand-in was timed, not the kernel that runs"
    with_library = {each.m for each in contests if any(name.startswith("cuBLASLt") for name in each.field)}
    if with_library != {each.m for each in contests}:
        yield "cuBLASLt was not among the rivals"
    for kernel in (each for each in rivals if each.supplied and not each.supplied.launch):
        yield f"the plan's {kernel.name} was not among the rivals, because it has no `launch`"


def _judge_contests(
    contests: list[Contest], rows: Rows, tolerance: float, rivals: list[Kernel]
) -> Refutation | None:
    def first(outcome: str, among: list[Contest]) -> tuple[str, str] | None:
        contest = min((each for each in among if each.outcome(tolerance) == outcome), key=_row, default=None)
        if not contest:
            return None
        ours, theirs = contest.best_cuda_core, contest.best_tensor_core
        return theirs.name, (
            f"at m = {contest.m}, {ours.name} took {ours.estimate.median:.1f} µs "
            f"and {theirs.name} {theirs.estimate.median:.1f} µs"
        )

    if lost := first("loss", contests):
        return Refutation("evidence-refutes", f"{lost[1]}: use {lost[0]}")
    needed = set(rows_to_measure(rows))
    if unmeasured := sorted(needed - set(map(_row, contests))):
        return Refutation("evidence-missing", f"m = {', '.join(map(str, unmeasured))} was not measured")
    for kernel in rivals:
        if kernel.supplied and kernel.supplied.launch:
            contests = [each for each in contests if kernel.supplied.digest in each.field]
            if needed - set(map(_row, contests)):
                return Refutation("evidence-stale", f"the plan's {kernel.name}, as it is now, was not raced")
    if tied := first("undecided", contests):
        advice = "more than the tolerance allows" if tolerance else "state a `tolerance` to accept a tie"
        return Refutation("evidence-undecided", f"{tied[1]}, which is within the noise; {advice}")
    return None


def _row(contest: Contest) -> int:
    return contest.m
