"""The table of `diff`, and what its Markdown shares."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from tensorcore_audit.model.problems import counted
from tensorcore_audit.model.views import Change, Difference
from tensorcore_audit.render.page import STYLES, Page
from tensorcore_audit.render.text import duration, percent

_MOST_ROWS = 40
MOVEMENTS = {
    "left": "left tensor cores",
    "joined": "joined tensor cores",
    "widened": "operands widened",
    "grew": "grew",
    "atom": "changed atom",
    "unit": "changed unit",
    "added": "new",
    "removed": "gone",
}


def signed(time_us: float) -> str:
    return f"{'-' if time_us < 0 else '+'}{duration(abs(time_us))}"


class LikeChanges(NamedTuple):
    changes: list[Change]

    @property
    def first(self) -> Change:
        return self.changes[0]

    @property
    def site(self) -> str:
        return self.first.site + (f" and {len(self.changes) - 1:,} like it" if len(self.changes) > 1 else "")

    @property
    def delta_us(self) -> float | None:
        deltas = [each.delta_us for each in self.changes]
        return None if None in deltas else sum(each or 0 for each in deltas)

    def delta(self, mark: str) -> str:
        return "?" if self.delta_us is None else mark + signed(self.delta_us)

    def side(self, unit: str | None, work: str | None) -> str:
        """The work is left out where it did not change."""
        return " ".join(filter(None, (unit, work if self.first.old_work != self.first.new_work else None)))

    @property
    def sides(self) -> tuple[str, str]:
        first = self.first
        return self.side(first.old, first.old_work), self.side(first.new, first.new_work)


def _rank(like: LikeChanges) -> tuple[float, bool]:
    """Work that left for where it cannot be timed may have lost the most."""
    is_left = like.first.change == "left"
    unknown = -math.inf if is_left else 0.0
    return unknown if like.delta_us is None else -like.delta_us, not is_left


def ranked_changes(difference: Difference, *, fold: bool = True) -> list[LikeChanges]:
    groups: dict[Hashable, list[Change]] = defaultdict(list)
    for each in difference.changes:
        site = re.sub(r"\d+", "", each.site) if fold else each.site
        groups[
            each.input, site, each.change, each.old, each.new, each.old_work, each.new_work, each.cause
        ].append(each)
    return sorted(map(LikeChanges, groups.values()), key=_rank)


def time_mark(difference: Difference) -> str:
    return "" if all(each.is_measured for each in difference.times) else "~"


def time_lines(difference: Difference) -> list[str]:
    """The inputs that slowed down the most come first."""
    lines = []
    for each in sorted(difference.times, key=lambda each: (not each.is_too_slow, -(each.slowdown_pct or 0))):
        basis = "measured for each step" if each.is_measured else "estimated"
        change = "" if each.slowdown_pct is None else f" ({each.slowdown_pct:+.1f}%)"
        label = f" of {each.input}" if len(difference.times) > 1 else ""
        untimed = (
            f", and {counted(each.untimed_calls, 'new call')} that cannot be timed"
            if each.untimed_calls
            else ""
        )
        times = f"{duration(each.old_us)} -> {duration(each.new_us)}"
        lines.append(f"matrix time{label}, {basis}: {times}{change}{untimed}")
    return lines


def verdict_of(difference: Difference) -> str:
    has_left = any(each.change == "left" for each in difference.changes)
    was, now = percent(difference.old_tensor_core_percent), percent(difference.new_tensor_core_percent)
    moved = "work left" if has_left else "no work left"
    verdict = f"{moved} tensor cores; their share of {difference.measure}: {was} -> {now}"
    if any(each.is_too_slow for each in difference.times):
        verdict += f"; matrix time grew by more than the {difference.max_slowdown_pct:g}% allowed"
    return verdict


def render_difference(page: Page, difference: Difference, everything: bool) -> None:
    ranked, mark = ranked_changes(difference, fold=not everything), time_mark(difference)
    limit = None if everything else _MOST_ROWS
    names_inputs = len(difference.times) > 1 or len({each.input for each in difference.changes}) > 1
    for like in ranked[:limit]:
        first = like.first
        title = (f"{MOVEMENTS[first.change]}  ", STYLES.get(first.change, "bold"))
        page.hanging([(f"{like.delta(mark):>10}  ", "bold"), title], like.site, 4)
        moved = " -> ".join(filter(None, (first.old, first.new))) + (
            f" ({first.cause})" if first.cause else ""
        )
        page.paragraph(moved + (f", in {first.input}" if names_inputs else ""), indent=4)
        if first.old_work != first.new_work:
            page.paragraph(" -> ".join(filter(None, (first.old_work, first.new_work))), indent=4)
    page.more(len(ranked) - len(ranked[:limit]))
    page.gap()
    for line in time_lines(difference)[:limit]:
        page.paragraph(line)
    word = "PASS" if difference.passed else "FAIL"
    page.paragraph(verdict_of(difference), (f"{word} ", f"bold {STYLES[word]}"))
