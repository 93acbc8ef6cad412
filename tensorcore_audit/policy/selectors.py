"""Which ops an entry speaks of."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct

from tensorcore_audit.files.folders import all_files
from tensorcore_audit.model import globs
from tensorcore_audit.model.graph import Graph, Kernel, Op
from tensorcore_audit.model.kinds import CONTRACTIONS, Dispatch
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.model.symbols import spellings
from tensorcore_audit.model.targets import Target, parse_target

Patterns = tuple[str, ...]
Answer = bool | None  # None: the value is not known
_GRAM = 4


def _any(patterns: Iterable[str], *values: str | None) -> Answer:
    known = [value for value in values if value is not None]
    return any(globs.matches(pattern, value) for pattern in patterns for value in known) if known else None


def _any_case(patterns: Patterns, *values: str | None) -> Answer:
    return _any(map(str.lower, patterns), *(value and value.lower() for value in values))


def relative_path(label: str, folder: Path) -> str:
    return Path(os.path.relpath(Path(label).absolute(), folder.absolute())).as_posix()


def input_pattern(label: str, folder: Path) -> str:
    """The `inputs` pattern for exactly this file."""
    path = globs.escape(relative_path(label, folder))
    return path if "/" in path else f"./{path}"


@cache
def _input_matches(patterns: Patterns, label: str, folder: Path, cwd: Path) -> bool:
    """A pattern with a slash is a path from the file's folder; one without is a name."""
    path = cwd / label
    paths = (relative_path(label, folder), f"./{relative_path(label, folder)}", os.path.normpath(path))
    return any(_any([each], *paths) or ("/" not in each and _any([each], path.name)) for each in patterns)


@cache
def _target_matches(patterns: Patterns, target: Target | None) -> Answer:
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


def _op_matches(patterns: Patterns, op: Op, *, generous: bool) -> Answer:
    kind = None if op.kind == "unknown" else op.kind
    also = "attention" if generous and op.dispatch is Dispatch.MATH_BACKEND else None
    if _any_case(patterns, kind, also, op.name, op.name and op.name.rpartition("::")[2]):
        return True
    names_an_op = any(each.lower() not in (*CONTRACTIONS, "memory") for each in patterns)
    is_unsure = kind is None or op.is_kind_guessed
    return None if is_unsure or (names_an_op and op.is_bare_kernel) else False


def shape_name(op: Op) -> str | None:
    """MxNxK, with ? for rows that are not known."""
    shape = op.gemm
    return f"{shape.m or '?'}x{shape.n}x{shape.k}" if shape.n and shape.k else None


def kernel_matches(patterns: Iterable[str], kernel: Kernel) -> bool:
    code = kernel.code
    return bool(_any(patterns, *spellings(kernel.name), *(spellings(code.symbol) if code else ())))


class Selectors(Struct, frozen=True, dict=True, cache_hash=True):
    folder: Path  # of the file that holds them
    inputs: Patterns = ()
    sites: Patterns = ()
    ops: Patterns = ()
    kernels: Patterns = ()
    dtypes: Patterns = ()
    weights: Patterns = ()
    modes: Patterns = ()
    targets: Patterns = ()
    shapes: Patterns = ()
    causes: Patterns = ()  # of a route, so `matching_routes` applies it
    rows: Rows | None = None

    @cached_property
    def _site_patterns(self) -> tuple[set[str], list[str]]:
        """Whole names apart from the rest, since one entry may list thousands."""
        runs = {pattern: globs.literal_runs(pattern) for pattern in self.sites}
        return {each[0] for each in runs.values() if len(each) == 1}, [
            key for key in runs if len(runs[key]) > 1
        ]

    def scope(self, graph: Graph) -> dict[str, Answer]:
        """The answers of the selectors that choose whole runs."""
        answers: dict[str, Answer] = {}
        if self.inputs:
            answers["inputs"] = _input_matches(self.inputs, graph.input, self.folder, Path.cwd())
        if self.targets:
            answers["targets"] = _target_matches(self.targets, graph.target)
        return answers

    def is_within(self, graphs: Sequence[Graph]) -> bool:
        """Whether each of its `inputs` and `targets` patterns is met by one of these."""
        inputs = (
            any(_input_matches((each,), graph.input, self.folder, Path.cwd()) for graph in graphs)
            for each in self.inputs
        )
        targets = (any(_target_matches((each,), graph.target) for graph in graphs) for each in self.targets)
        return all(inputs) and all(targets)

    def other_input(self, graphs: Sequence[Graph]) -> Path | None:
        """A file like those of this run, which `inputs` also matches and which was not audited."""
        audited = {Path(graph.input).resolve() for graph in graphs}
        suffixes = {path.suffix for path in audited}
        files = all_files(self.folder) if any("*" in each or "/" not in each for each in self.inputs) else []
        others = (
            path
            for path in files
            if path.suffix in suffixes and path.resolve() not in audited and path.name != "exemptions.toml"
        )
        return next(
            (path for path in others if _input_matches(self.inputs, str(path), self.folder, Path.cwd())), None
        )

    def answers(self, placed: PlacedOp, *, generous: bool = False) -> dict[str, Answer]:
        """The answers of the selectors that choose ops. `generous` reads them as a requirement does."""
        op, answers = placed.op, dict[str, Answer]()
        if self.sites:
            names, patterns = self._site_patterns
            answers["sites"] = op.site in names or _any(patterns, op.site)
        if self.ops:
            answers["ops"] = _op_matches(self.ops, op, generous=generous)
        if self.kernels:
            kernels = [each.kernel for each in placed.kernels] if generous else placed.offending_kernels
            covered = (kernel_matches(self.kernels, kernel) for kernel in kernels)
            answers["kernels"] = (any if generous else all)(covered) if kernels else None
        if self.dtypes:
            answers["dtypes"] = _any(self.dtypes, op.dtype)
        if self.weights:
            answers["weights"] = _any(self.weights, op.weights or op.dtype)
        if self.modes:
            answers["modes"] = _any_case(self.modes, op.mode)
        if self.shapes:
            answers["shapes"] = _any(self.shapes, shape_name(op))
        if self.rows:
            answers["rows"] = op.rows and op.rows.shared_with(self.rows) is not None
        return answers


def _grams(text: str) -> set[str]:
    return {text[start : start + _GRAM] for start in range(len(text) - _GRAM + 1)}


class SelectorIndex:
    """Narrows many entries to the few that can match an op, so that judging stays linear.

    Each pattern is filed under its rarest run of a few characters, which a match must contain.
    """

    def __init__(self, selectors: Sequence[Selectors]) -> None:
        patterns = [
            (index, set[str]().union(*map(_grams, globs.literal_runs(pattern))))
            for index, each in enumerate(selectors)
            for pattern in each.sites or each.kernels or ("*",)
        ]
        frequency = Counter(gram for _, grams in patterns for gram in grams)
        self._filed: dict[str, set[int]] = defaultdict(set)
        for index, grams in patterns:
            self._filed[min(grams, key=frequency.__getitem__, default="")].add(index)

    def candidates(self, placed: PlacedOp) -> list[int]:
        names = (name for each in placed.kernels for name in (each.kernel.name, *_symbol(each.kernel)))
        texts = (placed.op.site, *(text for name in names for text in spellings(name)))
        grams = {""}.union(*map(_grams, texts)) if self._filed else set()
        return sorted(set[int]().union(*(self._filed[gram] for gram in grams & self._filed.keys())))


def _symbol(kernel: Kernel) -> tuple[str, ...]:
    return (kernel.code.symbol,) if kernel.code else ()
