"""What the contests mean for exemptions.toml."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from tensorcore_audit.bench.ledger import Ledger
from tensorcore_audit.bench.schedule import Fixture
from tensorcore_audit.model import globs
from tensorcore_audit.model.placed import Route
from tensorcore_audit.model.sizes import Rows, merge_rows
from tensorcore_audit.policy.edit import PolicyEditor
from tensorcore_audit.policy.entries import Exemption, ExemptKind
from tensorcore_audit.policy.evidence import Contest, rows_to_measure, subject_of
from tensorcore_audit.policy.judge import JudgedOp, calls_of
from tensorcore_audit.policy.selectors import input_pattern, relative_path


class Result(NamedTuple):
    fixture: Fixture
    contests: list[Contest]
    failures: list[str]  # rows that yielded no evidence, and why

    @property
    def refutes(self) -> bool:
        """Whether a row that a measured entry claims was lost, whichever file that entry cites."""
        return any(
            contest.outcome(entry.tolerance) == "loss"
            for op in self.fixture.ops
            for entry, route, _ in op.matches
            for contest in self.contests
            if entry.kind is ExemptKind.Measured
            and route.rows
            and route.rows.first <= contest.m <= route.rows.last
        )


_Claimed = tuple[JudgedOp, Route]


def _remainder(whole: Sequence[Rows], taken: Sequence[Rows]) -> list[Rows]:
    left = merge_rows(whole)
    for rows in taken:
        left = [rest for each in left for rest in each.without(rows)]
    return left


class Settlement:
    def __init__(
        self, editor: PolicyEditor, ledger: Ledger, ops: Sequence[JudgedOp], results: Sequence[Result]
    ) -> None:
        self._editor, self._ledger, self._ops = editor, ledger, ops
        self._outcomes = {(each.subject, each.m): each for result in results for each in result.contests}
        self._raced = {id(op) for result in results for op in result.fixture.ops}
        self.changes: list[str] = []

    def _relative(self, path: Path | None) -> str:
        return relative_path(str(path), self._editor.path.parent)

    def _is_won(self, judged: JudgedOp, m: int) -> bool:
        subject = subject_of(judged.placed)
        contest = self._outcomes.get((subject, m)) if subject and id(judged) in self._raced else None
        is_supplied = any(kernel.supplied for kernel in judged.placed.offending_kernels)
        return contest is not None and contest.outcome() == "win" and not (contest.stand_in and is_supplied)

    def _won(self, claims: Sequence[_Claimed]) -> dict[Rows, list[str]]:
        """The sites at which each range of rows was won, by every op that an entry would match there."""
        by_site = defaultdict(list)
        for judged, route in claims:
            by_site[judged.placed.op.site].append((judged, route.rows))
        won = defaultdict(list)
        for site, members in by_site.items():
            for whole in merge_rows(rows for _, rows in members if rows):
                marks = sorted(
                    {
                        m
                        for _, rows in members
                        if rows and rows.shared_with(whole)
                        for m in rows_to_measure(rows)
                    }
                )
                verdicts = {
                    m: all(
                        self._is_won(op, m) for op, rows in members if rows and rows.first <= m <= rows.last
                    )
                    for m in marks
                }
                for run in (list(run) for is_won, run in groupby(marks, verdicts.get) if is_won):
                    won[Rows(run[0], run[-1])].append(site)
        return won

    def _measured(
        self, rows: Rows, claims: Sequence[_Claimed], former: Exemption | None
    ) -> dict[str, object]:
        subjects = {subject_of(judged.placed) for judged, _ in claims}
        stand_in = any(each.stand_in for each in self._outcomes.values() if each.subject in subjects)
        winner = "A CUDA-core stand-in" if stand_in else "The CUDA-core kernel"
        was = f" Was backlog: {former.reason}" if former else ""
        return {
            "kind": "measured",
            "rows": list(rows),
            "reason": f"{winner} beat every tensor-core kernel on {self._ledger.device.name}.{was}",
            "evidence": self._relative(self._ledger.default),
            "expires": None,
            "ticket": None,
        }

    def _settle_backlog(self, entry: Exemption, claims: list[_Claimed]) -> None:
        won = self._won(claims)
        if not won:
            return
        sites = {judged.placed.op.site for judged, _ in claims}
        if all(set(each) == sites for each in won.values()) and all(route.rows for _, route in claims):
            left = _remainder([route.rows for _, route in claims if route.rows], list(won))
            copies = [self._measured(rows, claims, entry) for rows in won]
            copies += [{"rows": list(rows)} for rows in left]
        else:
            # The entry also covers ops that did not win. It stays, behind an entry for each site that did.
            moved = [
                op for op, route in claims if route.rows and op.placed.op.site in won.get(route.rows, ())
            ]
            calls = sum(max(calls_of(op.placed.op).values()) for op in moved)
            copies = [{"max_count": max(entry.max_count - calls, 1)} if entry.max_count else {}]
            copies += [
                self._measured(rows, claims, entry) | {"sites": sorted(map(globs.escape, names))}
                for rows, names in won.items()
            ]
        self._editor.rewrite(entry.position, *copies)
        self.changes.append(f"line {entry.line}: now measured over rows {', '.join(map(str, won))}")

    def _settle_measured(self, entry: Exemption) -> None:
        path = self._ledger.files_for(entry)[0]
        if path in self._ledger.written and path not in entry.evidence:
            files = [self._relative(each) for each in (*entry.evidence, path)]
            self._editor.rewrite(entry.position, {"evidence": files if len(files) > 1 else files[0]})
            self.changes.append(f"line {entry.line}: now cites {files[-1]}")

    def _exempt_new(self) -> None:
        groups: dict[tuple[str, str | None, str | None, str | None], list[_Claimed]] = defaultdict(list)
        for judged in self._ops:
            op = judged.placed.op
            groups[judged.placed.graph.input, op.dtype, op.weights or op.dtype, op.mode] += [
                (judged, piece.route) for piece in judged.uncovered if not _is_claimed(judged, piece.route)
            ]
        for (label, dtype, weights, mode), claims in groups.items():
            for rows, names in self._won(claims).items():
                scope = {
                    "inputs": [input_pattern(label, self._editor.path.parent)],
                    "sites": sorted(map(globs.escape, names)),
                    "dtypes": [dtype],
                    "weights": [weights],
                    "modes": mode and [globs.escape(mode)],
                }
                self._editor.add({"kind": None, **scope} | self._measured(rows, claims, None))
                self.changes.append(f"a new measured entry for {', '.join(names)} over rows {rows}")

    def apply(self) -> None:
        claims: dict[Exemption, list[_Claimed]] = defaultdict(list)
        for judged in self._ops:
            for match in judged.matches:
                claims[match.exemption].append((judged, match.route))
        for entry, own in claims.items():
            if entry.kind is ExemptKind.Backlog:
                self._settle_backlog(
                    entry, [each for each in own if not _is_claimed(*each, ExemptKind.Measured)]
                )
            elif entry.kind is ExemptKind.Measured:
                self._settle_measured(entry)
        self._exempt_new()
        self._editor.save()


def _is_claimed(judged: JudgedOp, route: Route, *kinds: ExemptKind) -> bool:
    """Whether an entry already speaks of some of these rows."""
    claimed = (match.route.rows for match in judged.matches if not kinds or match.exemption.kind in kinds)
    return any(not rows or not route.rows or rows.shared_with(route.rows) for rows in claimed)
