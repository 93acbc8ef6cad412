"""Applies a policy to placed ops."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.model import globs
from tensorcore_audit.model.codes import Code
from tensorcore_audit.model.graph import Graph, Op
from tensorcore_audit.model.placed import PlacedOp, Route
from tensorcore_audit.model.problems import Problem, counted
from tensorcore_audit.model.report import Verdict
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.policy import requirements
from tensorcore_audit.policy.entries import Exemption, Policy
from tensorcore_audit.policy.selectors import SelectorIndex
from tensorcore_audit.policy.verify import Refutation, Verifier


class Uncovered(NamedTuple):
    route: Route
    calls: Counter[int]  # by profiler step


class Match(NamedTuple):
    """An exemption's selectors match a violation, over these rows."""

    exemption: Exemption
    route: Route
    refutation: Refutation | None


class JudgedOp(Struct, frozen=True):
    placed: PlacedOp
    violations: tuple[Route, ...] = ()  # before exemptions
    matches: tuple[Match, ...] = ()
    uncovered: tuple[Uncovered, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return "violation" if self.uncovered else "exempt" if self.violations else "ok"

    @property
    def cleared_by(self) -> list[Exemption]:
        return list(dict.fromkeys(match.exemption for match in self.matches if not match.refutation))


def calls_of(op: Op) -> Counter[int]:
    return Counter(dict(op.calls_by_step) or {0: op.count})


def _without(piece: Uncovered, rows: Rows | None, calls: Counter[int]) -> Iterator[Uncovered]:
    """What is left once these calls are covered over these rows."""
    whole, placement = piece.route.rows, piece.route.placement
    shared = whole and rows and whole.shared_with(rows)
    if whole and not shared:
        yield piece
        return
    for rest in whole.without(shared) if whole and shared else ():
        yield Uncovered(Route(rest, placement), piece.calls)
    if left := piece.calls - calls:
        yield Uncovered(Route(shared, placement), left)


def matching_routes(exemption: Exemption, placed: PlacedOp, violations: tuple[Route, ...]) -> list[Route]:
    if not all(exemption.selectors.answers(placed).values()):
        return []
    wanted, causes = exemption.selectors.rows, exemption.selectors.causes or ("*",)
    routes = [
        each for each in violations if any(globs.matches(one, each.placement.cause or "") for one in causes)
    ]
    if not wanted:
        return routes
    shared = ((route.rows and route.rows.shared_with(wanted), route) for route in routes)
    return [Route(rows, route.placement) for rows, route in shared if rows]


class Judge:
    """Judges graphs one after another, then says what was wrong with the policy over all of them."""

    def __init__(self, policy: Policy, verifier: Verifier) -> None:
        self._policy, self._verifier = policy, verifier
        self._index = SelectorIndex([each.selectors for each in policy.exemptions])
        self._in_scope: set[int] = set()
        self._graphs: list[Graph] = []
        self._matched: set[int] = set()
        self._applied: set[int] = set()
        self._refuted: dict[tuple[int, Code], list[tuple[str, Refutation]]] = defaultdict(list)

    def judge(self, graph: Graph, ops: list[PlacedOp]) -> list[JudgedOp]:
        policy = self._policy
        scope = {each.position for each in policy.exemptions if all(each.selectors.scope(graph).values())}
        required = {
            index: each
            for index, each in enumerate(policy.requirements)
            if False not in each.selectors.scope(graph).values()
        }
        self._in_scope |= scope
        self._graphs.append(graph)
        spent: dict[int, Counter[int]] = defaultdict(Counter)  # max_count holds for each input on its own
        judged = []
        for placed in ops:
            applying = {index: each for index, each in required.items() if requirements.applies(each, placed)}
            self._applied.update(applying)
            violations = tuple(
                requirements.violations(placed, list(applying.values()) if policy.requirements else None)
            )
            if not violations:
                judged.append(JudgedOp(placed))
                continue
            candidates = [
                policy.exemptions[index] for index in self._index.candidates(placed) if index in scope
            ]
            matches = tuple(
                Match(exemption, route, self._verifier.verify(exemption, placed, route))
                for exemption in candidates
                for route in matching_routes(exemption, placed, violations)
            )
            judged.append(
                JudgedOp(placed, violations, matches, self._cover(placed.op, violations, matches, spent))
            )
        return judged

    def _cover(
        self,
        op: Op,
        violations: tuple[Route, ...],
        matches: tuple[Match, ...],
        spent: dict[int, Counter[int]],
    ) -> tuple[Uncovered, ...]:
        calls = calls_of(op)
        pieces = [Uncovered(route, calls) for route in violations]
        granted: dict[int, Counter[int]] = {}
        # Entries with no cap go first, so that a cap is not spent on what they cover anyway.
        for exemption, route, refutation in sorted(
            matches, key=lambda match: match.exemption.max_count is not None
        ):
            position, cap = exemption.position, exemption.max_count
            self._matched.add(position)
            if refutation:
                self._refuted[position, refutation.code].append((op.site, refutation))
                continue
            if cap is not None and position not in granted:
                needed = Counter[int]()
                for piece in pieces:
                    if not (piece.route.rows and route.rows) or piece.route.rows.shared_with(route.rows):
                        needed |= piece.calls
                granted[position] = needed & Counter({step: cap - spent[position][step] for step in needed})
                spent[position] += granted[position]
            pieces = [
                rest for piece in pieces for rest in _without(piece, route.rows, granted.get(position, calls))
            ]
        return tuple(pieces)

    def unused(self) -> list[Exemption]:
        """An entry that also names inputs or targets outside this run may be needed there."""
        idle = (self._policy.exemptions[position] for position in sorted(self._in_scope - self._matched))
        return [each for each in idle if each.selectors.is_within(self._graphs)]

    def problems(self) -> list[Problem]:
        policy, file = self._policy, self._policy.file
        problems = []
        for (position, code), ((site, first), *rest) in sorted(self._refuted.items()):
            exemption, others = policy.exemptions[position], {each for each, _ in rest} - {site}
            where = f"{site} and {counted(len(others), 'more site')}" if others else site
            message = f"the {exemption.kind.value} exemption does not hold for {where}: {first.message}"
            problems.append(Problem.of(code, message, file, exemption.line))
        problems += [
            Problem.of(Code.EVIDENCE_CAVEAT, f"{site}: {text}", file, line)
            for (line, text), site in self._verifier.caveats.items()
        ]
        message = "this exemption clears nothing; remove it, or run `tensorcore-audit prune`"
        problems += [Problem.of(Code.UNUSED_EXEMPTION, message, file, each.line) for each in self.unused()]
        idle = [each for index, each in enumerate(policy.requirements) if index not in self._applied]
        message = "this requirement matches no op that multiplies; check its selectors"
        problems += [Problem.of(Code.UNUSED_REQUIREMENT, message, file, each.line) for each in idle]
        if idle and not self._applied:
            message = "no [[require]] entry matches anything, so nothing was gated"
            problems.append(Problem.of(Code.NOTHING_REQUIRED, message, file, idle[0].line))
        return problems
