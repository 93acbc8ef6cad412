"""The selectors of one entry, and their answers for one op.

An answer of None means that the value is not known. That satisfies a requirement, and never an exemption.
A requirement is read `generous`ly: a value that was guessed is not known either.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from msgspec import Struct

from tensorcore_audit.model import globs
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.kinds import CONTRACTIONS, Dispatch
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.sizes import Rows, merge_rows
from tensorcore_audit.model.symbols import spellings
from tensorcore_audit.model.targets import Target, parse_target
from tensorcore_audit.policy.matching.patterns import PatternSet
from tensorcore_audit.policy.matching.shapes import columns_name, is_any_row, rows_matching

Patterns = tuple[str, ...]
Answer = bool | None


class Scope(NamedTuple):
    """One input, as the selectors that choose whole inputs see it."""

    graph: Graph
    own_patterns: set[str]  # the `inputs` patterns that match its file
    patterns: set[str]  # and those that match the folder through which its device code was given


def _any(patterns: Iterable[str], *values: str | None) -> Answer:
    known = [value for value in values if value is not None]
    return any(globs.matches(pattern, value) for pattern in patterns for value in known) if known else None


def _any_case(patterns: Patterns, *values: str | None) -> Answer:
    return _any(map(str.lower, patterns), *(value and value.lower() for value in values))


@cache
def target_matches(patterns: Patterns, target: Target | None) -> Answer:
    if target is None:
        return None
    named = [parse_target(pattern) for pattern in patterns if "*" not in pattern]
    if _any_case(patterns, f"sm_{target.sm}", target.model, target.label) or any(
        each.includes(target) or (each.label is None and each.sm == target.sm) for each in named
    ):
        return True
    # An architecture may turn out to be any of its GPUs, and "H100" any edition of it.
    vague = any("*" in each and not each.lower().startswith("sm") for each in patterns) and not target.label
    return None if vague or any(target.includes(each) for each in named) else False


def op_names(op: Op) -> list[str]:
    """What `ops` may call it, in lower case."""
    names = (None if op.kind == "unknown" else op.kind, op.name, op.name and op.name.rpartition("::")[2])
    return [name.lower() for name in names if name]


def _op_matches(patterns: Patterns, op: Op, *, generous: bool) -> Answer:
    also = "attention" if generous and op.dispatch is Dispatch.MATH_BACKEND else None
    if _any_case(patterns, also, *op_names(op)):
        return True
    names_an_op = any(each.lower() not in (*CONTRACTIONS, "memory") for each in patterns)
    is_unsure = op.kind == "unknown" or op.is_kind_guessed
    return None if is_unsure or (names_an_op and op.is_bare_kernel) else False


def kernel_names(kernel: Kernel) -> tuple[str, ...]:
    return spellings(kernel.name) + (spellings(kernel.code.symbol) if kernel.code else ())


def _dtype(op: Op, *, generous: bool) -> str | None:
    return None if generous and op.is_dtype_guessed else op.dtype


def _weights(op: Op, *, generous: bool) -> str | None:
    """A kernel's name tells the activations' type at most."""
    if op.weights or (generous and op.work is None):
        return op.weights
    return _dtype(op, generous=generous)


class Selectors(Struct, frozen=True, dict=True, cache_hash=True):
    inputs: Patterns = ()
    sites: Patterns = ()
    ops: Patterns = ()
    kernels: Patterns = ()
    dtypes: Patterns = ()
    weights: Patterns = ()
    modes: Patterns = ()
    targets: Patterns = ()
    shapes: Patterns = ()
    causes: Patterns = ()  # of a route, not of the op
    rows: Rows | None = None

    # One entry may list thousands of inputs, sites, kernels or shapes.
    @cached_property
    def input_set(self) -> frozenset[str]:
        return frozenset(self.inputs)

    @cached_property
    def _site_set(self) -> PatternSet:
        return PatternSet(self.sites)

    @cached_property
    def _kernel_set(self) -> PatternSet:
        return PatternSet(self.kernels)

    @cached_property
    def rows_by_columns(self) -> dict[str, list[str]]:
        """The M patterns that go with each NxK pattern."""
        found = defaultdict(list)
        for rows, _, columns in (shape.partition("x") for shape in self.shapes):
            found[columns].append(rows)
        return found

    @cached_property
    def _column_set(self) -> PatternSet:
        return PatternSet(self.rows_by_columns)

    def _row_patterns(self, columns: str) -> list[str]:
        return [
            each for pattern in self._column_set.matching(columns) for each in self.rows_by_columns[pattern]
        ]

    def _shape_answer(self, op: Op, *, generous: bool) -> Answer:
        if not (columns := columns_name(op)):
            return None
        patterns, rows = self._row_patterns(columns), op.rows
        if rows:
            return any(rows_matching(each, rows, generous=generous) for each in patterns)
        return any(map(is_any_row, patterns)) or (None if patterns else False)

    def _kernel_answer(self, placed: PlacedOp, *, generous: bool) -> Answer:
        kernels = [each.kernel for each in placed.kernels] if generous else placed.offending_kernels
        covered = (self._kernel_set.matching(*kernel_names(kernel)) for kernel in kernels)
        return (any if generous else all)(covered) if kernels else None

    def answers(
        self, placed: PlacedOp, scope: Scope, *, generous: bool = False
    ) -> Iterator[tuple[str, Answer]]:
        """For each selector that is given, but for `causes`."""
        op = placed.op
        if self.inputs:
            yield "inputs", not self.input_set.isdisjoint(scope.patterns)
        if self.targets:
            yield "targets", target_matches(self.targets, scope.graph.target)
        if self.sites:
            yield "sites", bool(self._site_set.matching(*op.sites))
        if self.ops:
            yield "ops", _op_matches(self.ops, op, generous=generous)
        if self.kernels:
            yield "kernels", self._kernel_answer(placed, generous=generous)
        if self.dtypes:
            yield "dtypes", _any(self.dtypes, _dtype(op, generous=generous))
        if self.weights:
            yield "weights", _any(self.weights, _weights(op, generous=generous))
        if self.modes:
            yield "modes", _any_case(self.modes, op.mode)
        if self.shapes:
            yield "shapes", self._shape_answer(op, generous=generous)
        if self.rows:
            yield "rows", op.rows and op.rows.shared_with(self.rows) is not None

    def surely_selects(self, placed: PlacedOp, scope: Scope) -> bool:
        return all(answer for _, answer in self.answers(placed, scope))

    def may_select(self, placed: PlacedOp, scope: Scope) -> bool:
        return all(answer is not False for _, answer in self.answers(placed, scope, generous=True))

    def rows_within(self, op: Op, rows: Rows | None, *, generous: bool = False) -> list[Rows | None]:
        """Of an op that it selects: which of these rows it speaks of. Unknown rows stay whole."""
        if rows is None:
            return [None]
        shared = rows.shared_with(self.rows or rows)
        if not shared:
            return []
        columns = columns_name(op) if self.shapes else None
        if not columns:
            return [shared]
        found = (rows_matching(each, shared, generous=generous) for each in self._row_patterns(columns))
        return [*merge_rows(each for ranges in found for each in ranges)]

    def names_cause(self, cause: str | None) -> bool:
        return not self.causes or bool(_any(self.causes, cause))
