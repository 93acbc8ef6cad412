"""Runs a schedule of contests."""

from collections.abc import Callable, Sequence

from tensorcore_audit.bench.arena import Arena, WrongResult
from tensorcore_audit.bench.ledger import Ledger
from tensorcore_audit.bench.settle import Result


def run_contests(
    arena: Arena, ledger: Ledger, results: Sequence[Result], progress: Callable[[str, float], None] | None
) -> None:
    """Fills `results` as it goes, so that the caller has the finished ones whatever stops it."""
    rounds = [(result, m) for result in results for m in result.fixture.rows]
    for done, ((fixture, contests, failures), m) in enumerate(rounds):
        if progress:
            progress(f"{fixture.site or 'shape'}, m = {m}", done / len(rounds))
        try:
            contest = arena.contest(fixture, m)
        except WrongResult as error:
            failures.append(f"at m = {m}, {error}")
        else:
            ledger.record(fixture, contest)
            contests.append(contest)
