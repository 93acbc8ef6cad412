"""Finds which of many patterns match a text."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from tensorcore_audit.model import globs

_GRAM = 4
_START, _END = "\0" * (_GRAM - 1), "\1" * (_GRAM - 1)  # so that even one letter at an end is a gram


def _grams(text: str) -> set[str]:
    return {text[start : start + _GRAM] for start in range(len(text) - _GRAM + 1)}


class PatternSet:
    """A pattern with wildcards is filed under its rarest run of a few characters, which a match must hold."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact: dict[str, list[str]] = defaultdict(list)
        grams_of: dict[str, set[str]] = {}
        for pattern in dict.fromkeys(patterns):
            runs = globs.literal_runs(pattern)
            if len(runs) == 1:
                self._exact[runs[0]].append(pattern)
            else:
                anchored = (_START + runs[0], *runs[1:-1], runs[-1] + _END)
                grams_of[pattern] = set[str]().union(*map(_grams, anchored))
        frequency = Counter(gram for grams in grams_of.values() for gram in grams)
        self._filed: dict[str, list[str]] = defaultdict(list)
        for pattern, grams in grams_of.items():
            self._filed[min(grams, key=frequency.__getitem__, default="")].append(pattern)

    def matching(self, *texts: str) -> set[str]:
        found = set[str]()
        for text in texts:
            found.update(self._exact.get(text, ()))
            if self._filed:
                grams = {"", *_grams(_START + text + _END)} & self._filed.keys()
                found.update(
                    each for gram in grams for each in self._filed[gram] if globs.matches(each, text)
                )
        return found
