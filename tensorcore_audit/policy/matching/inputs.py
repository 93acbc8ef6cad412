"""The `inputs` selector. A pattern with a slash is a path from the policy's folder; one without is a name."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from tensorcore_audit.model import globs
from tensorcore_audit.policy.matching.patterns import PatternSet

_UNDECODABLE = re.compile("[\udc80-\udcff]+")  # bytes of a file's name that are not UTF-8, as TOML must be


def relative_path(label: str, folder: Path) -> str:
    return Path(os.path.relpath(label, folder)).as_posix()


def input_pattern(label: str, folder: Path) -> str:
    """The pattern for exactly this file."""
    path = _UNDECODABLE.sub("*", globs.escape(relative_path(label, folder)))
    return path if "/" in path else f"./{path}"


def _without_links(pattern: str, folder: Path) -> str | None:
    """The pattern as an absolute path, with the links in its literal start resolved."""
    first, *rest = globs.literal_runs(pattern)
    if "/" not in pattern or "\0" in first:
        return None
    if not rest:
        return globs.escape(os.path.realpath(folder / first))
    parent, slash, stem = first.rpartition("/")
    real = os.path.realpath(folder / (parent + slash)).rstrip("/")
    return "*".join(map(globs.escape, (f"{real}/{stem}", *rest)))


class InputPatterns:
    """A file matches by the path that it was given by, and by its real one, so that no link slips past."""

    def __init__(self, patterns: Iterable[str], folder: Path) -> None:
        self._folder, listed = folder, list(dict.fromkeys(patterns))
        self._names = PatternSet(each for each in listed if "/" not in each)
        self._paths = PatternSet(listed)
        self._written_as: dict[str, list[str]] = defaultdict(list)
        for pattern in listed:
            if real := _without_links(pattern, folder):
                self._written_as[real].append(pattern)
        self._real_paths = PatternSet(self._written_as)
        self._is_empty = not listed

    def matching(self, label: str) -> set[str]:
        if self._is_empty:
            return set()
        relative, real = relative_path(label, self._folder), os.path.realpath(label)
        absolute = os.path.normpath(Path(label).absolute())
        found = self._paths.matching(relative, f"./{relative}", absolute)
        found |= self._names.matching(Path(absolute).name, Path(real).name)
        return found.union(*(self._written_as[each] for each in self._real_paths.matching(real)))
