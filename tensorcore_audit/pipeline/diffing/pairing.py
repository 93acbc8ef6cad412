"""Which op of an old report is which op of a new one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from tensorcore_audit.model.report import OpRecord, Report
from tensorcore_audit.readers.device_code import DEVICE_CODE

_OpsByInput = dict[str, list[OpRecord]]


class Pair(NamedTuple):
    """Either side may be empty."""

    old: list[OpRecord]
    new: list[OpRecord]


def _by_input(report: Report) -> _OpsByInput:
    found = defaultdict(list)
    for op in report.ops:
        found[op.input].append(op)
    return dict(found)


def _by_ending(inputs: _OpsByInput, parts: int) -> dict[tuple[str, ...], list[str]]:
    found = defaultdict(list)
    for label in inputs:
        found[PurePosixPath(label).parts[-parts:]].append(label)
    return found


def _take_same_paths(old: _OpsByInput, new: _OpsByInput) -> Iterator[Pair]:
    """The two sides lie in different folders, so paths are compared from their ends, the longest first."""
    for parts in range(max(len(PurePosixPath(label).parts) for label in old) if old else 0, 0, -1):
        after = _by_ending(new, parts)
        for ending, labels in _by_ending(old, parts).items():
            if len(labels) == len(after.get(ending, ())) == 1:
                yield Pair(old.pop(labels[0]), new.pop(after[ending][0]))


def _take_alike(
    old: _OpsByInput, new: _OpsByInput, likeness: Callable[[OpRecord], Hashable]
) -> Iterator[Pair]:
    """Renamed inputs that hold the same ops. Several such, as the ranks of one job are, pair in order."""
    groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, inputs in enumerate((old, new)):
        for label in sorted(inputs):
            groups[frozenset(map(likeness, inputs[label]))][side].append(label)
    for before, after in groups.values():
        yield from (Pair(old.pop(was), new.pop(now)) for was, now in zip(before, after, strict=False))


def _take_most_shared(old: _OpsByInput, new: _OpsByInput) -> Iterator[Pair]:
    """Renamed and edited too. Only inputs that share most of their sites are taken for one."""
    before, after = ({label: {op.site for op in ops} for label, ops in side.items()} for side in (old, new))
    shares = ((len(a & b) / len(a | b), was, now) for was, a in before.items() for now, b in after.items())
    for _, was, now in sorted((each for each in shares if each[0] > 0.5), key=lambda each: -each[0]):
        if was in old and now in new:
            yield Pair(old.pop(was), new.pop(now))


def _together(inputs: _OpsByInput) -> list[OpRecord]:
    return [op for ops in inputs.values() for op in ops]


def _code_labels(report: Report) -> set[str]:
    return {each.input for each in report.inputs if each.format == DEVICE_CODE.format.name}


def _take(inputs: _OpsByInput, labels: set[str]) -> _OpsByInput:
    return {label: inputs.pop(label) for label in list(inputs) if label in labels}


def _device_code_pairs(old: _OpsByInput, new: _OpsByInput) -> Iterator[Pair]:
    """A kernel may move from one file to another, so those that left their file are compared all together."""
    moved = Pair([], [])
    for pair in _take_same_paths(old, new):
        stayed = {op.site for op in pair.old} & {op.site for op in pair.new}
        yield Pair(*([op for op in ops if op.site in stayed] for ops in pair))
        for side, ops in zip(moved, pair, strict=True):
            side += [op for op in ops if op.site not in stayed]
    yield Pair(moved.old + _together(old), moved.new + _together(new))


def input_pairs(old: Report, new: Report) -> Iterator[Pair]:
    """Each input with its twin, and last all that have none."""
    before, after = _by_input(old), _by_input(new)
    old_code, new_code = _code_labels(old), _code_labels(new)
    if old_code and new_code:
        yield from _device_code_pairs(_take(before, old_code), _take(after, new_code))
    yield from _take_same_paths(before, after)
    yield from _take_alike(before, after, lambda op: (op.site, op.rows or op.m, op.n, op.k))
    yield from _take_alike(before, after, lambda op: op.site)
    yield from _take_most_shared(before, after)
    yield Pair(_together(before), _together(after))


def _keys(inputs: Pair) -> list[Callable[[OpRecord], Hashable]]:
    """From the closest likeness to the loosest."""
    by_target = any(len({op.target for op in ops}) > 1 for ops in inputs)
    # A report from a release that gave no stems has its sites under their former names.
    are_stems_shared = all(any(op.stem or op.former_site for op in ops) for ops in inputs)

    def place(op: OpRecord) -> Hashable:
        name = (op.stem or op.site) if are_stems_shared else (op.former_site or op.site)
        return name, op.phase, by_target and op.target

    def sized(op: OpRecord) -> Hashable:
        return place(op), op.mode, op.rows or op.m, op.n, op.k, op.batch

    return [sized, place]


def op_pairs(inputs: Pair) -> Iterator[Pair]:
    """Ops are paired by site and shape, and what is left over by site alone. Serial numbers do not count."""
    keys = _keys(inputs)
    rest = inputs
    for key in keys:
        groups: dict[Hashable, Pair] = defaultdict(lambda: Pair([], []))
        for side, ops in enumerate(rest):
            for op in ops:
                groups[key(op)][side].append(op)
        rest = Pair([], [])
        for pair in groups.values():
            if all(pair) or key is keys[-1]:
                yield pair
            else:
                rest.old.extend(pair.old)
                rest.new.extend(pair.new)
