"""Narrows many entries to the few that can match an op."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from tensorcore_audit.model.kinds import Dispatch
from tensorcore_audit.model.placed import PlacedOp
from tensorcore_audit.model.sizes import Rows
from tensorcore_audit.policy.matching.patterns import PatternSet
from tensorcore_audit.policy.matching.selectors import Scope, Selectors, kernel_names, op_names
from tensorcore_audit.policy.matching.shapes import columns_name

_SCALES = (0, 3, 6, 9, 12, 16)  # rows are filed in blocks of 2 to these powers
_MOST_BLOCKS = 16


def _blocks(rows: Rows, scale: int) -> list[str] | None:
    first, last = rows.first >> scale, rows.last >> scale
    return [f"{scale}:{block}" for block in range(first, last + 1)] if last - first < _MOST_BLOCKS else None


def _row_patterns(selectors: Selectors) -> Collection[str]:
    """In the smallest blocks of which it takes few."""
    if rows := selectors.rows:
        return next(filter(None, (_blocks(rows, scale) for scale in _SCALES)), ())
    in_shapes = [each for patterns in selectors.rows_by_columns.values() for each in patterns]
    return [f"0:{each.lstrip('0')}" for each in in_shapes] if all(map(str.isdecimal, in_shapes)) else ()


def _row_texts(placed: PlacedOp) -> list[str] | None:
    rows = placed.op.rows
    if not rows or not _blocks(rows, 0):
        return None
    return [block for scale in _SCALES for block in _blocks(rows, scale) or ()]


def _known(text: str | None) -> list[str] | None:
    return None if text is None else [text]


def _kernels(placed: PlacedOp) -> list[str] | None:
    return [name for each in placed.kernels for name in kernel_names(each.kernel)] or None


def _op_names(placed: PlacedOp) -> list[str] | None:
    op = placed.op
    is_unsure = op.kind == "unknown" or op.is_kind_guessed or op.is_bare_kernel
    return None if is_unsure or op.dispatch is Dispatch.MATH_BACKEND else op_names(op)


class _Key(NamedTuple):
    patterns: Callable[[Selectors], Collection[str]]
    texts: Callable[[PlacedOp], list[str] | None]  # None: any entry under this key may match


_KEYS = (
    _Key(lambda each: each.sites, lambda placed: placed.op.sites),
    _Key(lambda each: each.kernels, _kernels),
    _Key(lambda each: each.rows_by_columns, lambda placed: _known(columns_name(placed.op))),
    _Key(_row_patterns, _row_texts),
    _Key(
        lambda each: [*map(str.lower, each.modes)],
        lambda placed: _known(placed.op.mode and placed.op.mode.lower()),
    ),
    _Key(lambda each: [*map(str.lower, each.ops)], _op_names),
)
_INPUTS = len(_KEYS)  # whose patterns an input's scope has matched already


class SelectorIndex:
    """Each entry is filed under the one selector whose patterns the fewest other entries share."""

    def __init__(self, entries: Sequence[Selectors]) -> None:
        patterns = [[*(key.patterns(each) for key in _KEYS), each.inputs] for each in entries]
        shared = Counter(
            (key, pattern) for own in patterns for key, listed in enumerate(own) for pattern in listed
        )
        self._filed: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        self._always: list[int] = []
        for position, own in enumerate(patterns):
            crowds = {key: _crowd(key, listed, shared) for key, listed in enumerate(own) if listed}
            if not crowds:
                self._always.append(position)
                continue
            key = min(crowds, key=crowds.__getitem__)
            for pattern in own[key]:
                self._filed[key][pattern].append(position)
        self._sets = {key: PatternSet(filed) for key, filed in self._filed.items() if key != _INPUTS}

    def _patterns(self, key: int, placed: PlacedOp, scope: Scope) -> Iterable[str]:
        if key == _INPUTS:
            return scope.patterns
        texts = _KEYS[key].texts(placed)
        return self._filed[key] if texts is None else self._sets[key].matching(*texts)

    def candidates(self, placed: PlacedOp, scope: Scope) -> list[int]:
        """Positions, in order."""
        found = set(self._always)
        for key, filed in self._filed.items():
            for pattern in self._patterns(key, placed, scope):
                found.update(filed.get(pattern, ()))
        return sorted(found)


def _crowd(key: int, patterns: Collection[str], shared: Counter[tuple[int, str]]) -> int:
    return max(shared[key, pattern] for pattern in patterns)
